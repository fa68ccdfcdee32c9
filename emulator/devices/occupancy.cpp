#include <cuda_occupancy.h>

#include "emulator/devices/device.h"

namespace kerf::emu {
namespace {

cudaOccDeviceProp properties_of(const Device& device) {
  cudaOccDeviceProp properties;
  properties.computeMajor = device.compute_capability / 10;
  properties.computeMinor = device.compute_capability % 10;
  properties.maxThreadsPerBlock = kMaxThreadsPerBlock;
  properties.maxThreadsPerMultiprocessor = device.threads_per_multiprocessor;
  properties.regsPerBlock = properties.regsPerMultiprocessor = device.registers_per_multiprocessor;
  properties.warpSize = 32;
  properties.sharedMemPerBlock = kSharedBytesWithoutOptIn;
  properties.sharedMemPerMultiprocessor = device.shared_bytes_per_multiprocessor;
  properties.numSms = device.multiprocessors;
  properties.sharedMemPerBlockOptin = device.shared_bytes_per_block;
  properties.reservedSharedMemPerBlock = device.reserved_shared_bytes();
  return properties;
}

}  // namespace

int blocks_per_multiprocessor(const Device& device, const BlockNeeds& needs) {
  const cudaOccDeviceProp properties = properties_of(device);
  cudaOccFuncAttributes function;
  function.maxThreadsPerBlock = kMaxThreadsPerBlock;
  function.numRegs = needs.registers_per_thread;
  function.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  function.maxDynamicSharedSizeBytes = device.shared_bytes_per_block;
  const cudaOccDeviceState state;
  cudaOccResult result;
  const cudaOccError error = cudaOccMaxActiveBlocksPerMultiprocessor(&result, &properties, &function, &state,
                                                                     needs.threads, needs.shared_bytes);
  return error == CUDA_OCC_SUCCESS ? result.activeBlocksPerMultiprocessor : 0;
}

int max_blocks_per_multiprocessor(const Device& device) {
  return blocks_per_multiprocessor(device, {.threads = 1, .registers_per_thread = 1});
}

}  // namespace kerf::emu
