// The narrow integers and the 8-bit floats. Like halves, they are stored and converted, and computed as `int` or
// `float`. A pair of bytes is the lower half of its word, and the upper half means nothing.
#pragma once

#include "core/cuda/device/halves.h"

template <class Bits>
struct NarrowInteger {
  Bits bits;
  __device__ explicit NarrowInteger(int x) : bits(x) {}
  __device__ explicit operator int() const { return bits; }
  __device__ static unsigned to_pair(int low, int high) {
    return __byte_perm(low, high, sizeof(Bits) == 1 ? 0x0040 : 0x5410);
  }
  __device__ static int from_pair(unsigned pair, bool high) { return Bits(pair >> (high ? 8 * sizeof(Bits) : 0)); }
};

using u8 = NarrowInteger<unsigned char>;

using i8 = NarrowInteger<signed char>;

using i16 = NarrowInteger<short>;

// For compute capability 8.9, PTX has had the instructions since CUDA 12.1.
constexpr bool kConvertsFloat8 =
    __CUDA_ARCH__ >= 900 || (__CUDA_ARCH__ == 890 && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ > 1200);

// Finite values saturate. Only e5m2 has infinities, and keeps them, so that it can be copied.
template <int FractionBits>
struct Float8 {
  static constexpr bool kIsE5M2 = FractionBits == 2;
  unsigned char bits;
  __device__ explicit Float8(float x) : bits(to_pair(x, 0)) {}
  __device__ explicit operator float() const { return from_pair(bits, false); }

  // Adding a power of two whose last bit is worth one step of the result rounds, and leaves the count of steps.
  __device__ static unsigned saturated(float x) {
    constexpr int kDropped = 23 - FractionBits;
    constexpr float kLeastNormal = kIsE5M2 ? 0x1p-14f : 0x1p-6f;
    const float size = fminf(fabsf(x), kIsE5M2 ? 57344 : 448);
    const unsigned exponent = __float_as_uint(fmaxf(size, kLeastNormal)) & 0x7f800000;
    const unsigned steps = __float_as_uint(size + __uint_as_float(exponent + (kDropped << 23)));
    const unsigned code = steps + ((exponent - __float_as_uint(kLeastNormal)) >> kDropped);
    return (x != x ? 0x7f : code & 0x7f) | (__float_as_uint(x) >> 24 & 0x80);
  }

  __device__ static unsigned to_pair(float low, float high) {
    unsigned short pair;
    if constexpr (!kConvertsFloat8)
      pair = saturated(low) | saturated(high) << 8;
    else if constexpr (kIsE5M2)
      asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    else
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return kIsE5M2 ? pair + (isinf(low) ? 1 : 0) + (isinf(high) ? 0x100 : 0) : pair;
  }

  // An e5m2 is the upper byte of an f16. An e4m3 lies one bit lower, and its NaN carries into the exponent's top bit.
  __device__ static float from_pair(unsigned pair, bool high) {
    unsigned halves = __byte_perm(pair, 0, 0x1404);
    if constexpr (!kIsE5M2 && kConvertsFloat8) {
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(static_cast<unsigned short>(pair)));
    } else if constexpr (!kIsE5M2) {
      const unsigned sizes = halves >> 1 & 0x3f803f80;
      return 256 * f16::from_pair((halves & 0x80008000) | sizes | ((sizes + 0x00800080) & 0x40004000), high);
    }
    return f16::from_pair(halves, high);
  }
};

using f8e4m3 = Float8<3>;

using f8e5m2 = Float8<2>;
