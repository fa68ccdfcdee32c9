// The 16-bit floats. They are stored and converted, and computed as `float`.
#pragma once

struct f16 {
  unsigned short bits;
  __device__ explicit f16(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  __device__ explicit f16(double x) { asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(x)); }
  __device__ explicit operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
  __device__ static unsigned to_pair(float low, float high) {
    unsigned pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  }
  __device__ static float from_pair(unsigned pair, bool high) {
    float x;
    if (high)
      asm("{ .reg .b16 l, h; mov.b32 {l, h}, %1; cvt.f32.f16 %0, h; }" : "=f"(x) : "r"(pair));
    else
      asm("{ .reg .b16 l, h; mov.b32 {l, h}, %1; cvt.f32.f16 %0, l; }" : "=f"(x) : "r"(pair));
    return x;
  }
};

struct bf16 {
  unsigned short bits;
  __device__ explicit bf16(float x) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  __device__ explicit operator float() const { return __uint_as_float(unsigned(bits) << 16); }
  __device__ static unsigned to_pair(float low, float high) {
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  }
  __device__ static float from_pair(unsigned pair, bool high) {
    // The compiler would move a plain shift up to a guarded load, and each such load would then be waited for.
    if (!high) asm("shl.b32 %0, %0, 16;" : "+r"(pair));
    return __uint_as_float(high ? pair & 0xffff0000 : pair);
  }
};
