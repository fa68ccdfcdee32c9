// Loads and stores.
#pragma once

#include "core/cpu/device/codecs.h"
#include "core/cpu/device/indices.h"

template <class T>
static auto load(const T* from) {
  Vec<BitsOf<T>> bits;
  __builtin_memcpy(&bits, from, sizeof bits);
  return Codec<T>::decode(bits);
}

template <class T>
static auto load_first(const T* from, int count) {
  return Codec<T>::decode(read_first(reinterpret_cast<const BitsOf<T>*>(from), count));
}

template <class T>
static auto load_one(const T* from) {
  return Codec<T>::decode(splat(BitsOf<T>(read_at(from, 0))));
}

template <class T, class F>
static auto gather(F element) {
  return Codec<T>::decode(per_lane<BitsOf<T>>(element));
}

template <class T>
static auto load_strided(const T* from, long stride) {
  return stride == 1 ? load(from) : gather<T>([&](int v) { return read_at(from, v * stride); });
}
template <class T>
static auto load_strided(const T* from, long stride, int count) {
  return stride == 1 ? load_first(from, count)
                     : gather<T>([&](int v) { return read_at(from, v < count ? v * stride : 0); });
}

template <class T>
static auto load_where(const T* from, bools mask) {
  if (!any(~mask)) return load(from);
  if (!any(mask)) return decltype(load(from))();
  return gather<T>([&](int v) { return mask[v] ? read_at(from, v) : T(); });
}

template <class T, class V>
static void store(T* to, V x) {
  const auto bits = Codec<T>::encode(x);
  __builtin_memcpy(to, &bits, sizeof bits);
}

template <class T, class V>
static void store_first(T* to, V x, int count) {
  T all[kLanes];
  store(all, x);
#pragma GCC unroll 4
  for (int run = kLanes / 2; run > 0; run /= 2) {
    if (count & run) __builtin_memcpy(to + (count & -2 * run), all + (count & -2 * run), run * sizeof(T));
  }
}

template <class T, class V>
static void store_one(T* to, V x) {
  write_at(to, 0, T(Codec<T>::encode(x)[0]));
}

template <class T, class V, class F>
static void scatter(V x, F write) {
  const auto bits = Codec<T>::encode(x);
#pragma GCC unroll 16
  for (int v = 0; v < kLanes; ++v) write(v, T(bits[v]));
}

template <class T, class V>
static void store_strided(T* to, long stride, V x, int count = kLanes) {
  if (stride == 1) return count == kLanes ? store(to, x) : store_first(to, x, count);
  scatter<T>(x, [&](int v, T element) {
    if (v < count) write_at(to, v * stride, element);
  });
}

template <class T, class V>
static void stream(T* to, V x) {
  write_streaming(to, Codec<T>::encode(x));
}

template <int Count, class T>
static void prefetch(const T* from) {
#pragma GCC unroll 8
  for (int at = 0; at < Count; at += 64 / sizeof(T)) __builtin_prefetch(from + at);
}

// The lanes of two vectors in turn, from `First` on in each run of N.
template <int First, int N, int... v, class V>
static V zip(V a, V b) {
  constexpr int kAll = N * kShuffledRuns;
  if constexpr (sizeof...(v) < kAll) return zip<First, N, v..., sizeof...(v)>(a, b);
#ifdef __clang__
  else
    return __builtin_shufflevector(a, b, First + v / N * N + v % N / 2 + v % 2 * kAll...);
#else
  else
    return __builtin_shuffle(a, b, decltype(a < b){First + v / N * N + v % N / 2 + v % 2 * kAll...});
#endif
}

// Squares of 16 bytes a row, which log2(N) perfect shuffles turn over. Those that share a register start `apart` rows
// below each other, and lie side by side afterwards.
template <class T, class Row, int N>
static void read_turned(Row (&square)[N], const T* from, long stride, long apart) {
  Row next[N];
#pragma GCC unroll 16
  for (int i = 0; i < N; ++i) square[i] = Row(read_runs(from + i * stride, apart * stride));
#pragma GCC unroll 4
  for (int turn = 1; turn < N; turn *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < N / 2; ++i) {
      next[2 * i] = zip<0, N>(square[i], square[i + N / 2]);
      next[2 * i + 1] = zip<N / 2, N>(square[i], square[i + N / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < N; ++i) square[i] = next[i];
  }
}

// The last squares overlap their neighbours, so nothing is left over.
template <class T>
static void transpose(T* __restrict to, long to_stride, const T* __restrict from, long from_stride, long rows,
                      long columns) {
  constexpr int N = 16 / sizeof(T), kBand = N * kShuffledRuns;
  if (rows < N || columns < N) {
    for (long row = 0; row < rows; ++row) {
      for (long column = 0; column < columns; ++column)
        write_at(to, column * to_stride + row, read_at(from, row * from_stride + column));
    }
    return;
  }
  const long height = lesser(rows, kBand);
  for (long band = 0; band < rows; band += kBand) {
    for (long step = 0; step < columns; step += N) {
      const long row = lesser(band, rows - height), column = lesser(step, columns - N);
      Vec<BitsOf<T>, kBand> square[N];
      read_turned(square, from + row * from_stride + column, from_stride, height - N);
#pragma GCC unroll 16
      for (int i = 0; i < N; ++i) write_runs(to + (column + i) * to_stride + row, height - N, square[i]);
    }
  }
}

template <class V>
static V checked_index(V index, long extent, bools used, int* fault, int op) {
  bools outside;
  if constexpr (sizeof(V) == sizeof(ints))
    outside = words(index) >= unsigned(lesser(extent, 1l << 31));
  else
    outside = mask_of(Vec<unsigned long>(index) >= (unsigned long)extent);
  if (any(outside & used)) {
    // The greatest op is named, whichever thread comes first.
    for (int seen = 0;
         seen < op && !__atomic_compare_exchange_n(fault, &seen, op, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED);) {
    }
  }
  return where(outside, V(), index);
}
