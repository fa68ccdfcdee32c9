// Compiles generated CUDA with NVRTC, which is loaded on first use.
#pragma once

#include <string>
#include <vector>

#include "runtime/toolchain.h"

namespace kerf {

// The identity is the version and the library's size, which tells apart the patch releases that NVRTC does not.
const Toolkit& toolkit();

// Throws unless a driver of this version, as cuDriverGetVersion gives it, loads the cubins of this NVRTC.
void require_compatible_driver(int version);

// The options that decide a kernel's machine code.
std::vector<std::string> compile_options(const Target& target);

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
Compiled compile(const std::string& name, const std::string& source, std::vector<std::string> options, Image image);

struct Resources {
  int registers = 0;
  int spill_bytes = 0;  // stores plus loads
};

// What ptxas reports. The driver does not tell spills from other local memory.
Resources resources_of(const std::string& name, const std::string& source, const Target& target);

// Through the disk cache, which is keyed by the source, the options and the toolkit.
std::string cached_image(const std::string& name, const std::string& source, const Target& target, Image image);

}  // namespace kerf
