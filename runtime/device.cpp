#include "runtime/device.h"

#include <charconv>

#include "runtime/driver.h"
#include "runtime/environment.h"

namespace kerf {
namespace {

// Half conversions and the maximum that keeps NaN are single instructions from here on.
constexpr int kOldestComputeCapability = 80;

std::unique_ptr<const Driver> load_driver(const std::string& path) {
  auto driver = std::make_unique<const Driver>(Driver{SharedLibrary(path)});
  driver->check(driver->cuInit(0), "start the CUDA driver");
  return driver;
}

std::shared_ptr<Device> open_emulated(const std::string& model) {
  const std::string path = environment::emulator_library();
  std::unique_ptr<const Driver> driver = load_driver(path);
  if (!driver->is_emulator()) fail("{} is not Kerf's emulator", path);
  CUdevice device = 0;
  driver->check(driver->add_device(model.c_str(), &device), "open emu:" + model);
  return std::make_shared<Device>(std::move(driver), device, "emu:" + model);
}

std::shared_ptr<Device> open_gpu(int ordinal) {
  std::unique_ptr<const Driver> driver = load_driver("libcuda.so.1");
  int count = 0;
  driver->check(driver->cuDeviceGetCount(&count), "count the GPUs");
  if (ordinal >= count) fail("this machine has {} GPUs", count);
  CUdevice device = 0;
  driver->check(driver->cuDeviceGet(&device, ordinal), "open the GPU");
  // The library path may lead to the emulator, which must never pass for hardware.
  std::string name = driver->is_emulator() ? "emu:" + environment::emulated_device() : fmt::format("cuda:{}", ordinal);
  return std::make_shared<Device>(std::move(driver), device, std::move(name));
}

std::optional<int> gpu_ordinal(std::string_view name) {
  if (name == "cuda") return 0;
  if (!name.starts_with("cuda:")) return std::nullopt;
  int ordinal = -1;
  const char* const end = name.data() + name.size();
  return std::from_chars(name.data() + 5, end, ordinal).ptr == end && ordinal >= 0 ? std::optional(ordinal)
                                                                                   : std::nullopt;
}

}  // namespace

std::shared_ptr<Device> Device::open(const std::string& name) {
  if (name.starts_with("emu:")) return open_emulated(name.substr(4));
  const std::optional<int> ordinal = name == "auto" ? 0 : gpu_ordinal(name);
  if (!ordinal)
    fail("unknown device '{}'; use auto, cuda[:N], or emu: and a100, h100, b200, tiny or a device file", name);
  try {
    return open_gpu(*ordinal);
  } catch (const Error& error) {
    if (name == "auto") return open_emulated("h100");
    fail("cannot open {}: {}; emu:h100 needs no GPU", name, error.what());
  }
}

Device::Device(std::unique_ptr<const Driver> driver, int ordinal, std::string name)
    : driver_(std::move(driver)), ordinal_(ordinal), name_(std::move(name)) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver_->check(driver_->cuDeviceGetAttribute(&value, which, ordinal_), "query " + name_);
    return value;
  };
  target_ = {
      .compute_capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                            attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
      .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .threads_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
      .blocks_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
      .registers_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
      .shared_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
      .shared_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
      .shared_reserved_per_block = attribute(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK),
      .l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
  };
  if (target_.compute_capability < kOldestComputeCapability) {
    fail("{} has compute capability {:.1f}, and Kerf needs 8.0 or later", name_, target_.compute_capability / 10.0);
  }
}

Device::~Device() {
  if (context_ != nullptr) driver_->cuDevicePrimaryCtxRelease(ordinal_);
}

bool Device::is_emulated() const { return driver_->is_emulator(); }

const Driver& Device::driver() const {
  auto* context = static_cast<CUcontext>(context_);
  if (context == nullptr)
    driver_->check(driver_->cuDevicePrimaryCtxRetain(&context, ordinal_), "make a context on " + name_);
  context_ = context;
  // It fails only if the context is gone, and then so does the call that follows.
  driver_->cuCtxSetCurrent(context);
  return *driver_;
}

void Device::synchronize() const { driver_->check(driver().cuCtxSynchronize(), "finish the kernels"); }

DeviceMemory::DeviceMemory(std::shared_ptr<Device> device, int64_t bytes, std::string_view purpose)
    : device_(std::move(device)), bytes_(bytes) {
  if (bytes == 0) return;
  const Driver& driver = device_->driver();
  driver.check(driver.cuMemAlloc(&address_, bytes),
               fmt::format("allocate {} bytes on {} for {}", bytes, device_->name(), purpose));
}

DeviceMemory::~DeviceMemory() {
  if (address_ != 0) device_->driver().cuMemFree(address_);
}

void DeviceMemory::write(int64_t offset, std::span<const char> bytes) const {
  const Driver& driver = device_->driver();
  driver.check(driver.cuMemcpyHtoD(address_ + offset, bytes.data(), bytes.size()), "copy to the device");
}

void DeviceMemory::read(int64_t offset, std::span<char> bytes) const {
  const Driver& driver = device_->driver();
  driver.check(driver.cuMemcpyDtoH(bytes.data(), address_ + offset, bytes.size()), "copy from the device");
}

void DeviceMemory::clear() const {
  const Driver& driver = device_->driver();
  if (bytes_ > 0) driver.check(driver.cuMemsetD8(address_, 0, bytes_), "clear device memory");
}

DeviceKernel::DeviceKernel(std::shared_ptr<Device> device, const std::string& image, std::string name)
    : device_(std::move(device)), name_(std::move(name)) {
  const Driver& driver = device_->driver();
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  driver.check(driver.cuModuleLoadData(&module, image.c_str()), "load " + name_);
  const CUresult found = driver.cuModuleGetFunction(&function, module, name_.c_str());
  if (found != CUDA_SUCCESS) driver.cuModuleUnload(module);
  driver.check(found, "find " + name_);
  module_ = module;
  function_ = function;
}

DeviceKernel::~DeviceKernel() { device_->driver().cuModuleUnload(static_cast<CUmodule>(module_)); }

double DeviceKernel::occupancy(const loops::Launch& launch) const {
  const Driver& driver = device_->driver();
  int blocks = 0;
  driver.check(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, static_cast<CUfunction>(function_),
                                                                  launch.threads, launch.shared_bytes),
               "query " + name_);
  return static_cast<double>(blocks) * launch.threads / device_->target().threads_per_sm;
}

void DeviceKernel::launch(const loops::Launch& launch, void** arguments) {
  const Driver& driver = device_->driver();
  auto* function = static_cast<CUfunction>(function_);
  const auto blocks = static_cast<unsigned>(launch.blocks);
  const auto shared = static_cast<int>(launch.shared_bytes);
  if (shared > shared_limit_) {
    driver.check(driver.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared),
                 "get shared memory for " + name_);
    shared_limit_ = shared;
  }
  const CUresult result =
      launch.cooperative
          ? driver.cuLaunchCooperativeKernel(function, blocks, 1, 1, launch.threads, 1, 1, shared, nullptr, arguments)
          : driver.cuLaunchKernel(function, blocks, 1, 1, launch.threads, 1, 1, shared, nullptr, arguments, nullptr);
  if (result != CUDA_SUCCESS) driver.check(result, "launch " + name_);
}

}  // namespace kerf
