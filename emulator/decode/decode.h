#pragma once

#include <cstdint>
#include <span>

#include "emulator/machine/program.h"
#include "emulator/ptx/syntax.h"

namespace kerf::emu {

struct DecodeOptions {
  std::span<const uint64_t> addresses;  // Of the module's global and constant variables, by index.
  bool use_avx2 = false;
};

bool host_has_avx2();

// Decodes a kernel and all that it may call. Throws an Error that names any instruction that the emulator lacks.
Program decode(const ptx::Module& module, uint32_t kernel, const DecodeOptions& options);

}  // namespace kerf::emu
