// The functions that generated C++ may call. They are written with the vector types that GCC and Clang share, on top of
// a few primitives, which alone know the instruction set.
#pragma once

#include "core/helper_library.h"
#include "core/target.h"

namespace kerf::cpu {

const HelperLibrary& library(InstructionSet set);
bool is_reserved(std::string_view name);

// Its parts, after the vector types. Each may use those before it.
std::span<const Helper> primitives(InstructionSet set);
std::span<const Helper> memory_helpers();
std::span<const Helper> op_helpers();
std::span<const Helper> accumulator_helpers();

}  // namespace kerf::cpu
