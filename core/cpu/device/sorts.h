// Sorts one row, or selects its first few. Keys are unsigned, and every step keeps equal ones in their order.
#pragma once

#include "core/cpu/device/elements.h"
#include "core/cpu/device/vectors.h"

// From the bits of a value to a key that ascends as the sort does. An integer has no Infinity.
template <class B, B Sign, B Infinity, bool Descending>
struct Ordering {
  using Bits = B;
  using Key = decltype(B() + 0u);
  // Of a vector of keys, or of one.
  template <class V>
  static V key_of(V x) {
    constexpr Key kLast = B(~0ul), kTurn = Descending ? kLast : 0;
    if constexpr (Infinity == 0) return x ^ Key(Sign) ^ kTurn;
    const V magnitude = x & Key(Sign - 1);
    const V key = x == magnitude ? Key(Sign) + magnitude : Key(Sign) - magnitude;
    return (magnitude > Key(Infinity) ? V() + kLast : key) ^ kTurn;
  }
};

// Keys, and where in the row they came from. Both arrays have a vector to spare.
template <class Key>
struct Entries {
  static constexpr int kCount = kLanes * 4 / sizeof(Key);
  using Keys = Vec<Key, kCount>;
  Key* keys;
  int* positions;

  Keys at(long first) const {
    Keys some;
    __builtin_memcpy(&some, keys + first, sizeof some);
    return some;
  }
  void put(long first, Keys some) const { __builtin_memcpy(keys + first, &some, sizeof some); }
};

// Counts, for a vector of keys at a time, those that come before each. It never branches on a key.
template <class Key>
static void sort_by_counting(Entries<Key> from, Entries<Key> to, long count) {
  using Keys = typename Entries<Key>::Keys;
  constexpr int kCount = Entries<Key>::kCount;
  Keys lanes;
  for (int v = 0; v < kCount; ++v) lanes[v] = v;
  for (long first = 0; first < count; first += kCount) {
    const Keys own = from.at(first);
    const long end = first + kCount < count ? first + kCount : count;
    Keys rank = Keys() + Key(first);
    for (long other = 0; other < first; ++other) rank += Keys(from.keys[other] > own);
    for (long other = first; other < end; ++other)
      rank -= Keys((from.keys[other] < own) | ((from.keys[other] == own) & (Key(other - first) < lanes)));
    for (long other = end; other < count; ++other) rank -= Keys(from.keys[other] < own);
    for (long at = first; at < end; ++at) {
      to.keys[rank[at - first]] = from.keys[at];
      to.positions[rank[at - first]] = from.positions[at];
    }
  }
}

// Counts N digits, and if it Moves, their entries go where the counts were. All places are found before the first is
// written, since a load may wait for the addresses of earlier stores.
template <int N, bool Moves, class Key>
static void distribute(Entries<Key> from, Entries<Key> to, long first, unsigned shift, unsigned* next) {
  unsigned digits[N], places[N];
#pragma GCC unroll 8
  for (int i = 0; i < N; ++i) digits[i] = (from.keys[first + i] >> shift) % 256;
#pragma GCC unroll 8
  for (int i = 0; i < N; ++i) places[i] = next[digits[i]]++;
#pragma GCC unroll 8
  for (int i = 0; i < N && Moves; ++i)
    to.keys[places[i]] = from.keys[first + i], to.positions[places[i]] = from.positions[first + i];
}

// Gives the one of the two that ends up sorted. Longer rows go byte by byte, but for those in which all keys agree.
template <class Key>
static Entries<Key> sort_entries(Entries<Key> from, Entries<Key> to, long count) {
  // Where the two take equally long on Zen 3.
  constexpr long kMostCounted = 160;
  if (count <= kMostCounted) return sort_by_counting(from, to, count), to;
  Key differing = 0;
  for (long at = 0; at < count; ++at) differing |= from.keys[at] ^ from.keys[0];
  for (unsigned shift = 0; shift < 8 * sizeof(Key); shift += 8) {
    if ((differing >> shift) % 256 == 0) continue;
    unsigned next[256] = {};
    long at = 0;
    for (; at + 8 <= count; at += 8) distribute<8, false>(from, to, at, shift, next);
    for (; at < count; ++at) distribute<1, false>(from, to, at, shift, next);
    for (unsigned digit = 0, sum = 0; digit < 256; ++digit) {
      sum += next[digit];
      next[digit] = sum - next[digit];
    }
    for (at = 0; at + 8 <= count; at += 8) distribute<8, true>(from, to, at, shift, next);
    for (; at < count; ++at) distribute<1, true>(from, to, at, shift, next);
    const Entries<Key> sorted = to;
    to = from, from = sorted;
  }
  return from;
}

// Leaves a few more than the least `kept` keys, with their positions, and gives their number. The row is dealt into
// groups, each of which has a least key: so `kept` of those are a bound. `spare` has room for a row.
template <class Key>
static long keep_candidates(Entries<Key> row, Entries<Key> spare, long length, long kept, long groups) {
  constexpr int kCount = Entries<Key>::kCount;
  for (long group = 0; group < groups; group += kCount) spare.put(group, row.at(group));
  for (long first = groups; first + groups <= length; first += groups) {
    for (long group = 0; group < groups; group += kCount) {
      const auto least = spare.at(group), more = row.at(first + group);
      spare.put(group, more < least ? more : least);
    }
  }
  const long second = groups + kCount;
  const Key bar = sort_entries<Key>(spare, {spare.keys + second, spare.positions + second}, groups).keys[kept - 1];
  long count = 0;
  for (long first = 0; first < length; first += kCount) {
    if (!any(bools(row.at(first) <= bar))) continue;
    for (long at = first; at < first + kCount && at < length; ++at) {
      const Key key = row.keys[count] = row.keys[at];
      row.positions[count] = int(at);
      count += (key < bar) | ((key == bar) & (count < kept));
    }
  }
  return count;
}

// `values` may be null, and with PositionBytes of 0 so may `positions`. Each spare has room for two rows of `pitch`.
template <class Order, int PositionBytes>
static void sort_row(const void* unsorted, void* values, void* positions, void* spare_keys, int* spare_positions,
                     long pitch, long length, long kept) {
  using Bits = typename Order::Bits;
  using Key = typename Order::Key;
  constexpr int kCount = Entries<Key>::kCount;
  const auto bits_at = [&](long at, auto bits) {
    __builtin_memcpy(&bits, static_cast<const char*>(unsorted) + at * sizeof(Bits), sizeof bits);
    return bits;
  };
  const Entries<Key> row{static_cast<Key*>(spare_keys), spare_positions},
      spare{row.keys + pitch, row.positions + pitch};
  long at = 0;
  for (; at + kCount <= length; at += kCount)
    row.put(at, Order::key_of(__builtin_convertvector(bits_at(at, Vec<Bits, kCount>()), Vec<Key, kCount>)));
  for (; at < length; ++at) row.keys[at] = Order::key_of(Key(bits_at(at, Bits())));

  // With twice as many groups as are kept, 1.4 times as many candidates are to be expected.
  const long groups = (2 * kept + kCount - 1) / kCount * kCount;
  long count = length;
  if (kept > 0 && 4 * groups <= length) {
    count = keep_candidates(row, spare, length, kept, groups);
  } else {
    for (at = 0; at < length; ++at) row.positions[at] = int(at);
  }
  const int* const order = sort_entries(row, spare, count).positions;
  for (at = 0; at < kept && values != nullptr; ++at) {
    const Bits value = bits_at(order[at], Bits());
    __builtin_memcpy(static_cast<char*>(values) + at * sizeof value, &value, sizeof value);
  }
  for (at = 0; at < kept; ++at) {
    if constexpr (PositionBytes == 4) write_at(static_cast<int*>(positions), at, order[at]);
    if constexpr (PositionBytes == 8) write_at(static_cast<long*>(positions), at, long(order[at]));
  }
}
