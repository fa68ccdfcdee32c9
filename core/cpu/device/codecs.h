// The types that lie in memory otherwise than they are computed.
#pragma once

#include "core/cpu/device/primitives.h"

template <class T>
struct Codec {
  using Bits = T;
  static Vec<T> decode(Vec<T> x) { return x; }
  static Vec<T> encode(Vec<T> x) { return x; }
};

template <class T>
using BitsOf = typename Codec<T>::Bits;

enum class flag : unsigned char {};
template <>
struct Codec<flag> {
  using Bits = unsigned char;
  static bools decode(Vec<Bits> x) { return widen(x) != 0; }
  static Vec<Bits> encode(bools x) { return convert<Bits>(narrow(words(x) >> 31)); }
};

enum class f16 : unsigned short {};
template <>
struct Codec<f16> {
  using Bits = unsigned short;
  static floats decode(shorts x) { return from_half(x); }
  static shorts encode(floats x) { return to_half(x); }
};

enum class bf16 : unsigned short {};
template <>
struct Codec<bf16> {
  using Bits = unsigned short;
  static floats decode(shorts x) { return floats(widen(x) << 16); }
  static shorts encode(floats x) { return narrow((words(x) + 0x7fff + (words(x) >> 16 & 1) | words(x != x)) >> 16); }
};
// A shorter way than memory.h's for any type.
static floats load(const bf16* from) { return floats(read_high(from)); }

template <class Unsigned, bool IsSigned>
struct IntegerCodec {
  using Bits = Unsigned;
  static constexpr int kSpare = 32 - 8 * sizeof(Bits);
  static ints wrap(ints x) { return IsSigned ? ints(words(x) << kSpare) >> kSpare : x & Bits(~0); }
  static ints decode(Vec<Bits> x) { return IsSigned ? wrap(ints(widen(x))) : ints(widen(x)); }
  static Vec<Bits> encode(ints x) {
    if constexpr (sizeof(Bits) == 1)
      return low_bytes(words(x));
    else
      return narrow(words(x) & 0xffff);
  }
};

enum class u8 : unsigned char {};
template <>
struct Codec<u8> : IntegerCodec<unsigned char, false> {};

enum class i8 : unsigned char {};
template <>
struct Codec<i8> : IntegerCodec<unsigned char, true> {};

enum class i16 : unsigned short {};
template <>
struct Codec<i16> : IntegerCodec<unsigned short, true> {};

// Finite values saturate. Only e5m2 has infinities, and keeps them, so that it can be copied.
template <int FractionBits>
struct Float8Codec {
  using Bits = unsigned char;
  static constexpr bool kIsE5M2 = FractionBits == 2;
  static constexpr int kDropped = 23 - FractionBits;
  static constexpr float kLeastNormal = kIsE5M2 ? 0x1p-14f : 0x1p-6f;

  // A subnormal is first read as if it had a leading one. So no subnormal `float` slows the core down.
  static floats decode(Vec<Bits> x) {
    const ints code = ints(widen(x)) & 0x7f;
    const floats normal = floats((code << kDropped) + ints(splat(kLeastNormal / 2)));
    const ints size = ints(at_most(normal, normal + normal - kLeastNormal));
    return floats(size | (0x7f800000 & (code > (kIsE5M2 ? 0x7b : 0x7e))) | ints(widen(x) >> 7 << 31));
  }

  // Adding a power of two whose last bit is worth one step of the result rounds, and leaves the count of steps.
  static Vec<Bits> encode(floats x) {
    const floats given = floats(ints(x) & 0x7fffffff), size = at_most(given, splat(kIsE5M2 ? 57344.f : 448.f));
    const ints exponent = ints(at_least(size, splat(kLeastNormal))) & 0x7f800000;
    ints code = ints(size + floats(exponent + (kDropped << 23))) + ((exponent - ints(splat(kLeastNormal))) >> kDropped);
    if constexpr (kIsE5M2) code -= given == __builtin_inff();
    return low_bytes(words(code | (x != x)) & 0x7f | words(x) >> 31 << 7);
  }
};

enum class f8e4m3 : unsigned char {};
template <>
struct Codec<f8e4m3> : Float8Codec<3> {};

enum class f8e5m2 : unsigned char {};
template <>
struct Codec<f8e5m2> : Float8Codec<2> {};

template <class T>
static floats rounded(floats x) {
  return Codec<T>::decode(Codec<T>::encode(x));
}
