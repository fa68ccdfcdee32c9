#include "emulator/decode/packing.h"

namespace kerf::emu {

std::vector<Value> unpack(Builder& b, Value whole, int count, int element_bits) {
  std::vector<Value> elements{b.resized(whole, false)};
  const auto shifted = [](auto x, auto shift) { return static_cast<uint32_t>(x >> shift); };
  for (int i = 1; i < count; ++i) {
    elements.push_back(
        b.map_bits(whole.wide ? ptx::kB64 : ptx::kB32, shifted, whole, b.constant(i * element_bits, whole.wide)));
  }
  return elements;
}

Value pack(Builder& b, std::span<const Value> elements, int element_bits) {
  if (elements.size() == 1) return elements[0];
  const size_t half = elements.size() / 2;
  const Value low = pack(b, elements.first(half), element_bits), high = pack(b, elements.subspan(half), element_bits);
  switch (half * element_bits) {
    case 8: return b.map<uint32_t>([](uint32_t x, uint32_t y) { return (x & 0xff) | y << 8; }, low, high);
    case 16: return b.map<uint32_t>([](uint32_t x, uint32_t y) { return (x & 0xffff) | y << 16; }, low, high);
    case 32: return b.map<uint32_t>([](uint32_t x, uint32_t y) { return x | uint64_t{y} << 32; }, low, high);
    default: b.unsupported();
  }
}

void lower_elementwise(Builder& b, Type type, int arity, const std::function<Value(std::span<const Value>)>& compute) {
  std::vector<Value> low, high;
  for (int i = 1; i <= arity; ++i) {
    const Value whole = b.source(i, type);
    const std::vector<Value> halves = type.packed ? unpack(b, whole, 2, type.element().bits) : std::vector{whole};
    low.push_back(halves.front());
    high.push_back(halves.back());
  }
  b.result(type, type.packed ? pack(b, std::array{compute(low), compute(high)}, type.element().bits) : compute(low));
}

}  // namespace kerf::emu
