// The states of scans. A tail is the last of its row, or in columns of its own, so its spare lanes may take anything.
#pragma once

#include "core/cpu/device/accumulators.h"

template <class V>
struct KahanSum {
  V sum = V(), excess = V();
  void add(V x) {
    const V term = x - excess, next = sum + term;
    if constexpr (kIsReal<V>) excess = where(isfinite(next), next - sum - term, V());
    sum = next;
  }
};

// What all earlier elements come to. A sum has extra digits, or its error would grow with the length of the row.
template <class Accumulator, bool OfOneRow>
struct Carry {
  Accumulator all;
  void merge(const Accumulator& later) { all.merge(later); }
  Accumulator state() const { return all; }
};
template <>
struct Carry<Sum<floats>, false> {
  KahanSum<floats> all;
  void merge(const Sum<floats>& later) { all.add(later.value); }
  Sum<floats> state() const { return {all.sum}; }
};
template <>
struct Carry<Sum<floats>, true> {
  double all = 0;
  void merge(const Sum<floats>& later) { all += later.value[0]; }
  Sum<floats> state() const { return {splat(float(all))}; }
};

// Each lane has a column of its own.
template <class Accumulator>
struct ColumnScan {
  Carry<Accumulator, false> carry;
  template <class V>
  void add(V x) {
    Accumulator own;
    own.add(x);
    carry.merge(own);
  }
  template <class F>
  void combine(const ColumnScan& other, F) {
    *this = other;
  }
  auto result() const { return carry.state().result(); }
};

template <int Distance, class V, int... v>
static V moved_up(V x, V filling, LaneList<v...>) {
  return V{(v < Distance ? filling[v] : x[(v - Distance) & (kLanes - 1)])...};
}

// The lanes are consecutive elements of one row.
template <class Accumulator>
struct RowScan {
  Carry<Accumulator, true> carry;
  Accumulator lanes;
  template <int Distance = 1>
  static void scan(Accumulator& own) {
    Accumulator earlier = own;
    earlier.combine(Accumulator(), [](auto field, auto empty) { return moved_up<Distance>(field, empty, AllLanes()); });
    own.merge(earlier);
    if constexpr (2 * Distance < kLanes) scan<2 * Distance>(own);
  }
  template <class V>
  void add(V x) {
    Accumulator own;
    own.add(x);
    scan(own);
    lanes = carry.state();
    lanes.merge(own);
    own.combine(own, [](auto field, auto) { return field[kLanes - 1] - decltype(field)(); });
    carry.merge(own);
  }
  template <class F>
  void combine(const RowScan& other, F) {
    *this = other;
  }
  auto result() const { return lanes.result(); }
};

// A sum that starts afresh in the lanes that say so.
template <class V>
struct SegmentedSum {};
template <class V>
struct ColumnScan<SegmentedSum<V>> {
  KahanSum<V> all;
  void add(V x, bools starts) {
    all.add(x);
    all = {where(starts, x, all.sum), where(starts, V(), all.excess)};
  }
  template <class F>
  void combine(const ColumnScan& other, F) {
    *this = other;
  }
  V result() const { return all.sum; }
};
template <class V>
struct RowScan<SegmentedSum<V>> {
  ColumnScan<SegmentedSum<V>> carry;
  V lanes = V();
  void add(V x, bools starts) {
    for (int v = 0; v < kLanes; ++v) {
      carry.add(x[v] - V(), starts[v] - bools());
      lanes[v] = carry.all.sum[0];
    }
  }
  template <class F>
  void combine(const RowScan& other, F) {
    *this = other;
  }
  V result() const { return lanes; }
};
