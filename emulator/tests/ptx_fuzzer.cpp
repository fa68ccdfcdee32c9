// A libFuzzer target: any text must load or be refused, and a kernel named k must run or fault. See docs/emulator.md.
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "emulator/tests/client.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace kerf::emu::test;
  setenv("KERF_EMU_TIMEOUT", "0.01", 1);
  const Context context("b200");
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  if (cuModuleLoadData(&module, std::string(data, data + size).c_str()) != CUDA_SUCCESS) return 0;
  if (cuModuleGetFunction(&kernel, module, "k") != CUDA_SUCCESS) return 0;

  // Whatever its parameters are, each eight bytes of them point to one buffer.
  std::vector<CUdeviceptr> parameters(4096, zeros<char>(1 << 16).address);
  size_t bytes = parameters.size() * sizeof(CUdeviceptr);
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, parameters.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                   CU_LAUNCH_PARAM_END};
  cuLaunchKernel(kernel, 2, 1, 1, 40, 1, 1, 1024, nullptr, nullptr, extra);
  return 0;
}
