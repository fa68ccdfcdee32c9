// The states of reductions. Each starts empty, is a whole number of words without padding, and merges in any order.
// The host knows their sizes from core/kernel/accumulators.h.
#pragma once

#include "core/cuda/device/floats.h"

template <class T>
__device__ T highest() {
  if constexpr (T(0.5) != 0)
    return __int_as_float(0x7f800000);
  else
    return ~0ull >> (65 - 8 * sizeof(T));
}

template <class T>
__device__ T lowest() {
  return -highest<T>() - 1;
}

template <class T>
struct Sum {
  T value = -T(0);  // adding to -0 changes nothing, so the first addition is free; the result makes it 0
  __device__ void add(T x) { value += x; }
  __device__ void add(T a, T b) { value = fma(a, b, value); }
  __device__ void merge(Sum other) { value += other.value; }
  __device__ T result() const { return value + 0; }
};

// The tensor cores add to `value`.
template <class T>
struct Dot {
  T value = 0;
  __device__ void add(T a, T b) {
    if constexpr (T(0.5) != 0)
      value = fma(a, b, value);
    else
      value = 1ull * a * b + value;
  }
  __device__ void merge(Dot other) { add(other.value, 1); }
  __device__ T result() const { return value; }
};

template <class T>
struct Product {
  T value = 1;
  __device__ void add(T x) { value *= x; }
  __device__ void merge(Product other) { value *= other.value; }
  __device__ T result() const { return value; }
};

template <class T>
struct Max {
  T value = lowest<T>();
  __device__ void add(T x) { value = maximum(value, x); }
  __device__ void merge(Max other) { add(other.value); }
  __device__ T result() const { return value; }
};

template <class T>
struct Min {
  T value = highest<T>();
  __device__ void add(T x) { value = minimum(value, x); }
  __device__ void merge(Min other) { add(other.value); }
  __device__ T result() const { return value; }
};

// NaN beats every number, and the first position wins a tie.
template <class T, bool Greatest>
struct ArgBest {
  T value = Greatest ? lowest<T>() : highest<T>();
  unsigned low = ~0u, high = ~0u >> 1;
  __device__ void add(T x, long long position) {
    const bool tie = x == value || (x != x && value != value);
    if (tie ? position < result() : x != x || (Greatest ? x > value : x < value))
      value = x, low = position, high = position >> 32;
  }
  __device__ void merge(ArgBest other) { add(other.value, other.result()); }
  __device__ long long result() const { return (long long)high << 32 | low; }
};

template <class T>
using ArgMax = ArgBest<T, true>;

template <class T>
using ArgMin = ArgBest<T, false>;

// The sum of squared deviations from the mean, in one pass. Merging follows Chan, Golub and LeVeque. The mean counts
// from the first value, so that it is rounded no more coarsely than the deviations are.
template <class T>
struct Welford {
  T count = 0, origin = 0, mean = 0, squares = 0;
  __device__ void add(T x) {
    if (count == 0) origin = x;
    const T offset = x - origin, delta = offset - mean;
    count += 1;
    mean = fma(delta, quick_reciprocal(count), mean);
    squares = fma(delta, offset - mean, squares);
  }
  __device__ void merge(Welford other) {
    if (count == 0) origin = other.origin;
    const T delta = (other.origin - origin) + (other.mean - mean);
    const T step = count == 0 ? delta : delta * (other.count * quick_reciprocal(count + other.count));
    squares += fma(count * step, delta, other.squares);
    mean += step;
    count += other.count;
  }
  __device__ T result() const { return squares; }
};

// The sum of exp(x - max(x)), in one pass. The top starts finite, so that -inf adds 0 and not NaN.
template <class T>
struct alignas(2 * sizeof(T)) ShiftedExpSum {
  T top = sizeof(T) == 4 ? -0x1.fffffep127 : -0x1.fffffffffffffp1023, total = 0;
  __device__ void add(T x, T weight = 1) {
    const T scale = quick_exp(-fabs(x - top));
    total = x > top ? fma(total, scale, weight) : fma(weight, scale, total);
    top = fmax(top, x);
  }
  __device__ void merge(ShiftedExpSum other) { add(other.top, other.total); }
  __device__ T result() const { return total > 0 && isfinite(top) ? total : __int_as_float(0x7fffffff); }
};
