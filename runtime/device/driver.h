// The part of the CUDA Driver API that Kerf uses, from NVIDIA's libcuda.so.1 or from the emulator's.
#pragma once

#include <cuda.h>

#include "runtime/device/shared_library.h"

// cuda.h renames it to a function that drivers before CUDA 12.8 lack. All have the first one, with the same arguments.
#undef cuEventElapsedTime

namespace kerf {

constexpr const char* kDriverLibrary = "libcuda.so.1";

struct Driver {
  SharedLibrary library;

  KERF_IMPORT(cuInit);
  KERF_IMPORT(cuDriverGetVersion);
  KERF_IMPORT(cuGetErrorName);
  KERF_IMPORT(cuDeviceGetCount);
  KERF_IMPORT(cuDeviceGet);
  KERF_IMPORT(cuDeviceGetAttribute);
  KERF_IMPORT(cuDevicePrimaryCtxRetain);
  KERF_IMPORT(cuDevicePrimaryCtxRelease);
  KERF_IMPORT(cuCtxGetCurrent);
  KERF_IMPORT(cuCtxSetCurrent);
  KERF_IMPORT(cuCtxGetId);
  KERF_IMPORT(cuCtxSynchronize);
  KERF_IMPORT(cuMemAlloc);
  KERF_IMPORT(cuMemFree);
  KERF_IMPORT(cuMemHostAlloc);
  KERF_IMPORT(cuMemHostGetDevicePointer);
  KERF_IMPORT(cuMemFreeHost);
  KERF_IMPORT(cuMemcpyHtoDAsync);
  KERF_IMPORT(cuMemcpyDtoHAsync);
  KERF_IMPORT(cuMemcpyDtoD);
  KERF_IMPORT(cuMemsetD8Async);
  KERF_IMPORT(cuStreamGetId);
  KERF_IMPORT(cuStreamSynchronize);
  KERF_IMPORT(cuThreadExchangeStreamCaptureMode);
  // Drivers before CUDA 12.3 lack the revision that cuda.h chooses.
  using GetCaptureInfo = CUresult(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**,
                                  size_t*);
  GetCaptureInfo* get_capture_info = library.require<GetCaptureInfo>("cuStreamGetCaptureInfo_v2");
  KERF_IMPORT(cuUserObjectCreate);
  KERF_IMPORT(cuUserObjectRelease);
  KERF_IMPORT(cuGraphRetainUserObject);
  KERF_IMPORT(cuEventCreate);
  KERF_IMPORT(cuEventDestroy);
  KERF_IMPORT(cuEventRecord);
  KERF_IMPORT(cuEventSynchronize);
  CUresult (*cuEventElapsedTime)(float*, CUevent,
                                 CUevent) = library.require<CUresult(float*, CUevent, CUevent)>("cuEventElapsedTime");
  KERF_IMPORT(cuModuleLoadData);
  KERF_IMPORT(cuModuleUnload);
  KERF_IMPORT(cuModuleGetFunction);
  KERF_IMPORT(cuFuncSetAttribute);
  KERF_IMPORT(cuOccupancyMaxActiveBlocksPerMultiprocessor);
  KERF_IMPORT(cuTensorMapEncodeTiled);
  KERF_IMPORT(cuLaunchKernel);
  KERF_IMPORT(cuLaunchCooperativeKernel);

  // Only the emulator has these.
  CUresult (*add_device)(const char*, CUdevice*) = library.find<CUresult(const char*, CUdevice*)>("kerfEmuAddDevice");
  const char* (*last_error)() = library.find<const char*()>("kerfEmuLastError");
  CUresult (*set_source)(CUmodule, const char*,
                         const char*) = library.find<CUresult(CUmodule, const char*, const char*)>("kerfEmuSetSource");
  CUresult (*begin_probe)(const CUdeviceptr*, const size_t*, size_t) =
      library.find<CUresult(const CUdeviceptr*, const size_t*, size_t)>("kerfEmuBeginProbe");
  CUresult (*end_probe)() = library.find<CUresult()>("kerfEmuEndProbe");

  bool is_emulator() const { return add_device != nullptr; }

  // 12040 for CUDA 12.4.
  int version() const {
    int number = 0;
    check(cuDriverGetVersion(&number), "ask for the driver's version");
    return number;
  }

  // Throws an Error that says what was being done.
  void check(CUresult result, std::string_view doing) const {
    if (result == CUDA_SUCCESS) return;
    const char* name = nullptr;
    if (cuGetErrorName(result, &name) != CUDA_SUCCESS) name = "an unknown error";
    const std::string_view detail = last_error != nullptr ? last_error() : "";
    fail("cannot {}: {}{}{}", doing, name, detail.empty() ? "" : ": ", detail);
  }
};

}  // namespace kerf
