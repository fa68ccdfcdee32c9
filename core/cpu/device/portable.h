// The primitives for any instruction set. x86.h defines the same names.
#pragma once

#include "core/cpu/device/elements.h"
#include "core/cpu/device/vectors.h"

constexpr bool kIsFused = false;

constexpr int kShuffledRuns = 1;

template <class V>
static V fma(V a, V b, V c) {
  return a * b + c;
}

template <class V>
static void add_product(V& sum, V a, V b) {
  sum += a * b;
}

// These give b if either is NaN.
template <class V>
static V at_least(V a, V b) {
  return a > b ? a : b;
}

template <class V>
static V at_most(V a, V b) {
  return a < b ? a : b;
}

static floats sqrt(floats x) {
  return per_lane<float>([&](int v) { return __builtin_sqrtf(x[v]); });
}
static doubles sqrt(doubles x) {
  return per_lane<double>([&](int v) { return __builtin_sqrt(x[v]); });
}

// From `whole` up, every float is an integer.
template <class V>
static V nearest(V x) {
  using Bits = decltype(x < x);
  constexpr ElementOf<V> whole = sizeof(ElementOf<V>) == 4 ? 0x1p23 : 0x1p52;
  const Bits sign = Bits(x) & Bits(-V());
  const V size = V(Bits(x) ^ sign);
  return size < whole ? V(Bits(size + whole - whole) | sign) : x;
}

// Each pair of lanes becomes the whole product of its first ones.
static words multiply_even(words a, words b) {
  using Pairs = Vec<unsigned long, kLanes / 2>;
  return words((Pairs(a) & 0xffffffff) * (Pairs(b) & 0xffffffff));
}

template <class V>
static words widen(V x) {
  return convert<unsigned>(x);
}

template <class T>
static words read_high(const T* from) {
  shorts bits;
  __builtin_memcpy(&bits, from, sizeof bits);
  return widen(bits) << 16;
}

template <class T>
static auto read_runs(const T* from, long) {
  Vec<long, 2> run;
  __builtin_memcpy(&run, from, sizeof run);
  return run;
}

template <class T, class V>
static void write_runs(T* to, long, V x) {
  __builtin_memcpy(to, &x, sizeof x);
}

static shorts narrow(words x) { return convert<unsigned short>(x); }

static Vec<unsigned char> low_bytes(words x) { return convert<unsigned char>(narrow(x & 0xff)); }

static floats from_half(shorts half) {
  const words sign = widen(half) >> 15 << 31, bits = (widen(half) & 0x7fff) << 13;
  return floats(where(ints(bits) >= 0x0f800000, bits | 0x7f800000, words(floats(bits) * 0x1p112f)) | sign);
}

static shorts to_half(floats x) {
  const ints bits = ints(x) & 0x7fffffff;
  const ints normal = (bits - 0x37fff001 + (bits >> 13 & 1)) >> 13, tiny = ints(floats(bits) + 0.5f) - 0x3f000000;
  const ints beyond = (0x200 & (bits > 0x7f800000)) | 0x7c00;
  return narrow(words(where(bits >= 0x47800000, beyond, where(bits < 0x38800000, tiny, normal))) |
                words(x) >> 31 << 15);
}

template <class T>
static Vec<T> read_first(const T* from, int count) {
  return per_lane<T>([&](int v) { return v < count ? read_at(from, v) : T(); });
}

template <class V>
static void write_streaming(void* to, V x) {
  __builtin_memcpy(to, &x, sizeof x);
}

static void finish_streams() {}
