// The products of blocks whose sums fit the registers, and what a running maximum does to sums.
#pragma once

#include "core/cpu/device/accumulators.h"
#include "core/cpu/device/memory.h"

// The rows of a tile or of an operand, `stride` elements apart. One that is `Known` saves a register for each unrolled
// step.
template <class T, long Known = 0>
struct Strided {
  T* first;
  long stride;
  T* operator[](long row) const { return first + row * (Known != 0 ? Known : stride); }
};

// Cache lines that a block fetches one by one between its terms: all at once, they would stall it. They are counted in
// two digits, of which the inner has `Period` values, or 0 if there are no lines. The steps are in bytes.
template <unsigned long Period>
struct Lines {
  const char* from;
  long outer_step, inner_step;
  unsigned long next, end;
  void fetch_one() {
    if constexpr (Period > 0) {
      if (next >= end) return;
      __builtin_prefetch(from + next / Period * outer_step + next % Period * inner_step);
      ++next;
    }
  }
};

// Each lane has a column, and each term of a row is broadcast. `lanes` counts only if the vector is partial.
template <int Rows, int Vectors, bool IsPartial, class T, class Left, class Right, class Ahead>
__attribute__((noinline, flatten)) static void sum_across(Strided<T> to, Left left, Right right, long terms, bool adds,
                                                          int lanes, Ahead ahead) {
  // As loops::kMaxChain; and the terms for each line that is fetched.
  constexpr int kChain = 256, kStep = IsPartial ? 1 : 4;
  for (long term = 0; term < terms; adds = true) {
    Vec<T> sums[Rows][Vectors] = {};
    const auto add = [&](long at) {
      Vec<T> factors[Vectors];
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v)
        factors[v] = convert<T>(IsPartial ? load_first(right[at], lanes) : load(right[at] + v * kLanes));
#pragma GCC unroll 16
      for (int row = 0; row < Rows; ++row) {
        const Vec<T> factor = convert<T>(load_one(left[row] + at));
#pragma GCC unroll 8
        for (int v = 0; v < Vectors; ++v) add_product(sums[row][v], factor, factors[v]);
      }
    };
    const long end = lesser(term + kChain, terms);
    for (; term + kStep <= end; term += kStep) {
      ahead.fetch_one();
#pragma GCC unroll 4
      for (int step = 0; step < kStep; ++step) add(term + step);
    }
    for (; kStep > 1 && term < end; ++term) add(term);
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v)
        store(to[row] + v * kLanes, adds ? load(to[row] + v * kLanes) + sums[row][v] : sums[row][v]);
    }
  }
}

// The lanes take turns at the terms, and are merged in the end.
template <int Rows, int Columns, class T, class Left, class Right, class Ahead>
__attribute__((noinline, flatten)) static void sum_along(Strided<T> to, Left left, Right right, long terms, bool adds,
                                                         Ahead ahead) {
  Sum<Vec<T>> sums[Rows][Columns];
  const auto add = [&](long term, auto read) {
    Vec<T> factors[Columns];
#pragma GCC unroll 8
    for (int column = 0; column < Columns; ++column) factors[column] = convert<T>(read(right[column] + term));
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
      const Vec<T> factor = convert<T>(read(left[row] + term));
#pragma GCC unroll 8
      for (int column = 0; column < Columns; ++column) add_product(sums[row][column].value, factor, factors[column]);
    }
  };
  long term = 0;
  for (; term + kLanes <= terms; term += kLanes) {
    ahead.fetch_one();
    add(term, [](auto* from) { return load(from); });
  }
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

// Where the lanes of a block lie. `kRagged` is across, but the columns may end anywhere.
enum class Lanes { kAlong, kAcross, kRagged };

// A block of up to `Rows` rows, of which `rows` and `columns` exist. Across, it is `Width` vectors wide, and `right`
// has a row for each term, which in a panel is as wide. Along, it is `Width` columns wide, and `right` has a row for
// each. Unless `earlier` terms are in `to`, that is overwritten. The last arguments are those of Lines.
template <Lanes Form, int Rows, int Width, bool IsPanel, int Period = 0, class T, class L, class R>
static void multiply_block(T* to, long to_stride, const L* left, long left_stride, const R* right, long right_stride,
                           long rows, long columns, long terms, long earlier, const void* ahead = nullptr,
                           long outer_step = 0, long inner_step = 0, unsigned long first = 0, unsigned long end = 0) {
  if constexpr (Rows > 1) {
    if (rows < Rows) {
      return multiply_block<Form, Rows - 1, Width, IsPanel, Period>(to, to_stride, left, left_stride, right,
                                                                    right_stride, rows, columns, terms, earlier, ahead,
                                                                    outer_step, inner_step, first, end);
    }
  }
  const Lines<Period> lines{static_cast<const char*>(ahead), outer_step, inner_step, first, end};
  const Strided<const L> lefts{left, left_stride};
  const auto results = [&](long column) { return Strided<T>{to + column, to_stride}; };
  const auto rights = [&](long offset) {
    return Strided<const R, IsPanel * Width * kLanes>{right + offset, right_stride};
  };
  if constexpr (Form == Lanes::kAlong) {
    if (columns >= Width) return sum_along<Rows, Width>(results(0), lefts, rights(0), terms, earlier > 0, lines);
    for (long at = 0; at < columns; ++at)
      sum_along<Rows, 1>(results(at), lefts, rights(at * right_stride), terms, earlier > 0, Lines<0>());
  } else if (Form == Lanes::kAcross || columns >= Width * kLanes) {
    sum_across<Rows, Width, false>(results(0), lefts, rights(0), terms, earlier > 0, kLanes, lines);
  } else if constexpr (Form == Lanes::kRagged) {
    for (long at = 0; at < columns; at += kLanes)
      sum_across<Rows, 1, true>(results(at), lefts, rights(at), terms, earlier > 0, lesser(columns - at, kLanes),
                                Lines<0>());
  }
}

// As transpose(), for `rows` of at most `Rows`. With all of those, it writes whole vectors, and whole lines in order.
template <int Rows, class T>
static void turn_runs(T* __restrict to, long to_stride, const T* __restrict from, long from_stride, long rows,
                      long columns) {
  constexpr int N = 16 / sizeof(T), kBand = N * kShuffledRuns;
  if (Rows % kBand != 0 || rows < Rows || columns < N)
    return transpose(to, to_stride, from, from_stride, rows, columns);
  for (long step = 0; step < columns; step += N) {
    const long column = lesser(step, columns - N);
#pragma GCC unroll 4
    for (int row = 0; row < Rows; row += kBand) {
      Vec<BitsOf<T>, kBand> square[N];
      read_turned(square, from + row * from_stride + column, from_stride, N);
#pragma GCC unroll 4
      for (int i = 0; i < N; ++i) __builtin_memcpy(to + (column + i) * to_stride + row, &square[i], sizeof square[i]);
    }
  }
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
