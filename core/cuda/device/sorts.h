// Sorting by networks, within a block: short rows whole, and the first few of any row.
// core/cuda/sort.cpp lays out the shared memory. Each helper brings its own barriers, so all threads must call it.
#pragma once

#include "core/cuda/device/exchanges.h"

// From the bits of a value to an unsigned key that ascends as the sort does. An integer has no Infinity.
template <class B, B Sign, B Infinity, bool Descending>
struct Ordering {
  using Bits = B;
  using Key = decltype(B() + 0u);
  static constexpr Key kLast = B(~0ull), kTurn = Descending ? kLast : 0;
  // It keeps all but a NaN's payload, so -0 and 0 have yet to be tied.
  __device__ static Key encoded(Key x) {
    if constexpr (Infinity == 0) return x ^ Sign ^ kTurn;
    return ((x & (Sign - 1)) > Infinity ? kLast : x ^ (x & Sign ? kLast : Sign)) ^ kTurn;
  }
  __device__ static B decoded(Key key) {
    return key ^ kTurn ^ (Infinity != 0 && ((key ^ kTurn) & Sign) == 0 ? kLast : Sign);
  }
  __device__ static Key tied(Key key) { return Infinity != 0 && key == encoded(Sign) ? encoded(0) : key; }
  __device__ static bool is_minus_zero(Key x) { return Infinity != 0 && x == Sign; }

  // Read as the top of an f32, the bits of any narrower float keep their order, and take fewer instructions.
  static constexpr bool kIsReal = Infinity != 0 && sizeof(B) <= 4;
  static constexpr int kShift = kIsReal ? 32 - 8 * sizeof(B) : 0;
  __device__ static float real(unsigned x) { return __uint_as_float(x << kShift); }
  __device__ static bool is_nan(Key x) { return !(fabsf(real(x)) <= real(unsigned(Infinity))); }
  __device__ static Key key_of(Key x) {
    if constexpr (!kIsReal) return tied(encoded(x));
    const int bits = __float_as_int(real(x) + 0.0f);
    return ((is_nan(x) ? ~0u : bits ^ (bits >> 31 | 0x80000000)) ^ (Descending ? ~0u : 0)) >> kShift;
  }
  // A quick test, which holds at least where the key of x is not above `key`.
  __device__ static bool may_precede(Key x, Key key) {
    if constexpr (!kIsReal) return key_of(x) <= key;
    const float bar = real(decoded(key));
    constexpr bool kHasOtherNans = Key(Infinity) << kShift != 0x7f800000;
    return Descending ? !(real(x) < bar) || (kHasOtherNans && is_nan(x)) : !(real(x) > bar);
  }
};

// A key with its position, which breaks ties. No two are equal, so any network is stable.
template <int KeyBytes>
struct Ranked {
  unsigned word;
  __device__ static Ranked of(unsigned key, unsigned position) { return {key << 16 | position}; }
  __device__ static Ranked last() { return {~0u}; }
  __device__ unsigned position() const { return word & 0xffff; }
  __device__ bool operator<(Ranked other) const { return word < other.word; }
};
template <>
struct Ranked<4> {
  // In halves, or ordering two would become a minimum and a maximum, each with a comparison of its own.
  alignas(8) unsigned at;
  unsigned high;
  __device__ static Ranked of(unsigned key, unsigned at) { return {at, key}; }
  __device__ static Ranked last() { return {~0u, ~0u}; }
  __device__ unsigned key() const { return high; }
  __device__ unsigned position() const { return at; }
  __device__ unsigned long long whole() const { return (unsigned long long)high << 32 | at; }
  __device__ bool operator<(Ranked other) const { return whole() < other.whole(); }
};
template <>
struct Ranked<8> {
  unsigned at, low, high;
  __device__ static Ranked of(unsigned long long key, unsigned at) { return {at, unsigned(key), unsigned(key >> 32)}; }
  __device__ static Ranked last() { return {~0u, ~0u, ~0u}; }
  __device__ unsigned long long key() const { return (unsigned long long)high << 32 | low; }
  __device__ unsigned position() const { return at; }
  __device__ bool operator<(Ranked other) const {
    // NOLINTNEXTLINE(clang-diagnostic-bitwise-instead-of-logical): a branch would cost more than it skips.
    return (key() < other.key()) | ((key() == other.key()) & (at < other.at));
  }
};

template <class Item>
__device__ void put_in_order(Item& first, Item& second) {
  const Item a = first, b = second;
  first = b < a ? b : a;
  second = b < a ? a : b;
}

// Batcher's odd-even merge sort.
template <class Item, int N>
__device__ void sort_registers(Item (&items)[N]) {
#pragma unroll
  for (int run = 1; run < N; run *= 2) {
#pragma unroll
    for (int gap = run; gap > 0; gap /= 2) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if ((i ^ (i + gap)) < 2 * run && (gap == run || (i & gap) != 0)) put_in_order(items[i], items[(i + gap) % N]);
      }
    }
  }
}

// Sorts items that rise and then fall, or a rotation of such.
template <class Item, int N>
__device__ void sort_bitonic(Item (&items)[N]) {
#pragma unroll
  for (int gap = N / 2; gap > 0; gap /= 2) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if ((i & gap) == 0) put_in_order(items[i], items[i | gap]);
    }
  }
}

template <class Item>
__device__ Item from_partner(Item item, int partner) {
  return shuffled_by(item, [=](unsigned word) { return __shfl_xor_sync(~0u, word, partner); });
}

// Of each pair of items, the earlier of two threads gets the lesser. Their numbers differ in the bits of `partner`.
template <int Team, bool Mirrored, class Item, int N>
__device__ void split_with_partner(Item (&items)[N], int partner, Item* scratch) {
  const int member = threadIdx.x % Team;
  const bool is_later = (member ^ partner) < member;
  const auto pick = [&](Item& own, Item other) { own = (other < own) != is_later ? other : own; };
  if (Team > 32 && partner >= 32) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < N; ++i) scratch[i * Team + member] = items[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < N; ++i) pick(items[i], scratch[(Mirrored ? N - 1 - i : i) * Team + (member ^ partner)]);
    return;
  }
  Item others[N];
#pragma unroll
  for (int i = 0; i < N; ++i) others[i] = from_partner(items[Mirrored ? N - 1 - i : i], partner);
#pragma unroll
  for (int i = 0; i < N; ++i) pick(items[i], others[i]);
}

// A bitonic sort by a team of consecutive threads, each of which ends with consecutive items. A team of several warps
// needs scratch for all of them, which it may still be reading on return.
template <int Team, class Item, int N>
__device__ void sort_in_team(Item (&items)[N], Item* scratch) {
  sort_registers(items);
#pragma unroll(N > 2 ? 1 : 10)
  for (int threads = 2; threads <= Team; threads *= 2) {
    split_with_partner<Team, true>(items, threads - 1, scratch);
#pragma unroll(N > 2 ? 1 : 10)
    for (int gap = threads / 4; gap > 0; gap /= 2) split_with_partner<Team, false>(items, gap, scratch);
    sort_bitonic(items);
  }
}

// Both are sorted. `next` becomes the least of those that were ever dropped.
template <class Item, int N>
__device__ void keep_least(Item (&items)[N], const Item (&others)[N], Item& next) {
#pragma unroll
  for (int i = 0; i < N; ++i) {
    Item dropped = others[N - 1 - i];
    put_in_order(items[i], dropped);
    next = dropped < next ? dropped : next;
  }
  sort_bitonic(items);
}

// A team's row in shared memory. Its length is from Shortest to Team * Share, in whole vectors.
template <class Order, int Team, int Share, int Vector, int Shortest>
struct ShortRow {
  using Bits = typename Order::Bits;
  using Item = Ranked<sizeof(Bits)>;
  struct alignas(Vector * sizeof(Bits)) Lanes {
    Bits lane[Vector];
  };
  Bits* bits;
  bool exists;
  int length;

  __device__ static Item item_of(Bits x, unsigned position) { return Item::of(Order::key_of(x), position); }

  // Makes N items of a thread's elements, from its `first` on.
  template <class AnyItem, int N, class Make>
  __device__ void fetch(AnyItem (&items)[N], int first, Make make) const {
    Lanes lanes;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const int step = (first + i) / Vector, v = (first + i) % Vector, vector = step * Team + threadIdx.x % Team;
      const bool is_inside = (step + 1) * Team * Vector <= Shortest || vector * Vector < length;
      if (i == 0 || v == 0) lanes = is_inside && exists ? reinterpret_cast<const Lanes*>(bits)[vector] : Lanes();
      items[i] = is_inside ? make(lanes.lane[v], vector * Vector + v) : AnyItem::last();
    }
  }

  // Each thread of the team gets the least N items, and is given the one after them.
  template <class AnyItem, int N, class Make>
  __device__ AnyItem least(AnyItem (&items)[N], Make make) const {
    AnyItem more[N], next = AnyItem::last();
    fetch(items, 0, make);
    sort_registers(items);
#pragma unroll
    for (int first = N; first < Share; first += N) {
      fetch(more, first, make);
      sort_registers(more);
      keep_least(items, more, next);
    }
#pragma unroll
    for (int partner = Team / 2; partner > 0; partner /= 2) {
#pragma unroll
      for (int i = 0; i < N; ++i) more[i] = from_partner(items[i], partner);
      const AnyItem other = from_partner(next, partner);
      next = other < next ? other : next;
      keep_least(items, more, next);
    }
    return next;
  }

  // An f32 gives the last bits of its key to its position, so that ordering two takes 2 instructions instead of 6.
  // That fails only if the rest cannot tell the last item from the next. The warp then starts again.
  template <int N>
  __device__ void select(Item (&items)[N]) const {
    if constexpr (Order::kIsReal && sizeof(Bits) == 4 && Share >= 4 * N) {
      constexpr unsigned kLost = Team * Share - 1;
      unsigned all_bits = 0;
      Ranked<2> rough[N];
      const Ranked<2> next = least(rough, [&](Bits x, unsigned position) {
        all_bits |= x;
        return Ranked<2>{(Order::key_of(x) & ~kLost) | position};
      });
      if (__ballot_sync(~0u, (rough[N - 1].word ^ next.word) <= kLost) == 0 ||
          __ballot_sync(~0u, all_bits & kLost) == 0) {
#pragma unroll
        for (int i = 0; i < N; ++i) {
          const unsigned position = rough[i].word & kLost;
          items[i] = exists && i < length ? item_of(bits[position], position) : Item::last();
        }
        return sort_registers(items);
      }
    }
    least(items, item_of);
  }
};

// Sorts a team's row in place, if `rows_left` is positive. Unless Kept is 0, only so many are sorted.
template <class Order, int Team, int Share, int Vector, int Shortest, int Kept>
__device__ void sort_short_row(void* values, int* positions, long long rows_left, int length) {
  using Row = ShortRow<Order, Team, Share, Vector, Shortest>;
  using Bits = typename Row::Bits;
  constexpr int N = Kept > 0 ? Kept : Share;
  const Row row{static_cast<Bits*>(values), rows_left > 0, length};
  typename Row::Item items[N];
  __syncthreads();
  if constexpr (Kept > 0) {
    row.select(items);
  } else {
    row.fetch(items, 0, Row::item_of);
    sort_in_team<Team>(items, reinterpret_cast<typename Row::Item*>(positions));
  }

  const int first = threadIdx.x % Team * N;
  const bool writes = row.exists && (Kept == 0 || first == 0);
  Bits sorted[N];
#pragma unroll
  for (int i = 0; i < N; ++i) sorted[i] = writes && first + i < length ? row.bits[items[i].position()] : 0;
  __syncthreads();
  if (writes) {
#pragma unroll
    for (int i = 0; i < N; ++i) row.bits[first + i] = sorted[i];
#pragma unroll
    for (int i = 0; i < N; ++i) positions[first + i] = items[i].position();
  }
  __syncthreads();
}

// The first `kept` of a row that passes through a block tile by tile. An element is a candidate if it comes before the
// last of those at the latest sort, which few do. Their order of arrival is lost in the next sort.
template <class Order, int Threads>
struct Selection {
  using Bits = typename Order::Bits;
  // Its position is doubled, and the lowest bit remembers the sign of a zero.
  using Item = Ranked<sizeof(typename Order::Key)>;
  Item candidates[Threads], scratch[2 * Threads];
  // The slot after the kept ones stays empty, since a load of the last of them may be widened into it.
  int count;

  // Each thread brings N items. The first `kept` of all become the candidates.
  template <int N>
  __device__ void sort(Item (&items)[N], int kept) {
    sort_in_team<Threads>(items, scratch);
    const int first = threadIdx.x * N;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (first < Threads) candidates[first + i] = first + i < kept ? items[i] : Item::last();
    }
    if (first == 0) count = kept + 1;
    __syncthreads();
  }

  // `item_at(i)` gives a thread's item i, and `sift(key)` a bit for each whose key may not be above that one.
  template <class Sift, class ItemAt>
  __device__ void offer(Sift sift, ItemAt item_at, int kept) {
    for (unsigned waiting = ~0u;;) {
      const Item bar = candidates[kept - 1];
      Item best = bar;
      unsigned best_bit = 0;
      for (unsigned left = waiting &= sift(bar.key()); left != 0; left &= left - 1) {
        const Item item = item_at(__ffs(left) - 1);
        if (!(item < bar)) waiting -= left & -left;
        if (item < best) best = item, best_bit = left & -left;
      }
      if (waiting != 0) {
        int slot = atomicAdd(&count, __popc(waiting));
        for (const bool fits = slot + __popc(waiting) <= Threads; fits && waiting != 0; waiting &= waiting - 1)
          candidates[slot++] = item_at(__ffs(waiting) - 1);
      }
      if (!__syncthreads_or(waiting != 0)) return;
      // There is no room. Each thread's best moves the bar nearly to where all would, also in a row that is in order.
      Item pair[2] = {candidates[threadIdx.x], waiting != 0 ? best : Item::last()};
      waiting &= ~best_bit;
      sort(pair, kept);
    }
  }

  __device__ void settle(int kept) {
    Item own[1] = {candidates[threadIdx.x]};
    sort(own, kept);
  }
};

template <class Order, int Threads>
__device__ void start_selection(void* state, int kept) {
  auto& selection = *static_cast<Selection<Order, Threads>*>(state);
  __syncthreads();
  selection.candidates[threadIdx.x] = Selection<Order, Threads>::Item::last();
  if (threadIdx.x == 0) selection.count = kept + 1;
}

// The tile has Threads * Share slots, and holds the row from `start` on.
template <class Order, int Threads, int Share, int Vector>
__device__ void select_from_tile(void* state, const void* tile, int kept, unsigned start, unsigned length) {
  using Bits = typename Order::Bits;
  using Item = typename Selection<Order, Threads>::Item;
  struct alignas(Vector * sizeof(Bits)) Lanes {
    Bits lane[Vector];
  };
  const auto slot_of = [](unsigned i) { return (i / Vector * Threads + threadIdx.x) * Vector + i % Vector; };
  const auto sift = [&](typename Order::Key key) {
    unsigned bits = 0;
#pragma unroll
    for (int i = 0; i < Share; i += Vector) {
      if (start + slot_of(i) >= length) break;
      const Lanes lanes = static_cast<const Lanes*>(tile)[slot_of(i) / Vector];
#pragma unroll
      for (int v = 0; v < Vector; ++v) {
        if (Order::may_precede(lanes.lane[v], key)) bits |= 1u << (i + v);
      }
    }
    return bits;
  };
  const auto item_at = [&](int i) {
    const Bits x = static_cast<const Bits*>(tile)[slot_of(i)];
    return Item::of(Order::key_of(x), 2 * (start + slot_of(i)) + Order::is_minus_zero(x));
  };
  __syncthreads();
  static_cast<Selection<Order, Threads>*>(state)->offer(sift, item_at, kept);
}

// Of the blocks that share a row, the first takes over what the others selected.
template <class Order, int Threads>
__device__ void join_selections(void* state, void* published, int kept, int* counter, int part, int parts) {
  using Item = typename Selection<Order, Threads>::Item;
  constexpr int kShare = 8;
  auto& selection = *static_cast<Selection<Order, Threads>*>(state);
  Item* const all = static_cast<Item*>(published);
  selection.settle(kept);
  if (threadIdx.x < kept) all[part * kept + threadIdx.x] = selection.candidates[threadIdx.x];
  grid_sync(counter, part, parts);
  for (int start = kept; part == 0 && start < parts * kept; start += kShare * Threads) {
    const Item* const own = all + start + threadIdx.x;
    const auto sift = [&](typename Order::Key key) {
      unsigned bits = 0;
#pragma unroll
      for (int i = 0; i < kShare; ++i) {
        if (own + i * Threads < all + parts * kept && own[i * Threads].key() <= key) bits |= 1u << i;
      }
      return bits;
    };
    selection.offer(
        sift, [&](int i) { return own[i * Threads]; }, kept);
  }
}

template <class Order, int Threads>
__device__ void finish_selection(void* state, void* values, int* positions, int kept, int part) {
  using Bits = typename Order::Bits;
  auto& selection = *static_cast<Selection<Order, Threads>*>(state);
  if (part != 0) return;
  selection.settle(kept);
  if (threadIdx.x < kept) {
    const auto item = selection.candidates[threadIdx.x];
    static_cast<Bits*>(values)[threadIdx.x] = item.position() & 1 ? Bits(~0ull) / 2 + 1 : Order::decoded(item.key());
    positions[threadIdx.x] = item.position() / 2;
  }
  __syncthreads();
}
