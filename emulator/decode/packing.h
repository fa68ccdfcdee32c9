// Several narrow values side by side in one register, lowest first.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "emulator/decode/builder.h"

namespace kerf::emu {

std::vector<Value> unpack(Builder& b, Value whole, int count, int element_bits);
Value pack(Builder& b, std::span<const Value> elements, int element_bits);

// Reads operands 1 to `arity` as `type`, and writes what `compute` makes of them. A packed type is computed twice.
void lower_elementwise(Builder& b, Type type, int arity, const std::function<Value(std::span<const Value>)>& compute);

}  // namespace kerf::emu
