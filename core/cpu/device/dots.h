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

// Cache lines that a block fetches one by one between its terms: all at once, they would stall it. They are counted
// through runs that have `Period` each, or 0 if there are no lines.
template <unsigned long Period>
struct Lines {
  const char* runs;
  long run_bytes;
  unsigned long next, end;
  void fetch_one() {
    if constexpr (Period > 0) {
      if (next >= end) return;
      __builtin_prefetch(runs + next / Period * run_bytes + next % Period * 64);
      ++next;
    }
  }
};

// The most terms of one sum, as loops::kMaxChain.
constexpr int kChain = 256;

// Each lane has a column, and each term of a row is broadcast. `lanes` counts only if the vector is partial.
template <int Rows, int Vectors, bool IsPartial, class T, class L, class Right, class Ahead>
__attribute__((noinline, flatten)) static void sum_across(Strided<T> to, Strided<const L> left, Right right, long terms,
                                                          bool adds, int lanes, Ahead ahead) {
  // The terms for each line that is fetched.
  constexpr int kStep = IsPartial ? 1 : 4;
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

// A block of up to `Rows` rows and `Vectors` vectors, of which `rows` and `columns` exist; only if it `IsRagged` may
// columns lack. `right` has a row for each term, which in a panel is as wide as the block. Unless `earlier` terms are
// in `to`, that is overwritten. Meanwhile it fetches the lines from `first` to `end` of runs that have `Period` each.
template <int Rows, int Vectors, bool IsRagged, bool IsPanel, int Period = 0, class T, class L, class R>
static void multiply_across(T* to, long to_stride, const L* left, long left_stride, const R* right, long right_stride,
                            long rows, long columns, long terms, long earlier, const void* runs = nullptr,
                            long run_bytes = 0, unsigned long first = 0, unsigned long end = 0) {
  if constexpr (Rows > 1) {
    if (rows < Rows) {
      return multiply_across<Rows - 1, Vectors, IsRagged, IsPanel, Period>(to, to_stride, left, left_stride, right,
                                                                           right_stride, rows, columns, terms, earlier,
                                                                           runs, run_bytes, first, end);
    }
  }
  using Right = Strided<const R, IsPanel * Vectors * kLanes>;
  const Strided<const L> lefts{left, left_stride};
  if (!IsRagged || columns >= Vectors * kLanes) {
    sum_across<Rows, Vectors, false>(Strided<T>{to, to_stride}, lefts, Right{right, right_stride}, terms, earlier > 0,
                                     kLanes, Lines<Period>{static_cast<const char*>(runs), run_bytes, first, end});
  } else if constexpr (IsRagged) {
    for (long at = 0; at < columns; at += kLanes) {
      sum_across<Rows, 1, true>(Strided<T>{to + at, to_stride}, lefts, Right{right + at, right_stride}, terms,
                                earlier > 0, lesser(columns - at, kLanes), Lines<0>());
    }
  }
}

// The lanes take turns at the terms, and are merged in the end. The results are `apart` columns from each other.
template <int Rows, int Columns, class T, class L, class R>
__attribute__((noinline, flatten)) static void sum_along(Strided<T> to, long apart, Strided<const L> left,
                                                         Strided<const R> right, long terms, bool adds) {
  for (long term = 0; term < terms; adds = true) {
    Sum<Vec<T>> sums[Rows][Columns];
    const auto add = [&](auto read) {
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
    const long end = lesser(term + kChain * kLanes, terms);
    for (; term + kLanes <= end; term += kLanes) add([](auto* from) { return load(from); });
    if (term < end) add([&](auto* from) { return load_first(from, end - term); });
    term = end;
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 8
      for (int column = 0; column < Columns; ++column) {
        merge_lanes(sums[row][column]);
        T& result = to[row][column * apart];
        result = adds ? result + sums[row][column].value[0] : sums[row][column].value[0];
      }
    }
  }
}

// As multiply_across(), but `right` has a row for each of a tile's `columns`, and the block is the one at `column`.
// Whole blocks are interleaved, so that each of their rows of `right` goes on where that of the block before ended.
template <int Rows, int Columns, class T, class L, class R>
static void multiply_along(T* to, long to_stride, const L* left, long left_stride, const R* right, long right_stride,
                           long rows, long columns, long terms, long earlier, long column) {
  if constexpr (Rows > 1) {
    if (rows < Rows) {
      return multiply_along<Rows - 1, Columns>(to, to_stride, left, left_stride, right, right_stride, rows, columns,
                                               terms, earlier, column);
    }
  }
  const auto results = [&](long first) { return Strided<T>{to + first, to_stride}; };
  const auto rights = [&](long first, long apart) {
    return Strided<const R>{right + first * right_stride, apart * right_stride};
  };
  const Strided<const L> lefts{left, left_stride};
  if (column + Columns <= columns) {
    const long first = column / Columns, apart = columns / Columns;
    return sum_along<Rows, Columns>(results(first), apart, lefts, rights(first, apart), terms, earlier > 0);
  }
  for (; column < columns; ++column)
    sum_along<Rows, 1>(results(column), 0, lefts, rights(column, 0), terms, earlier > 0);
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
