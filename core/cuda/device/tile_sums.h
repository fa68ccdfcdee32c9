// What becomes of a thread's sums of a tile: in a softmax, between the blocks that share them, and on their way out.
#pragma once

#include "core/cuda/device/accumulators.h"
#include "core/cuda/device/exchanges.h"
#include "core/cuda/device/memory.h"

// Transposes 4 x 4 pairs within each quad, so that a thread has 8 neighbours.
template <class T, class Wide, class Pairs>
__device__ void transpose_quads(Wide& wide, const Pairs& pairs) {
  T sums[sizeof pairs / sizeof(T)];
  memcpy(sums, &pairs, sizeof pairs);
#pragma unroll
  for (int distance = 1; distance <= 2; ++distance) {
    const bool is_high = threadIdx.x & distance;
#pragma unroll
    for (int i = 0; i < sizeof pairs / sizeof(T); ++i) {
      if (i & 2 * distance) continue;
      T &low = sums[i], &high = sums[i + 2 * distance];
      const T got = __shfl_xor_sync(~0u, is_high ? low : high, distance);
      low = is_high ? got : low;
      high = is_high ? high : got;
    }
  }
  memcpy(&wide, sums, sizeof pairs);
}

// Whether a score is more than `slack` above what its row subtracts.
template <class T>
__device__ bool outgrows_shift(const Max<T>& so_far, const Max<T>& shift, int slack) {
  return so_far.value - shift.value > slack;
}
template <class T, int N>
__device__ bool outgrows_shift(const Max<T> (&so_far)[N], const Max<T> (&shift)[N], int slack) {
  bool outgrows = false;
#pragma unroll
  for (int i = 0; i < N; ++i) outgrows |= outgrows_shift(so_far[i], shift[i], slack);
  return outgrows;
}

template <class Maxima>
__device__ int must_shift(const Maxima& so_far, const Maxima& shift, int slack) {
  return __ballot_sync(~0u, outgrows_shift(so_far, shift, slack)) != 0;
}

// Raises the shift to the row's maximum so far, and returns the factor for all that the old one has weighed.
template <class T>
__device__ T raise_shift(Max<T> so_far, Max<T>& shift) {
  const T old = shift.value;
  warp_merge<4, 1>(so_far);
  shift.merge(so_far);
  return quick_exp(old - shift.value);
}

template <class Sums, class T>
__device__ void scale_sums(Sums& sums, T factor) {
  sums.value *= factor;
}
template <class Sums, int N, class T>
__device__ void scale_sums(Sums (&sums)[N], T factor) {
#pragma unroll
  for (Sums& entry : sums) scale_sums(entry, factor);
}

// The widest pieces of a thread's accumulators. Those of neighbouring threads lie side by side.
template <class Sums>
using PartialChunk = typename Chunk<sizeof(Sums) % 16 == 0 ? 16 : 4>::Type;

template <int Threads, class Accumulator, class Sums>
__device__ void publish_sums(Accumulator* to, const Sums& own) {
  PartialChunk<Sums> chunks[sizeof own / sizeof(PartialChunk<Sums>)];
  memcpy(chunks, &own, sizeof own);
#pragma unroll
  for (int i = 0; i < sizeof own / sizeof *chunks; ++i)
    (reinterpret_cast<PartialChunk<Sums>*>(to) + threadIdx.x)[i * Threads] = chunks[i];
}

template <int Threads, class Accumulator, class Sums>
__device__ void merge_sums(const Accumulator* from, Sums& own) {
  PartialChunk<Sums> chunks[sizeof own / sizeof(PartialChunk<Sums>)];
#pragma unroll
  for (int i = 0; i < sizeof own / sizeof *chunks; ++i)
    chunks[i] = from_other_block(reinterpret_cast<const PartialChunk<Sums>*>(from) + threadIdx.x + i * Threads);
  Accumulator theirs[sizeof own / sizeof *from];
  memcpy(theirs, chunks, sizeof own);
#pragma unroll
  for (int i = 0; i < sizeof own / sizeof *from; ++i) reinterpret_cast<Accumulator*>(&own)[i].merge(theirs[i]);
}
