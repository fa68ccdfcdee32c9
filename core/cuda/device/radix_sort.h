// Sorts a long row in global memory, a byte of the keys at a time from the lowest. Each block has a contiguous share
// of the row. In a pass it counts its digits, learns the others' counts, and then moves its keys tile by tile.
#pragma once

#include "core/cuda/device/sorts.h"

constexpr int kRadix = 256;

// So many blocks add their counts together, so that none has to read the counts of all.
constexpr int kRadixGroup = 16;

template <class Order, int Threads, int Share, bool HasPositions>
struct RadixBlock {
  using Bits = typename Order::Bits;
  using Key = typename Order::Key;
  static constexpr int kTile = Threads * Share, kWarps = Threads / 32;
  unsigned counts[kWarps][kRadix], offsets[kRadix], sums[kRadix / 32];
  Bits keys[kTile];
  unsigned positions[HasPositions ? kTile : 2];

  __device__ static unsigned digit_of(Key key, int byte) {
    const unsigned long long tied = Order::tied(key);
    return sizeof key == 8 ? __byte_perm(tied, tied >> 32, byte) % kRadix : __byte_perm(tied, 0, 0x4440 + byte);
  }
  // Of a thread's first key. The others follow at 32 apart, so a warp has a run of consecutive keys.
  __device__ static unsigned first_in_tile() { return threadIdx.x / 32 * 32 * Share + threadIdx.x % 32; }
  // The elements from the start of the warp's run on.
  __device__ static int left_for_warp(int left) { return left + threadIdx.x % 32; }

  // The first pass reads values, and notes the bits in which their keys differ from `first`. Only the row's last run
  // can be partial. It is filled with keys that stay last, so they may be counted and ranked as any others.
  template <bool IsWhole>
  __device__ static void fetch_run(Key (&own)[Share], const Bits* from, int left, int byte, Key first, Key& differing) {
#pragma unroll
    for (int i = 0; i < Share; ++i) own[i] = IsWhole || 32 * i < left ? from[32 * i] : Order::kLast;
    if (byte != 0) return;
#pragma unroll
    for (int i = 0; i < Share; ++i) {
      if (IsWhole || 32 * i < left) differing |= Order::tied(own[i] = Order::encoded(own[i])) ^ first;
    }
  }
  __device__ static void fetch(Key (&own)[Share], const Bits* from, int left, int byte, Key first, Key& differing) {
    if (left_for_warp(left) >= 32 * Share) return fetch_run<true>(own, from, left, byte, first, differing);
    fetch_run<false>(own, from, left, byte, first, differing);
  }

  // Among the first kRadix threads, each of which stands for a digit.
  __device__ unsigned sum_before(unsigned count) {
    unsigned sum = count;
    if (threadIdx.x < kRadix) {
#pragma unroll
      for (int gap = 1; gap < 32; gap *= 2) {
        const unsigned earlier = __shfl_up_sync(~0u, sum, gap);
        if (threadIdx.x % 32 >= gap) sum += earlier;
      }
      if (threadIdx.x % 32 == 31) sums[threadIdx.x / 32] = sum;
    }
    __syncthreads();
    if (threadIdx.x >= kRadix) return 0;
#pragma unroll
    for (int warp = 0; warp < kRadix / 32 - 1; ++warp) sum += warp < threadIdx.x / 32 ? sums[warp] : 0;
    return sum - count;
  }

  // Gives the count of the thread's digit.
  __device__ unsigned count(const Bits* from, unsigned begin, unsigned end, int byte, Key& differing) {
    const Key first = byte == 0 && begin < end ? Order::key_of(*from) : 0;
    if (threadIdx.x < kRadix) offsets[threadIdx.x] = 0;
    __syncthreads();
    for (unsigned at = begin + first_in_tile(); left_for_warp(end - at) > 0; at += kTile) {
      Key own[Share];
      fetch(own, from + at, end - at, byte, first, differing);
#pragma unroll
      for (const Key key : own) atomicAdd(&offsets[digit_of(key, byte)], 1u);
    }
    __syncthreads();
    return threadIdx.x < kRadix ? offsets[threadIdx.x] : 0;
  }

  // How many keys of the warp have this digit and come earlier: in earlier calls, or in earlier lanes.
  __device__ unsigned rank_in_warp(unsigned digit) {
    unsigned peers = ~0u;
#pragma unroll
    for (int bit = 1; bit < kRadix; bit *= 2) {
      // In C++, the bit would be extracted twice.
      unsigned alike;
      asm volatile(
          "{ .reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, -1; @!p not.b32 %0, "
          "%0; }"
          : "=r"(alike)
          : "r"(digit), "r"(bit));
      peers &= alike;
    }
    unsigned& count = counts[threadIdx.x / 32][digit];
    const unsigned rank = count + __popc(peers & ~(~0u << threadIdx.x % 32));
    __syncwarp();
    if (peers >> threadIdx.x % 32 == 1) count = rank + 1;
    __syncwarp();
    return rank;
  }

  // Sorts a tile by one digit into shared memory. A key in slot s then belongs at offsets[digit] + s. `next` is where
  // the next key with the thread's digit belongs.
  __device__ void gather(const Bits* from, const unsigned* from_positions, unsigned tile, unsigned end, int byte,
                         unsigned& next) {
    const unsigned at = tile + first_in_tile();
    const int left = end - at;
    const bool has_keys = left_for_warp(left) > 0;
    Key own[Share], unused = 0;
    unsigned slots[Share];
    if (has_keys) fetch(own, from + at, left, byte, 0, unused);
#pragma unroll
    for (int digit = 0; digit < kRadix; digit += 32) counts[threadIdx.x / 32][digit + threadIdx.x % 32] = 0;
    __syncwarp();
    if (has_keys) {
#pragma unroll
      for (int i = 0; i < Share; ++i) slots[i] = rank_in_warp(digit_of(own[i], byte));
    }
    __syncthreads();
    unsigned total = 0;
    if (threadIdx.x < kRadix) {
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) total += counts[warp][threadIdx.x];
    }
    unsigned slot = sum_before(total);
    if (threadIdx.x < kRadix) {
      offsets[threadIdx.x] = next - slot;
      next += total;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) {
        const unsigned count = counts[warp][threadIdx.x];
        counts[warp][threadIdx.x] = slot;
        slot += count;
      }
    }
    __syncthreads();
    if (has_keys) {
#pragma unroll
      for (int i = 0; i < Share; ++i) keys[slots[i] += counts[threadIdx.x / 32][digit_of(own[i], byte)]] = own[i];
      if constexpr (HasPositions) {
        unsigned places[Share];
#pragma unroll
        for (int i = 0; i < Share; ++i)
          places[i] = byte != 0 && 32 * i < left ? from_positions[at + 32 * i] : at + 32 * i;
#pragma unroll
        for (int i = 0; i < Share; ++i) positions[slots[i]] = places[i];
      }
    }
    __syncthreads();
  }

  // Calls write(where, key, position) for each of the tile's `count` keys.
  template <class Write>
  __device__ void scatter(int count, int byte, Write write) const {
    const auto move = [&](int slot) {
      write(offsets[digit_of(keys[slot], byte)] + slot, keys[slot], HasPositions ? positions[slot] : 0);
    };
    const int first = first_in_tile();
    if (left_for_warp(count - first) >= 32 * Share) {
#pragma unroll
      for (int i = 0; i < Share; ++i) move(first + 32 * i);
    } else {
#pragma unroll 1
      for (int slot = first; slot < count; slot += 32) move(slot);
    }
  }
};

// What the blocks of a row tell each other. The table has the counts of each block, then for each byte of the keys
// those of each group, and last the bytes in which keys differ.
struct RadixTeam {
  unsigned* table;
  int* counter;
  int part, parts;

  __device__ int groups() const { return (parts + kRadixGroup - 1) / kRadixGroup; }
  __device__ unsigned* counts_of_groups(int byte) const { return table + (parts + byte * groups()) * kRadix; }
  __device__ void sync() const { counter != nullptr ? grid_sync(counter, part, parts) : __syncthreads(); }

  // Turns the block's count of the thread's digit into that of the row, and gives that of the earlier blocks.
  __device__ unsigned share(unsigned& count, int byte) const {
    const int digit = threadIdx.x, group = part / kRadixGroup;
    if (digit < kRadix) {
      table[part * kRadix + digit] = count;
      atomicAdd(counts_of_groups(byte) + group * kRadix + digit, count);
    }
    sync();
    if (digit >= kRadix) return 0;
    unsigned before = count = 0;
#pragma unroll
    for (int other = 0; other < kRadixGroup - 1; ++other)
      before += other < part % kRadixGroup ? table[(group * kRadixGroup + other) * kRadix + digit] : 0;
#pragma unroll 8
    for (int other = 0; other < groups(); ++other) {
      const unsigned some = counts_of_groups(byte)[other * kRadix + digit];
      count += some;
      before += other < group ? some : 0;
    }
    return before;
  }
};

// `values` may be null, and with PositionBytes of 0 so may `positions`. Passes write the even and the odd rows in turn.
// Bytes in which all keys agree take no pass, so small integers are sorted quickly in any type.
template <class Order, int Threads, int Share, int PositionBytes, int SharedBytes>
__device__ void radix_sort(void* shared, const void* row, void* values, void* positions, void* even_keys,
                           void* odd_keys, void* even_positions, void* odd_positions, unsigned length,
                           void* table = nullptr, int* counter = nullptr, int part = 0, int parts = 1) {
  using Bits = typename Order::Bits;
  using Key = typename Order::Key;
  using Block = RadixBlock<Order, Threads, Share, PositionBytes != 0>;
  static_assert(sizeof(Block) <= SharedBytes);
  Block& block = *static_cast<Block*>(shared);
  const RadixTeam team{static_cast<unsigned*>(table), counter, part, parts};
  const unsigned share = ((length + parts - 1) / parts + 32 * Share - 1) / (32 * Share) * (32 * Share);
  const unsigned begin = min(part * share, length), end = min(begin + share, length);
  unsigned* const differing_bytes = team.counts_of_groups(sizeof(Bits));
  if (table != nullptr) {
    for (unsigned* sum = team.counts_of_groups(0) + part * Threads + threadIdx.x; sum <= differing_bytes;
         sum += parts * Threads)
      *sum = 0;
  }
  team.sync();

  const Bits* from = static_cast<const Bits*>(row);
  const unsigned* from_positions = nullptr;
  for (unsigned bytes_left = 1, pass = 0; bytes_left != 0; ++pass) {
    const int byte = __ffs(bytes_left) - 1;
    Key differing = 0;
    unsigned count = block.count(from, begin, end, byte, differing), next = 0;
    if (byte == 0) {
#pragma unroll
      for (int other = 1; other < sizeof(Bits); ++other)
        bytes_left |= __syncthreads_or((differing >> 8 * other) % kRadix != 0) ? 1 << other : 0;
      if (table != nullptr && threadIdx.x == 0) atomicOr(differing_bytes, bytes_left);
    }
    if (table != nullptr) next = team.share(count, byte);
    if (table != nullptr && byte == 0) bytes_left = *differing_bytes;
    next += block.sum_before(count);
    bytes_left &= bytes_left - 1;

    Bits* const to = static_cast<Bits*>(pass % 2 == 0 ? even_keys : odd_keys);
    unsigned* const to_positions = static_cast<unsigned*>(pass % 2 == 0 ? even_positions : odd_positions);
    for (unsigned tile = begin; tile < end; tile += Block::kTile) {
      block.gather(from, from_positions, tile, end, byte, next);
      if (bytes_left != 0) {
        block.scatter(end - tile, byte, [&](unsigned at, Bits key, unsigned position) {
          to[at] = key;
          if constexpr (PositionBytes != 0) to_positions[at] = position;
        });
      } else {
        block.scatter(end - tile, byte, [&](unsigned at, Bits key, unsigned position) {
          if (values != nullptr) static_cast<Bits*>(values)[at] = Order::decoded(key);
          if constexpr (PositionBytes == 4) static_cast<int*>(positions)[at] = position;
          if constexpr (PositionBytes == 8) static_cast<long long*>(positions)[at] = position;
        });
      }
    }
    from = to, from_positions = to_positions;
    team.sync();
  }
}

// Tells the emulator that blocks work on each other's values, so that no sample of them can stand for all.
#define MARK_WHOLE() asm volatile("// kerf.whole;")
