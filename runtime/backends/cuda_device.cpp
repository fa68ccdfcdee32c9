// A device behind the CUDA Driver API: NVIDIA's or the emulator's.
#include <atomic>
#include <mutex>

#include "runtime/backends/backends.h"
#include "runtime/backends/tensor_maps.h"
#include "runtime/compile/nvrtc.h"
#include "runtime/device/cuda_context.h"
#include "runtime/environment.h"

namespace kerf {
namespace {

// Half conversions and the maximum that keeps NaN are single instructions from here on.
constexpr int kOldestComputeCapability = 80;
constexpr int kOldestDriver = 12000;

std::unique_ptr<const Driver> load_driver(const std::string& path) {
  const SharedLibrary library(path);
  // First, so that an old driver is not refused by the name of a function that it lacks.
  int version = 0;
  library.require<decltype(cuDriverGetVersion)>("cuDriverGetVersion")(&version);
  if (version > 0 && version < kOldestDriver)
    fail("the driver is for CUDA {}.{}, and cannot load the kernels of NVRTC 12 or later, which Kerf needs",
         version / 1000, version % 1000 / 10);
  auto driver = std::make_unique<const Driver>(Driver{library});
  driver->check(driver->cuInit(0), "start the CUDA driver");
  return driver;
}

Target target_of(const Driver& driver, CUdevice ordinal, const std::string& name) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver.check(driver.cuDeviceGetAttribute(&value, which, ordinal), "query " + name);
    return value;
  };
  const Target target = {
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
  if (target.compute_capability < kOldestComputeCapability) {
    fail("{} has compute capability {:.1f}, and Kerf needs 8.0 or later", name, target.compute_capability / 10.0);
  }
  return target;
}

class CudaKernel : public DeviceKernel {
 public:
  // `image` is a cubin, or PTX for the emulator.
  CudaKernel(std::shared_ptr<const Device> device, const std::string& image, std::string name,
             const std::string& source)
      : device_(std::move(device)), context_(*device_->context()), driver_(context_.driver()), name_(std::move(name)) {
    const BesideCaptures current(context_);
    driver_.check(driver_.cuModuleLoadData(&module_, image.c_str()), "load " + name_);
    if (driver_.set_source != nullptr) driver_.set_source(module_, (name_ + ".cu").c_str(), source.c_str());
    const CUresult found = driver_.cuModuleGetFunction(&function_, module_, name_.c_str());
    if (found != CUDA_SUCCESS) context_.retire(module_);
    driver_.check(found, "find " + name_);
  }

  ~CudaKernel() override { context_.retire(module_); }

  void launch(const loops::Launch& launch, void** arguments, const Queue& queue) const override {
    const InContext current(context_);
    const auto blocks = static_cast<unsigned>(launch.blocks);
    const auto shared = static_cast<int>(launch.shared_bytes);
    if (shared > shared_limit_) raise_shared_limit(shared);
    const TensorMaps maps(driver_, launch.maps, arguments);
    const CUresult result = launch.cooperative
                                ? driver_.cuLaunchCooperativeKernel(function_, blocks, 1, 1, launch.threads, 1, 1,
                                                                    shared, stream_of(queue), arguments)
                                : driver_.cuLaunchKernel(function_, blocks, 1, 1, launch.threads, 1, 1, shared,
                                                         stream_of(queue), arguments, nullptr);
    if (result != CUDA_SUCCESS) driver_.check(result, "launch " + name_);
  }

  double occupancy(const loops::Launch& launch) const override {
    const InContext current(context_);
    int blocks = 0;
    driver_.check(
        driver_.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function_, launch.threads, launch.shared_bytes),
        "query " + name_);
    return static_cast<double>(blocks) * launch.threads / device_->target().threads_per_sm;
  }

 private:
  void raise_shared_limit(int bytes) const {
    const std::scoped_lock lock(raising_);
    if (bytes <= shared_limit_) return;
    driver_.check(driver_.cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes),
                  "get shared memory for " + name_);
    shared_limit_ = bytes;
  }

  std::shared_ptr<const Device> device_;
  const CudaContext& context_;
  const Driver& driver_;
  std::string name_;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
  mutable std::mutex raising_;
  mutable std::atomic<int> shared_limit_ = 48 << 10;  // above it, a kernel has to opt in
};

class CudaDevice : public Device {
 public:
  CudaDevice(std::unique_ptr<const Driver> driver, CUdevice ordinal, const std::string& name)
      : Device(name, target_of(*driver, ordinal, name)),
        context_(std::make_shared<CudaContext>(std::move(driver), ordinal, name)) {}

  bool is_emulated() const override { return context_->driver().is_emulator(); }

  std::shared_ptr<const CudaContext> context() const override { return context_; }

  DevicePointer allocate(int64_t bytes, std::string_view purpose) const override {
    const BesideCaptures driver(*context_);
    DevicePointer address = 0;
    driver->check(driver->cuMemAlloc(&address, bytes),
                  fmt::format("allocate {} bytes on {} for {}", bytes, name(), purpose));
    return address;
  }

  void release(DevicePointer address, int64_t) const override { BesideCaptures(*context_)->cuMemFree(address); }

  void write(DevicePointer to, std::span<const char> bytes, const Queue& queue) const override {
    const BesideCaptures driver(*context_);
    driver->check(driver->cuMemcpyHtoDAsync(to, bytes.data(), bytes.size(), stream_of(queue)), "copy to the device");
    driver->check(driver->cuStreamSynchronize(stream_of(queue)), "copy to the device");
  }

  void read(DevicePointer from, std::span<char> bytes, const Queue& queue) const override {
    const BesideCaptures driver(*context_);
    driver->check(driver->cuMemcpyDtoHAsync(bytes.data(), from, bytes.size(), stream_of(queue)),
                  "copy from the device");
    driver->check(driver->cuStreamSynchronize(stream_of(queue)), "copy from the device");
  }

  void clear(DevicePointer address, int64_t bytes, const Queue& queue) const override {
    const InContext driver(*context_);
    driver->check(driver->cuMemsetD8Async(address, 0, bytes, stream_of(queue)), "clear device memory");
  }

  void synchronize() const override {
    const InContext driver(*context_);
    driver->check(driver->cuCtxSynchronize(), "finish the kernels");
  }

  std::unique_ptr<DeviceKernel> load(const std::string& name, const std::string& source) const override {
    const Image image = is_emulated() ? Image::kPtxWithLines : Image::kCubin;
    return std::make_unique<CudaKernel>(shared_from_this(), cached_image(name, source, *this, image), name, source);
  }

 private:
  std::shared_ptr<const CudaContext> context_;
};

}  // namespace

std::shared_ptr<Device> open_emulated(const std::string& model) {
  const std::string path = environment::emulator_library();
  std::unique_ptr<const Driver> driver = load_driver(path);
  if (!driver->is_emulator()) fail("{} is not Kerf's emulator", path);
  CUdevice device = 0;
  driver->check(driver->add_device(model.c_str(), &device), "open emu:" + model);
  return std::make_shared<CudaDevice>(std::move(driver), device, "emu:" + model);
}

std::shared_ptr<Device> open_gpu(int ordinal) {
  std::unique_ptr<const Driver> driver = load_driver(kDriverLibrary);
  int count = 0;
  driver->check(driver->cuDeviceGetCount(&count), "count the GPUs");
  if (ordinal >= count) fail("this machine has {} GPUs", count);
  CUdevice device = 0;
  driver->check(driver->cuDeviceGet(&device, ordinal), "open the GPU");
  // The library path may lead to the emulator, which must never pass for hardware.
  std::string name = driver->is_emulator() ? "emu:" + environment::emulated_device() : fmt::format("cuda:{}", ordinal);
  return std::make_shared<CudaDevice>(std::move(driver), device, std::move(name));
}

}  // namespace kerf
