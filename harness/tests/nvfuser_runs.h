#pragma once

// Builds folders as nvFuser's run_command.sh leaves them.

#include <fmt/core.h>

#include "harness/tests/sandbox.h"

namespace kerf::harness {

struct NvfuserKernel {
  std::string value = "T0[i0] * 2";
  std::string index = "i0";
  std::string index_type = "int";
  std::string helpers = "__device__ float twice(float a) { return a + a; }\n";
  std::string instruction = "add.f32 %f2, %f1, %f1;";  // Of its PTX. Empty for none.
  int registers = 32;                                  // 0 for a silent ptxas.
  int spill_bytes = 0;
  int threads = 128;  // 0 for no launch.
};

inline std::string launch_line(int threads) {
  return fmt::format(
      "Launch Parameters: BlockDim.x = {}, BlockDim.y = -1, BlockDim.z = -1, GridDim.x = 8, GridDim.y = -1, "
      "GridDim.z = -1, Smem Size = 0\n",
      threads);
}

inline std::string gtest_lines(const std::string& name, const std::string& output, const char* end = "       OK ") {
  return fmt::format("[ RUN      ] {0}\n{1}[{2}] {0} (12 ms)\n", name, output, end);
}

class NvfuserRuns : public Sandbox {
 protected:
  // Writes the folder's next kernel, and returns what nvFuser would print of it.
  std::string dump(const std::string& folder, const NvfuserKernel& kernel = {}) {
    const std::string name = fmt::format("nvfuser_{}", ++kernel_counts_[folder]);
    write(fmt::format("{}/cuda/__tmp_{}.cu", folder, name),
          fmt::format("namespace nvf {{\ntypedef {0} nvfuser_index_t;\n{1}}} // namespace nvf\nnamespace nvf {{\n"
                      "// Codegen generated code\n__global__ void __launch_bounds__(512) {2}(float* T0, float* T1) {{\n"
                      "  nvfuser_index_t {4};\n  {4} = threadIdx.x;\n  T1[{4}] = {3};\n}}\n}} // namespace nvf\n",
                      kernel.index_type, kernel.helpers, name, kernel.value, kernel.index));
    const std::string mangled = fmt::format("_ZN3nvf{}{}EPfS0_", name.size(), name);
    std::string log = fmt::format("PRINTING: __tmp_{}.cu\n", name);
    if (kernel.registers > 0) {
      log += fmt::format(
          "ptxas info    : 3 bytes gmem\nptxas info    : Compiling entry function '{0}' for 'sm_86'\n"
          "ptxas info    : Function properties for {0}\n"
          "ptxas         .     0 bytes stack frame, {1} bytes spill stores, 0 bytes spill loads\n"
          "ptxas info    : Used {2} registers, 16 bytes smem, 400 bytes cmem[0]\n",
          mangled, kernel.spill_bytes, kernel.registers);
    }
    if (!kernel.instruction.empty()) {
      write(fmt::format("{}/ptx/__tmp_{}.ptx", folder, name),
            fmt::format(".version 8.7\n.target sm_86\n.visible .entry {0}(.param .u64 {0}_param_0) {{\n"
                        ".reg .f32 %f<3>;\nld.param.f32 %f1, [{0}_param_0];\n{1}\nret;\n}}\n",
                        mangled, kernel.instruction) +
                '\0');
      log += fmt::format("PRINTING: __tmp_{}.ptx\n", name);
    }
    return kernel.threads > 0 ? log + launch_line(kernel.threads) : log;
  }

  void finish(const std::string& folder, const std::string& log, const std::string& type = "GOOGLETEST",
              int exit_status = 0) {
    fs::create_directories(top_ / "repo" / folder / "cuda");
    write(folder + "/stdout", log);
    write(folder + "/exitcode", fmt::format("{}\n", exit_status));
    write(folder + "/command", "bin/test_nvfuser\n");
    write(folder + "/command_type", type + "\n");
    write(folder + "/git_hash", std::string(40, 'c') + "\n");
    kernel_counts_.erase(folder);
  }

  using Tests = std::vector<std::pair<std::string, std::vector<NvfuserKernel>>>;
  // Replaces the folder with a run of these passing tests.
  void write_run(const std::string& folder, const Tests& tests) {
    fs::remove_all(top_ / "repo" / folder);
    std::string log;
    for (const auto& [name, kernels] : tests) {
      std::string output;
      for (const NvfuserKernel& kernel : kernels) output += dump(folder, kernel);
      log += gtest_lines(name, output);
    }
    finish(folder, log);
  }

  Result diff() const { return kerf("diff", "a b"); }
  // Of two runs of the one test T.k.
  Result diff(const std::vector<NvfuserKernel>& base, const std::vector<NvfuserKernel>& head) {
    write_run("a", {{"T.k", base}});
    write_run("b", {{"T.k", head}});
    return diff();
  }

 private:
  std::map<std::string, int> kernel_counts_;
};

}  // namespace kerf::harness
