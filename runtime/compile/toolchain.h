// What turns a target's source into machine code: NVRTC for a GPU, the host's C++ compiler for a CPU.
#pragma once

#include <string>
#include <vector>

#include "runtime/device/device.h"

namespace kerf {

struct Toolkit {
  // Differs between releases, and not between machines.
  std::string identity;
  // The path of the library or the program.
  std::string library;
};

const Toolkit& toolkit_for(const Device& device);
// The options that decide a kernel's machine code.
std::vector<std::string> options_for(const Target& target, std::string_view source);

inline const char* source_language(const Target& target) { return target.cpu ? "cpp" : "cuda"; }
inline const char* source_extension(const Target& target) { return target.cpu ? "cpp" : "cu"; }

}  // namespace kerf
