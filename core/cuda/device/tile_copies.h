// Copies of a dot's operands into shared memory, which run while the block multiplies earlier ones.
#pragma once

#include "core/cuda/device/memory.h"

// In two parts, of which only the first changes from turn to turn. The compiler keeps the second in a register.
template <class T>
__device__ unsigned shared_address(const T* slot, unsigned offset) {
  return unsigned(__cvta_generic_to_shared(slot)) + offset * unsigned(sizeof(T));
}

// Reads nothing and writes zeros, unless the vector is inside its tensor.
template <int N, class T>
__device__ void copy_or_zero(T* to, unsigned offset, const T* from, bool is_inside = true) {
  const unsigned slot = shared_address(to, offset), bytes = is_inside ? N * sizeof(T) : 0;
  if constexpr (N * sizeof(T) == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(slot), "l"(from), "r"(bytes) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(slot), "l"(from), "n"(N * sizeof(T)), "r"(bytes)
                 : "memory");
}

template <int N, class T>
__device__ void store_zeros(T* to) {
  *reinterpret_cast<typename Chunk<N * sizeof(T)>::Type*>(to) = {};
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Latest>
__device__ void await_copies_but() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Latest) : "memory");
}

// Whole warpgroups and tensor copies reach shared memory on a path of their own.
__device__ inline void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

template <int N>
__device__ void start_arrivals(long long* barriers) {
#pragma unroll
  for (int i = 0; i < N; ++i)
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(unsigned(__cvta_generic_to_shared(barriers + i)))
                 : "memory");
  fence_async_proxy();
}

__device__ inline void expect_bytes(long long* barrier, unsigned bytes) {
  const unsigned at = __cvta_generic_to_shared(barrier);
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(at), "r"(bytes) : "memory");
}

__device__ inline void await_arrival(long long* barrier, unsigned parity) {
  const unsigned at = __cvta_generic_to_shared(barrier);
  for (unsigned is_done = 0; is_done == 0;) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(is_done)
                 : "r"(at), "r"(parity)
                 : "memory");
  }
}

// The tile that starts at these coordinates, with zeros outside the tensor.
template <int Rank>
__device__ void copy_tile(void* to, const TensorMap& map, long long* barrier, int a, int b, int c = 0, int d = 0,
                          int e = 0) {
  const unsigned slot = __cvta_generic_to_shared(to), at = __cvta_generic_to_shared(barrier);
#define COPY_TILE(rank, coordinates)                                                            \
  if constexpr (Rank == (rank))                                                                 \
  asm volatile("cp.async.bulk.tensor." #rank                                                    \
               "d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {" coordinates \
               "}], [%2];" ::"r"(slot),                                                         \
               "l"(&map), "r"(at), "r"(a), "r"(b), "r"(c), "r"(d), "r"(e)                       \
               : "memory")
  COPY_TILE(2, "%3, %4");
  COPY_TILE(3, "%3, %4, %5");
  COPY_TILE(4, "%3, %4, %5, %6");
  COPY_TILE(5, "%3, %4, %5, %6, %7");
}

// The number in row-major order of the tile that a block takes, if blocks go down `Band` rows before the next column.
template <int Band>
__device__ int in_bands(unsigned block, unsigned rows, unsigned columns) {
  const unsigned top = block / columns % rows / Band * Band, height = min(rows - top, unsigned(Band));
  const unsigned step = block % (rows * columns) - top * columns;
  return block - step + step % height * columns + step / height;
}
