// Compiles generated CUDA with NVRTC, which is loaded on first use. A device gets the first NVRTC on the search path
// whose cubins its driver loads: one of the driver's major release or an earlier one.
#pragma once

#include <string>
#include <vector>

#include "runtime/compile/toolchain.h"

namespace kerf {

// The identity is the version and the library's size, which tells apart the patch releases that NVRTC does not.
const Toolkit& nvrtc_toolkit(const Device& device);

// Whether a kernel may have over 4,096 bytes of parameters, which needs CUDA 12.1 of the driver and of NVRTC.
bool takes_large_parameters(const Device& device);

// The options that decide a kernel's machine code.
std::vector<std::string> compile_options(const Target& target, std::string_view source);

enum class Image : uint8_t {
  kCubin,
  kPtx,
  kPtxWithLines,  // lets the emulator name the source line of a fault
};

struct Compiled {
  std::string image;
  std::string log;
};

// Always runs NVRTC. Throws Error with its log.
Compiled compile(const std::string& name, const std::string& source, const Device& device, Image image,
                 const std::vector<std::string>& further_options = {});

struct Resources {
  int registers = 0;
  int spill_bytes = 0;  // stores plus loads
};

// What ptxas reports. The driver does not tell spills from other local memory.
Resources resources_of(const std::string& name, const std::string& source, const Device& device);

// Through the disk cache, which is keyed by the source, the options and the toolkit.
std::string cached_image(const std::string& name, const std::string& source, const Device& device, Image image);

}  // namespace kerf
