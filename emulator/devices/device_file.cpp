#include <toml++/toml.h>

#include <filesystem>
#include <limits>

#include "emulator/devices/device.h"
#include "emulator/error.h"

namespace kerf::emu {
namespace {

toml::table parse_device(const std::string& name_or_path) {
  std::string names;
  for (const BuiltInDevice& device : built_in_devices()) {
    if (device.name == name_or_path) return toml::parse(device.text);
    names += fmt::format("{}, ", device.name);
  }
  if (std::error_code error; !std::filesystem::is_regular_file(name_or_path, error)) {
    fail(CUDA_ERROR_INVALID_DEVICE, "unknown device '{}': use {}or the path of a device file", name_or_path, names);
  }
  try {
    return toml::parse_file(name_or_path);
  } catch (const toml::parse_error& error) {
    fail(CUDA_ERROR_INVALID_DEVICE, "{}:{}:{}: error: {}", name_or_path, error.source().begin.line,
         error.source().begin.column, error.description());
  }
}

}  // namespace

Device load_device(const std::string& name_or_path) {
  const toml::table table = parse_device(name_or_path);
  const auto refuse = [&](std::string_view problem) {
    fail(CUDA_ERROR_INVALID_DEVICE, "device file {}: {}", name_or_path, problem);
  };
  const auto read = [&]<class T>(std::string_view key, T& field, double largest = std::numeric_limits<T>::max()) {
    field = table.at_path(key).value<T>().value_or(0);
    if (!(field > 0 && field <= largest)) {
      refuse(fmt::format("'{}' must be a number above 0 and at most {:.0f}", key, largest));
    }
  };
  constexpr double kMillion = 1e6;  // Keeps kilohertz, and any product of two figures, in range.

  Device device{.name = table["name"].value_or(std::string())};
  if (device.name.empty()) refuse("'name' must be a string");
  read("compute_capability", device.compute_capability);
  read("multiprocessors", device.multiprocessors, kMillion);
  read("clock_mhz", device.clock_mhz, kMillion);
  read("memory_bytes", device.memory_bytes, 0x1p44);
  read("memory_clock_mhz", device.memory_clock_mhz, kMillion);
  read("memory_bus_bits", device.memory_bus_bits);
  read("l2_bytes", device.l2_bytes);
  read("threads_per_multiprocessor", device.threads_per_multiprocessor, kMillion);
  read("registers_per_multiprocessor", device.registers_per_multiprocessor, kMillion);
  read("shared_bytes_per_multiprocessor", device.shared_bytes_per_multiprocessor, kMillion);
  read("shared_bytes_per_block", device.shared_bytes_per_block, device.shared_bytes_per_multiprocessor);
  read("model.dram_efficiency", device.dram_efficiency, 1);
  read("model.memory_latency_ns", device.memory_latency_ns, kMillion);
  read("model.launch_us", device.launch_us, kMillion);
  if (device.compute_capability < 70 || max_blocks_per_multiprocessor(device) == 0) {
    refuse("'compute_capability' must be 70 or above, and known to the CUDA Toolkit");
  }
  return device;
}

}  // namespace kerf::emu
