// The products of blocks whose sums fit the registers, and what a running maximum does to sums.
#pragma once

#include "core/cpu/device/accumulators.h"
#include "core/cpu/device/memory.h"

template <class V>
static V multiply_add(V a, V b, V c) {
  if constexpr (kIsReal<V>)
    return fma(a, b, c);
  else
    return a * b + c;
}

// `Rows` rows of a tile, or of an operand, with `stride` elements from each to the next.
template <class T>
struct Strided {
  T* first;
  long stride;
  T* operator[](long row) const { return first + row * stride; }
};

// Each lane has a column, and gets each term of a row broadcast. `lanes` counts only if the vector is partial.
template <int Rows, int Vectors, bool IsPartial, int Ahead, class T, class L, class R>
__attribute__((noinline, flatten)) static void sum_across(Strided<T> to, Strided<const L> left, Strided<const R> right,
                                                          long terms, bool adds, int lanes) {
  Vec<T> sums[Rows][Vectors] = {};
#pragma GCC unroll 2
  for (long term = 0; term < terms; ++term) {
    Vec<T> factors[Vectors];
    if constexpr (Ahead > 0) prefetch<Vectors * kLanes>(right[term] + Ahead);
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v)
      factors[v] = convert<T>(IsPartial ? load_first(right[term], lanes) : load(right[term] + v * kLanes));
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
      const Vec<T> factor = convert<T>(load_one(left[row] + term));
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) sums[row][v] = multiply_add(factor, factors[v], sums[row][v]);
    }
  }
#pragma GCC unroll 16
  for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v)
      store(to[row] + v * kLanes, adds ? load(to[row] + v * kLanes) + sums[row][v] : sums[row][v]);
  }
}

// A block of up to `Rows` rows and `Vectors` vectors, of which `rows` and `columns` exist. `right` has a row for each
// term, and is fetched `Ahead` elements on. Unless `earlier` terms are in `to`, it is overwritten.
template <int Rows, int Vectors, bool IsRagged, int Ahead, class T, class L, class R>
static void multiply_across(T* to, long to_stride, const L* left, long left_stride, const R* right, long right_stride,
                            long rows, long columns, long terms, long earlier) {
  if constexpr (Rows > 1) {
    if (rows < Rows) {
      return multiply_across<Rows - 1, Vectors, IsRagged, Ahead>(to, to_stride, left, left_stride, right, right_stride,
                                                                 rows, columns, terms, earlier);
    }
  }
  if (!IsRagged || columns >= Vectors * kLanes) {
    return sum_across<Rows, Vectors, false, Ahead, T, L, R>({to, to_stride}, {left, left_stride}, {right, right_stride},
                                                            terms, earlier > 0, kLanes);
  }
  for (long at = 0; at < columns; at += kLanes) {
    sum_across<Rows, 1, true, 0, T, L, R>({to + at, to_stride}, {left, left_stride}, {right + at, right_stride}, terms,
                                          earlier > 0, lesser(columns - at, kLanes));
  }
}

// The lanes take turns at the terms, and are merged in the end.
template <int Rows, int Columns, bool Fetches, class T, class L, class R>
__attribute__((noinline, flatten)) static void sum_along(Strided<T> to, Strided<const L> left, Strided<const R> right,
                                                         long terms, bool adds) {
  Sum<Vec<T>> sums[Rows][Columns];
  const auto add = [&](long term, auto read) {
    Vec<T> factors[Columns];
#pragma GCC unroll 8
    for (int column = 0; column < Columns; ++column) {
      if constexpr (Fetches) __builtin_prefetch(right[column + Columns] + term);
      factors[column] = convert<T>(read(right[column] + term));
    }
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
      const Vec<T> factor = convert<T>(read(left[row] + term));
#pragma GCC unroll 8
      for (int column = 0; column < Columns; ++column)
        sums[row][column].value = multiply_add(factor, factors[column], sums[row][column].value);
    }
  };
  long term = 0;
  for (; term + kLanes <= terms; term += kLanes) add(term, [](auto* from) { return load(from); });
  if (term < terms) add(term, [&](auto* from) { return load_first(from, terms - term); });
#pragma GCC unroll 16
  for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 8
    for (int column = 0; column < Columns; ++column) {
      merge_lanes(sums[row][column]);
      to[row][column] = adds ? to[row][column] + sums[row][column].value[0] : sums[row][column].value[0];
    }
  }
}

// As multiply_across(), but `right` has a row for each column, and the next block's may be fetched.
template <int Rows, int Columns, bool Fetches, class T, class L, class R>
static void multiply_along(T* to, long to_stride, const L* left, long left_stride, const R* right, long right_stride,
                           long rows, long columns, long terms, long earlier) {
  if constexpr (Rows > 1) {
    if (rows < Rows) {
      return multiply_along<Rows - 1, Columns, Fetches>(to, to_stride, left, left_stride, right, right_stride, rows,
                                                        columns, terms, earlier);
    }
  }
  if (columns >= Columns) {
    return sum_along<Rows, Columns, Fetches, T, L, R>({to, to_stride}, {left, left_stride}, {right, right_stride},
                                                      terms, earlier > 0);
  }
  for (long at = 0; at < columns; ++at) {
    sum_along<Rows, 1, Fetches, T, L, R>({to + at, to_stride}, {left, left_stride},
                                         {right + at * right_stride, right_stride}, terms, earlier > 0);
  }
}

// One of `turns` equal shares of a tile's cache lines. The tile has `runs` runs of `Run` elements.
template <int Run, class T>
static void prefetch_share(const T* from, long stride, long runs, long share, long turn) {
  constexpr unsigned long kLine = 64 / sizeof(T), kLines = (Run + kLine - 1) / kLine;
  for (unsigned long line = turn * share, end = lesser(line + share, runs * kLines); line < end; ++line)
    __builtin_prefetch(from + line / kLines * stride + line % kLines * kLine, 0, 2);
}

// A sum of weights exp(x - before), as if they were exp(x - now). Under a maximum of -inf they were NaN, as the formula
// has it; under a greater one they are 0.
template <class V>
static V scaled_down(V sum, V before, V now) {
  return before == now ? sum : before == lowest<V>() ? V() : sum * exp(before - now);
}

// The same for a statistic, and for a row of a dot's results.
template <class V>
static void scale_down(Sum<V>& sum, const Max<V>& before, const Max<V>& now) {
  sum.value = scaled_down(sum.value, before.result(), now.result());
}
template <class T, class V>
static void scale_down(T* row, long length, const Max<V>& before, const Max<V>& now) {
  if (before.result()[0] == now.result()[0]) return;
  const bool is_dropped = before.result()[0] == lowest<V>()[0];
  const V factor = exp(before.result() - now.result());
  for (long at = 0; at < length; at += kLanes) store(row + at, is_dropped ? V() : load(row + at) * factor);
}

// Adds a row of results, unless there are no `earlier` ones to add it to.
template <class T>
static void add_row(T* to, const T* from, long length, long earlier) {
  for (long at = 0; at < length; at += kLanes)
    store(to + at, earlier > 0 ? load(to + at) + load(from + at) : load(from + at));
}

template <class Accumulator>
static void merge_into(Accumulator& total, const Accumulator& part) {
  total.merge(part);
}
