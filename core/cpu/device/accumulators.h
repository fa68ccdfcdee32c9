// The states of reductions. Each starts empty, and `combine` applies a function to each pair of its fields.
// The host bounds their sizes by core/kernel/accumulators.h.
#pragma once

#include "core/cpu/device/functions.h"

template <class V>
static V highest() {
  if constexpr (kIsReal<V>)
    return splat<ElementOf<V>>(__builtin_inf());
  else
    return splat<ElementOf<V>>(~0ul >> (65 - 8 * sizeof(ElementOf<V>)));
}

template <class V>
static V lowest() {
  return -highest<V>() - 1;
}

template <class V>
struct Sum {
  V value = V();
  void add(V x) { value += x; }
  void add(V a, V b) { value = fma(a, b, value); }
  void merge(const Sum& other) { value += other.value; }
  template <class F>
  void combine(const Sum& other, F f) {
    value = f(value, other.value);
  }
  V result() const { return value; }
};

template <class V>
using Dot = Sum<V>;

template <class V>
struct Product {
  V value = V() + 1;
  void add(V x) { value *= x; }
  void merge(const Product& other) { value *= other.value; }
  template <class F>
  void combine(const Product& other, F f) {
    value = f(value, other.value);
  }
  V result() const { return value; }
};

// NaN is noted on the side, so that each step waits for one instruction only.
template <class V, bool Greatest>
struct Extreme {
  V value = Greatest ? lowest<V>() : highest<V>();
  decltype(V() < V()) nan = {};
  void add(V x) { value = Greatest ? at_least(x, value) : at_most(x, value), nan |= x != x; }
  void merge(const Extreme& other) { add(other.result()); }
  template <class F>
  void combine(const Extreme& other, F f) {
    value = f(value, other.value), nan = f(nan, other.nan);
  }
  V result() const { return V(decltype(nan)(value) | nan); }
};

template <class V>
using Max = Extreme<V, true>;

template <class V>
using Min = Extreme<V, false>;

// NaN beats every number, and the first position wins a tie.
template <class V, class Positions, bool Greatest>
struct ArgBest {
  V value = Greatest ? lowest<V>() : highest<V>();
  Positions position = highest<Positions>();
  void add(V x, Positions at) {
    const bools tie = mask_of((x == value) | ((x != x) & (value != value)));
    const bools wins = where(tie, mask_of(at < position), mask_of((x != x) | (Greatest ? x > value : x < value)));
    value = where(wins, x, value), position = where(wins, at, position);
  }
  void merge(const ArgBest& other) { add(other.value, other.position); }
  template <class F>
  void combine(const ArgBest& other, F f) {
    value = f(value, other.value), position = f(position, other.position);
  }
  longs result() const { return convert<long>(position); }
};

template <class V, class Positions>
using ArgMax = ArgBest<V, Positions, true>;

template <class V, class Positions>
using ArgMin = ArgBest<V, Positions, false>;

// The sum of squared deviations from the mean, in one pass. Merging follows Chan, Golub and LeVeque. The mean counts
// from the first value, so that it is rounded no more coarsely than the deviations are.
template <class V>
struct Welford {
  V count = V(), origin = V(), mean = V(), squares = V();
  void add(V x) {
    origin = count == 0 ? x : origin;
    const V offset = x - origin, delta = offset - mean;
    count += 1;
    mean = fma(delta, 1 / count, mean);
    squares = fma(delta, offset - mean, squares);
  }
  void merge(const Welford& other) {
    origin = count == 0 ? other.origin : origin;
    const V delta = (other.origin - origin) + (other.mean - mean),
            step = delta * (other.count / at_least(count + other.count, V() + 1));
    squares += fma(count * step, delta, other.squares);
    mean += step;
    count += other.count;
  }
  template <class F>
  void combine(const Welford& other, F f) {
    count = f(count, other.count), origin = f(origin, other.origin), mean = f(mean, other.mean),
    squares = f(squares, other.squares);
  }
  V result() const { return squares; }
};

// The sum of exp(x - max(x)), in one pass. The top starts finite, so that -inf adds 0 and not NaN.
template <class V>
struct ShiftedExpSum {
  V top = splat<ElementOf<V>>(sizeof(ElementOf<V>) == 4 ? -0x1.fffffep127 : -0x1.fffffffffffffp1023), total = V();
  void add(V x, V weight = V() + 1) {
    const V scale = exp(-abs(x - top));
    total = x > top ? fma(total, scale, weight) : fma(weight, scale, total);
    top = at_least(x, top);
  }
  void merge(const ShiftedExpSum& other) { add(other.top, other.total); }
  template <class F>
  void combine(const ShiftedExpSum& other, F f) {
    top = f(top, other.top), total = f(total, other.total);
  }
  V result() const { return where(mask_of(total > 0) & isfinite(top), total, splat<ElementOf<V>>(__builtin_nan(""))); }
};

template <class Accumulator, class... V>
static void add_first(int count, Accumulator& own, V... operands) {
  Accumulator all = own;
  all.add(operands...);
  own.combine(all, [&](auto before, auto after) { return where(first_lanes(count), after, before); });
}

// Afterwards every lane has the first one's result: the others merged in other orders.
template <int Distance = kLanes / 2, class Accumulator>
static void merge_lanes(Accumulator& own) {
  if constexpr (Distance == 0) {
    own.combine(own, [](auto field, auto) { return field[0] - decltype(field)(); });
  } else {
    Accumulator other = own;
    other.combine(own, [](auto field, auto) { return exchange<Distance>(field, AllLanes()); });
    own.merge(other);
    merge_lanes<Distance / 2>(own);
  }
}
