// Running results across the lanes of a warp, from tile to tile, and across blocks. Every order is fixed.
#pragma once

#include "core/cuda/device/accumulators.h"
#include "core/cuda/device/exchanges.h"

// Unlike a reduction's state, it merges only with that of what follows it.
template <class T>
struct SegmentedSum {
  T value = -T(0), has_start = 0;
  __device__ void add(T x, bool starts) { value = starts ? x : value + x, has_start = starts ? 1 : has_start; }
  __device__ void merge(SegmentedSum later) { add(later.value, later.has_start != 0); }
  __device__ T result() const { return value; }
};

// The two may differ in precision.
template <template <class> class Accumulator, class To, class From>
__device__ void merge_into(Accumulator<To>& to, Accumulator<From> later) {
  to.add(To(later.value));
}
template <class To, class From>
__device__ void merge_into(SegmentedSum<To>& to, SegmentedSum<From> later) {
  to.add(To(later.value), later.has_start != 0);
}

template <class Accumulator>
__device__ void put_behind(Accumulator earlier, Accumulator& own) {
  earlier.merge(own);
  own = earlier;
}

// Afterwards `own` is `total` and the lanes before this one, and `total` has gained all the lanes.
template <int Lanes, int Stride, class Accumulator>
__device__ void warp_scan(Accumulator& own, Accumulator& total) {
  const int lane = threadIdx.x / Stride % Lanes;
  const auto earlier = [&](int by) {
    return shuffled_by(own, [=](unsigned word) { return __shfl_up_sync(~0u, word, by * Stride); });
  };
#pragma unroll
  for (int distance = 1; distance < Lanes; distance *= 2) {
    const Accumulator other = earlier(distance);
    if (lane >= distance) put_behind(other, own);
  }
  Accumulator all = own, start = total;
  if constexpr (Lanes > 1) {
    const Accumulator before = earlier(1);
    if (lane > 0) start.merge(before);
    all = shuffled_by(own, [](unsigned word) { return __shfl_sync(~0u, word, threadIdx.x | (Lanes - 1) * Stride); });
  }
  own = start;
  total.merge(all);
}

// A message is a word and a tag, stored together so that it needs no fence. Each is sent once in a launch, with the
// next tag, so a block tells the stale ones by the tag of its own.
template <int Stride, class Accumulator>
__device__ void send(unsigned long long* to, Accumulator value, unsigned tag) {
  unsigned words[sizeof value / 4];
  memcpy(words, &value, sizeof value);
#pragma unroll
  for (int i = 0; i < sizeof value / 4; ++i)
    asm volatile("// kerf.message\n\tst.relaxed.gpu.global.u64 [%0], %1;" ::"l"(to + i * Stride),
                 "l"((unsigned long long)tag << 32 | words[i])
                 : "memory");
}

template <int Stride, class Accumulator>
__device__ void receive(const unsigned long long* from, Accumulator& value, unsigned stale) {
  unsigned words[sizeof value / 4];
  for (bool waits = true; waits;) {
    waits = false;
#pragma unroll
    for (int i = 0; i < sizeof value / 4; ++i) {
      unsigned long long message;
      asm volatile("// kerf.message\n\tld.relaxed.gpu.global.u64 %0, [%1];"
                   : "=l"(message)
                   : "l"(from + i * Stride)
                   : "memory");
      words[i] = message, waits |= message >> 32 == stale;
    }
  }
  memcpy(&value, words, sizeof value);
}

// Numbers the blocks as they start, which a GPU may do in any order. So none waits for one that has yet to find room.
// The counter wraps to 0 with the last. In a profile's sample there are no turns, and a block keeps its number.
__device__ inline unsigned take_turn(int* counter, int* slot, unsigned block, unsigned blocks) {
  if (threadIdx.x == 0) {
    unsigned turn;
    asm volatile("// kerf.message\n\tatom.global.inc.u32 %0, [%1], %2;" : "=r"(turn) : "l"(counter), "r"(blocks - 1));
    *slot = turn < blocks ? turn : block;
  }
  __syncthreads();
  return *slot;
}

// Turns a tile's total into that of all earlier tiles. These form a tree with `Lanes` children to a node, and a node's
// last tile sends its total. So no chain of waits is longer than the tree is high, and unlike in a decoupled look-back,
// the order of the merges does not depend on timing.
template <int Lanes, class Accumulator>
__device__ void look_back(Accumulator& own, int* counters, int tile, int tiles) {
  constexpr int kStride = 32 / Lanes, kPitch = sizeof own / 4 * kStride;
  const int lane = threadIdx.x % 32 / kStride;
  auto* level = reinterpret_cast<unsigned long long*>(counters + (size_t(counters) / 4 & 1)) + threadIdx.x % kStride;
  const unsigned stale = *const_cast<volatile unsigned long long*>(level + size_t(tile) * kPitch) >> 32;
  __syncwarp();
  Accumulator node = own;
  own = Accumulator();
  for (bool is_last = true;; level += size_t(tiles) * kPitch, tiles /= Lanes, tile /= Lanes) {
    if (is_last && lane == 0) send<kStride>(level + size_t(tile) * kPitch, node, stale + 1);
    if (tile == 0) return;
    const int place = tile % Lanes;
    Accumulator sibling, siblings;
    if (lane < place) receive<kStride>(level + size_t(tile - place + lane) * kPitch, sibling, stale);
    warp_scan<Lanes, kStride>(sibling, siblings);
    put_behind(siblings, own);
    put_behind(siblings, node);
    is_last = is_last && place == Lanes - 1;
  }
}
