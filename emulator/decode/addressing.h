// What loads, stores and atomics share.
#pragma once

#include <span>
#include <vector>

#include "emulator/decode/builder.h"

namespace kerf::emu {

// The generic address `base + offset`, which must lie in `space`.
struct Address {
  Value base;
  uint64_t offset;
  Space space;
};

Address read_address(Builder& b, const Operand& operand, Space space);
Address address_of_variable(Builder& b, uint32_t variable);

// Takes the memory order and the scope, emits the fence that a release implies, and returns whether the access is
// strong.
bool take_memory_order(Builder& b);
void emit_fence(Builder& b, bool device_wide);
void take_cache_hints(Builder& b);
// Takes .v2, .v4 or .v8, and checks that operand `i` has that many elements.
std::span<const Operand> take_vector(Builder& b, size_t i, Type type);

Step& emit_access(Builder& b, Handler handler, const Address& address, Access access, std::span<const Value> outputs,
                  std::span<const Value> inputs);

// `access` need only say what is special; the sizes are filled in.
std::vector<Value> emit_load(Builder& b, const Address& address, Type type, int elements, Access access = {});
void emit_store(Builder& b, const Address& address, Type type, std::span<const Value> values,
                Access access = {.kind = Access::kWrite});

}  // namespace kerf::emu
