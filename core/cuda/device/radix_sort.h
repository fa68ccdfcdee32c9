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

  __device__ static unsigned digit_of(Key key, int shift) { return unsigned(Order::tied(key) >> shift) % kRadix; }
  // Of a thread's first key. The others follow at 32 apart, so the keys of a warp are consecutive.
  __device__ static unsigned first_in_tile() { return threadIdx.x / 32 * 32 * Share + threadIdx.x % 32; }

  // The first pass reads values. Beyond the end are keys that stay last.
  __device__ static void fetch(Key (&own)[Share], const Bits* from, int left, int shift) {
#pragma unroll
    for (int i = 0; i < Share; ++i) own[i] = 32 * i < left ? from[32 * i] : Order::kLast;
    if (shift != 0) return;
#pragma unroll
    for (Key& key : own) key = Order::encoded(key);
#pragma unroll
    for (int i = 0; i < Share; ++i) own[i] = 32 * i < left ? own[i] : Order::kLast;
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

  // Gives the count of the thread's digit. The first pass also notes the bits in which keys differ from the first.
  __device__ unsigned count(const Bits* from, unsigned begin, unsigned end, int shift, Key& differing) {
    if (threadIdx.x < kRadix) offsets[threadIdx.x] = 0;
    __syncthreads();
    for (unsigned at = begin + first_in_tile(); at < end; at += kTile) {
      Key own[Share];
      fetch(own, from + at, end - at, shift);
#pragma unroll
      for (int i = 0; i < Share; ++i) {
        if (32 * i < int(end - at)) atomicAdd(&offsets[digit_of(own[i], shift)], 1u);
      }
      if (shift != 0) continue;
      const Key first = Order::key_of(*from);
#pragma unroll
      for (int i = 0; i < Share; ++i) differing |= 32 * i < int(end - at) ? Order::tied(own[i]) ^ first : 0;
    }
    __syncthreads();
    return threadIdx.x < kRadix ? offsets[threadIdx.x] : 0;
  }

  // How many keys of the warp have this digit and come earlier: in earlier calls, or in earlier lanes.
  __device__ unsigned rank_in_warp(unsigned digit) {
    unsigned peers = ~0u;
#pragma unroll
    for (int bit = 1; bit < kRadix; bit *= 2) {
      const unsigned votes = __ballot_sync(~0u, (digit & bit) != 0);
      peers &= (digit & bit) != 0 ? votes : ~votes;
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
  __device__ void gather(const Bits* from, const unsigned* from_positions, unsigned tile, unsigned end, int shift,
                         unsigned& next) {
    const unsigned at = tile + first_in_tile();
    const int left = end - at;
    const bool has_keys = left + int(threadIdx.x % 32) > 0;
    Key own[Share];
    unsigned slots[Share];
    fetch(own, from + at, left, shift);
#pragma unroll
    for (int digit = 0; digit < kRadix; digit += 32) counts[threadIdx.x / 32][digit + threadIdx.x % 32] = 0;
    __syncwarp();
    if (has_keys) {
#pragma unroll
      for (int i = 0; i < Share; ++i) slots[i] = rank_in_warp(digit_of(own[i], shift));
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
      for (int i = 0; i < Share; ++i) keys[slots[i] += counts[threadIdx.x / 32][digit_of(own[i], shift)]] = own[i];
      if constexpr (HasPositions) {
        unsigned places[Share];
#pragma unroll
        for (int i = 0; i < Share; ++i)
          places[i] = shift != 0 && 32 * i < left ? from_positions[at + 32 * i] : at + 32 * i;
#pragma unroll
        for (int i = 0; i < Share; ++i) positions[slots[i]] = places[i];
      }
    }
    __syncthreads();
  }

  // Calls write(where, key, position) for each key of the tile.
  template <class Write>
  __device__ void scatter(int count, int shift, Write write) const {
#pragma unroll
    for (int i = 0; i < Share; ++i) {
      const int slot = i * Threads + threadIdx.x;
      if (slot < count)
        write(offsets[digit_of(keys[slot], shift)] + slot, keys[slot], HasPositions ? positions[slot] : 0);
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
    const int byte = __ffs(bytes_left) - 1, shift = 8 * byte;
    Key differing = 0;
    unsigned count = block.count(from, begin, end, shift, differing), next = 0;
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
      block.gather(from, from_positions, tile, end, shift, next);
      if (bytes_left != 0) {
        block.scatter(end - tile, shift, [&](unsigned at, Bits key, unsigned position) {
          to[at] = key;
          if constexpr (PositionBytes != 0) to_positions[at] = position;
        });
      } else {
        block.scatter(end - tile, shift, [&](unsigned at, Bits key, unsigned position) {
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
