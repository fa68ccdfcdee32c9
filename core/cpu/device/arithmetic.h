// Pointwise ops on any type, under the ops' names. Integers wrap, and dividing them by zero gives 0.
#pragma once

#include "core/cpu/device/primitives.h"

template <class F, class V, class... More>
static V each(F f, V first, More... more) {
  return per_lane<ElementOf<V>>([&](int v) { return f(first[v], more[v]...); });
}

// Of a magnitude.
template <class V>
static V with_sign(V x, V of) {
  using Bits = decltype(x < x);
  return V(Bits(x) | (Bits(of) & Bits(-V())));
}

template <class V>
static V abs(V x) {
  if constexpr (kIsReal<V>)
    return V(decltype(x < x)(x) & ~decltype(x < x)(-V()));
  else
    return x < 0 ? -x : x;
}

template <class V>
static V relu(V x) {
  return V(decltype(x < x)(x) & ~(x <= 0));
}

template <class V>
static V sign(V x) {
  return x != x ? x : convert<ElementOf<V>>((x < 0) - (x > 0));
}

template <class V>
static bools isnan(V x) {
  return mask_of(x != x);
}

template <class V>
static bools isfinite(V x) {
  return mask_of(x - x == 0);
}

template <class V>
static bools isinf(V x) {
  return ~(isnan(x) | isfinite(x));
}

// Both orders, so that -0 is below 0.
template <class V>
static V maximum(V a, V b) {
  using Bits = decltype(a < b);
  if constexpr (kIsReal<V>)
    return V((Bits(at_least(a, b)) & Bits(at_least(b, a))) | (a != a) | (b != b));
  else
    return at_least(a, b);
}

// Both orders, so that -0 is below 0. One of them is NaN if an operand is.
template <class V>
static V minimum(V a, V b) {
  return V(decltype(a < b)(at_most(a, b)) | decltype(a < b)(at_most(b, a)));
}

template <class V>
static V round(V x) {
  if constexpr (kIsReal<V>) x = nearest(x);
  return x;
}

template <class V>
static V floor(V x) {
  return round(x) > x ? round(x) - 1 : round(x);
}

template <class V>
static V ceil(V x) {
  return -floor(-x);
}

template <class V>
static V trunc(V x) {
  return x < 0 ? ceil(x) : floor(x);
}

// Saturates, and gives 0 for NaN.
template <class T, class V>
static Vec<T> truncate(V x) {
  constexpr T most = ~0ul >> (65 - 8 * sizeof(T));
  constexpr ElementOf<V> limit = -ElementOf<V>(~most);
  const Vec<T> inside = convert<T>(abs(x) < limit ? x : V());
  return where(mask_of(x >= limit), splat(most), where(mask_of(x <= -limit), splat<T>(~most), inside));
}

// The same for a narrow integer.
template <class V>
static ints truncate_within(V x, ElementOf<V> least, ElementOf<V> most) {
  return convert<int>(at_most(at_least(x, splat(least)), splat(most))) & mask_of(x == x);
}

// Keeps in the last bit whether anything was lost, so that a second rounding is right.
static floats round_to_odd(doubles x) {
  const floats near = convert<float>(x);
  const doubles back = convert<double>(near);
  return floats((ints(near) + mask_of(abs(back) > abs(x))) | -mask_of(back != x));
}

template <class V>
static V fmod(V a, V b) {
  if constexpr (kIsReal<V>)
    return each([](double x, double y) { return __builtin_fmod(x, y); }, a, b);
  else
    return each([](auto x, auto y) { return y == 0 || y == -1 ? 0 : x % y; }, a, b);
}

template <class V>
static V div_trunc(V a, V b) {
  if constexpr (kIsReal<V>)
    return trunc(a / b);
  else
    return each([](auto x, auto y) { return y == 0 ? 0 : y == -1 ? -x : x / y; }, a, b);
}

// Subtracting the remainder first keeps the rounding of a / b from crossing an integer.
template <class V>
static V floor_div(V a, V b) {
  V rest = fmod(a, b), quotient;
  if constexpr (kIsReal<V>)
    quotient = b == 0 ? a / b : round((a - rest) / b);
  else
    quotient = div_trunc(a, b);
  return (b != 0) & (rest != 0) & ((rest < 0) ^ (b < 0)) ? quotient - 1 : quotient;
}

template <class V>
static V mod(V a, V b) {
  const V rest = fmod(a, b);
  return rest == 0 ? with_sign(V(), b) : (rest < 0) ^ (b < 0) ? rest + b : rest;
}

template <class V>
static V pow(V a, V b) {
  if constexpr (kIsReal<V>) {
    return each([](auto x, auto y) { return sizeof x == 4 ? __builtin_powf(x, y) : __builtin_pow(x, y); }, a, b);
  } else {
    V result = V() + 1;
    for (V square = a, rest = b < 0 ? b & 1 : b; any(mask_of(rest != 0)); rest >>= 1, square *= square)
      result = rest & 1 ? result * square : result;
    return (b < 0) & (a != 1) & (a != -1) ? V() : result;
  }
}

template <class V>
static V shift_left(V a, V b) {
  constexpr ElementOf<V> last = 8 * sizeof last - 1;
  return (b & ~last) == 0 ? a << (b & last) : V();
}

template <class V>
static V shift_right(V a, V b) {
  constexpr ElementOf<V> last = 8 * sizeof last - 1;
  return a >> ((b & ~last) == 0 ? b : splat(last));
}
