// The primitives for AVX2 and AVX-512. An instruction in `asm` takes its registers' width from its operands, and is
// spelt alike by every compiler, which their built-in functions are not.
#pragma once

#include "core/cpu/device/elements.h"
#include "core/cpu/device/vectors.h"

constexpr bool kIsFused = true;

// The runs of 16 bytes that one shuffle works on side by side.
constexpr int kShuffledRuns = 2;

template <class V>
static V fma(V a, V b, V c) {
  constexpr bool single = sizeof(ElementOf<V>) == 4;
#if __has_builtin(__builtin_elementwise_fma)
  return __builtin_elementwise_fma(a, b, c);
#else
  if constexpr (sizeof(V) == 16)
    return __builtin_ia32_vfmaddps(a, b, c);
  else if constexpr (sizeof(V) == 32 && single)
    return __builtin_ia32_vfmaddps256(a, b, c);
  else if constexpr (sizeof(V) == 32)
    return __builtin_ia32_vfmaddpd256(a, b, c);
  else if constexpr (single)
    return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
  else
    return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4);
#endif
}

// The sum keeps its register, and the steps their order. With fma(), GCC shuffles a block's sums until they spill.
template <class V>
static void add_product(V& sum, V a, V b) {
  if constexpr (!kIsReal<V>)
    sum += a * b;
  else if constexpr (sizeof(ElementOf<V>) == 4)
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  else
    asm volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
}

// These give b if either is NaN.
template <class V>
static V at_least(V a, V b) {
  return a > b ? a : b;
}
static floats at_least(floats a, floats b) {
  floats r;
  asm("vmaxps %2, %1, %0" : "=v"(r) : "v"(a), "v"(b));
  return r;
}

template <class V>
static V at_most(V a, V b) {
  return a < b ? a : b;
}
static floats at_most(floats a, floats b) {
  floats r;
  asm("vminps %2, %1, %0" : "=v"(r) : "v"(a), "v"(b));
  return r;
}

template <class V>
static V sqrt(V x) {
  if constexpr (sizeof(ElementOf<V>) == 4)
    asm("vsqrtps %0, %0" : "+v"(x));
  else
    asm("vsqrtpd %0, %0" : "+v"(x));
  return x;
}

template <class V>
static V nearest(V x) {
  constexpr bool single = sizeof(ElementOf<V>) == 4;
  if constexpr (sizeof x == 64 && single)
    asm("vrndscaleps $8, %0, %0" : "+v"(x));
  else if constexpr (sizeof x == 64)
    asm("vrndscalepd $8, %0, %0" : "+v"(x));
  else if constexpr (single)
    asm("vroundps $8, %0, %0" : "+x"(x));
  else
    asm("vroundpd $8, %0, %0" : "+x"(x));
  return x;
}

// Each pair of lanes becomes the whole product of its first ones.
static words multiply_even(words a, words b) {
  words r;
  asm("vpmuludq %2, %1, %0" : "=v"(r) : "v"(a), "v"(b));
  return r;
}

// At least 16 bytes.
template <class V>
static auto in_register(V x) {
  if constexpr (sizeof x == 4)
    return Vec<int, 4>{__builtin_bit_cast(int, x)};
  else if constexpr (sizeof x == 8)
    return Vec<long, 2>{__builtin_bit_cast(long, x)};
  else
    return x;
}

template <class V>
static words widen(V x) {
  words r;
  if constexpr (sizeof x == kLanes)
    asm("vpmovzxbd %1, %0" : "=v"(r) : "v"(in_register(x)));
  else
    asm("vpmovzxwd %1, %0" : "=v"(r) : "vm"(in_register(x)));
  return r;
}

// Puts 16 bits into the upper half of each lane. With AVX2 a load can fill both halves of a register for nothing, and
// one shuffle does the rest.
template <class T>
static words read_high(const T* from) {
  using Bytes = Vec<char, sizeof(T) * 2 * kLanes>;
  if constexpr (sizeof(Bytes) == 32) {
    Bytes twice;
    asm("vbroadcasti128 %1, %0" : "=x"(twice) : "m"(*reinterpret_cast<const char(*)[16]>(from)));
    return words(__builtin_ia32_pshufb256(twice, Bytes(ramp(0x01008080, 0x02020000))));
  } else {
    shorts bits;
    __builtin_memcpy(&bits, from, sizeof bits);
    return widen(bits) << 16;
  }
}

// Runs of 16 bytes, `stride` elements apart.
template <class T>
static auto read_runs(const T* from, long stride) {
  using Run = const char[16];
  Vec<long, 2 * kShuffledRuns> r;
  asm("vmovdqu %1, %x0; vinserti128 $1, %2, %0, %0"
      : "=x"(r)
      : "m"(*reinterpret_cast<Run*>(from)), "m"(*reinterpret_cast<Run*>(from + stride)));
  return r;
}

template <class T, class V>
static void write_runs(T* to, long stride, V x) {
  using Run = char[16];
  asm("vmovdqu %x2, %0; vextracti128 $1, %2, %1"
      : "=m"(*reinterpret_cast<Run*>(to)), "=m"(*reinterpret_cast<Run*>(to + stride))
      : "x"(x));
}

// Of values below 2^16.
template <class V>
static shorts narrow(V x) {
  if constexpr (sizeof x != 32)
    return convert<unsigned short>(x);
  else {
    Vec<unsigned short, sizeof x / 4> r;
    asm("vextracti128 $1, %1, %0; vpackusdw %0, %x1, %0" : "=&x"(r) : "x"(x));
    return r;
  }
}

template <class V>
static Vec<unsigned char> low_bytes(V x) {
  if constexpr (sizeof x != 32)
    return convert<unsigned char>(x);
  else {
    Vec<long, 2> r;
    asm("vpshufb %2, %1, %1; vextracti128 $1, %1, %0; vpunpckldq %0, %x1, %0"
        : "=&x"(r), "+x"(x)
        : "x"(splat(0x0c080400)));
    return Vec<unsigned char, sizeof x / 4>(r[0]);
  }
}

static floats from_half(shorts half) {
  floats r;
  asm("vcvtph2ps %1, %0" : "=v"(r) : "v"(in_register(half)));
  return r;
}

static shorts to_half(floats x) {
  decltype(in_register(shorts())) wide;
  asm("vcvtps2ph $0, %1, %0" : "=v"(wide) : "v"(x));
  shorts half;
  __builtin_memcpy(&half, &wide, sizeof half);
  return half;
}

// A masked load does not touch what it leaves out. Its lanes are words, so an odd half is read apart.
template <class T>
static Vec<T> read_first(const T* from, int count) {
  if constexpr (sizeof(Vec<T>) != 16 && sizeof(Vec<T>) != 32 || sizeof(T) == 1) {
    return per_lane<T>([&](int v) { return v < count ? read_at(from, v) : T(); });
  } else {
    using Size = Vec<signed char, sizeof(Vec<T>)>;
    static constexpr signed char kEdge[64] = {-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1,
                                              -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
    const auto first = [](int bytes) {
      Size mask;
      __builtin_memcpy(&mask, kEdge + 32 - bytes, sizeof mask);
      return mask;
    };
    Size whole;
    const int bytes = count * sizeof(T);
    asm("vmaskmovps %2, %1, %0"
        : "=x"(whole)
        : "x"(first(bytes)), "m"(*reinterpret_cast<const char(*)[sizeof whole]>(from)));
    if constexpr (sizeof(T) == 2) whole |= Size(read_at(from, count - 1) - Vec<T>()) & first(bytes) & ~first(bytes - 2);
    return Vec<T>(whole);
  }
}

// 16 bytes at a time, which is all the alignment that is known.
template <class V>
static void write_streaming(void* to, V x) {
  using Piece = Vec<long, 2>;
  const auto pairs = Vec<long, sizeof x / 8>(x);
#pragma GCC unroll 8
  for (int i = 0; i < sizeof x / 16; ++i)
    asm("vmovntdq %1, %0" : "=m"(static_cast<Piece*>(to)[i]) : "v"(Piece{pairs[2 * i], pairs[2 * i + 1]}));
}

static void finish_streams() { asm volatile("sfence" ::: "memory"); }
