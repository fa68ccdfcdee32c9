// A GPU, real or emulated, with its memory and its kernels. Whatever is made from one keeps it alive.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/loops.h"
#include "core/target.h"

namespace kerf {

struct Driver;
using DevicePointer = unsigned long long;

class Device {
 public:
  // "auto", "cuda", "cuda:N", or "emu:" and a built-in device or a device file.
  static std::shared_ptr<Device> open(const std::string& name);

  Device(std::unique_ptr<const Driver> driver, int ordinal, std::string name);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const std::string& name() const { return name_; }
  const Target& target() const { return target_; }
  bool is_emulated() const;

  // The driver, with this device's context made current on the calling thread.
  const Driver& driver() const;
  void synchronize() const;

 private:
  std::unique_ptr<const Driver> driver_;
  int ordinal_;
  std::string name_;
  Target target_;
  // Made on first use: planning needs only the target.
  mutable void* context_ = nullptr;
};

class DeviceMemory {
 public:
  // Aligned to 256 bytes. `purpose` is for the error if it does not fit.
  DeviceMemory(std::shared_ptr<Device> device, int64_t bytes, std::string_view purpose);
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory();

  DevicePointer address() const { return address_; }
  int64_t bytes() const { return bytes_; }
  void write(int64_t offset, std::span<const char> bytes) const;
  void read(int64_t offset, std::span<char> bytes) const;
  void clear() const;

 private:
  std::shared_ptr<Device> device_;
  int64_t bytes_;
  DevicePointer address_ = 0;
};

class DeviceKernel {
 public:
  // `image` is a cubin, or PTX for the emulator.
  DeviceKernel(std::shared_ptr<Device> device, const std::string& image, std::string name);
  DeviceKernel(const DeviceKernel&) = delete;
  DeviceKernel& operator=(const DeviceKernel&) = delete;
  ~DeviceKernel();

  void launch(const loops::Launch& launch, void** arguments);
  // The share of a multiprocessor's threads that such a launch can keep resident.
  double occupancy(const loops::Launch& launch) const;

 private:
  std::shared_ptr<Device> device_;
  std::string name_;
  void* module_ = nullptr;
  void* function_ = nullptr;
  int64_t shared_limit_ = 48 << 10;  // above it, a kernel has to opt in
};

}  // namespace kerf
