// What threads and blocks pass to each other, and how they wait for it.
#pragma once

template <int Lanes, int Stride, class Accumulator>
__device__ void warp_merge(Accumulator& own) {
#pragma unroll
  for (int distance = Lanes / 2 * Stride; distance >= Stride; distance /= 2) {
    unsigned words[sizeof own / 4];
    memcpy(words, &own, sizeof own);
#pragma unroll
    for (unsigned& word : words) word = __shfl_xor_sync(~0u, word, distance);
    Accumulator other;
    memcpy(&other, words, sizeof own);
    own.merge(other);
  }
}

template <class T, class Shuffle>
__device__ T shuffled_by(T own, Shuffle shuffle) {
  unsigned words[sizeof own / 4];
  memcpy(words, &own, sizeof own);
#pragma unroll
  for (unsigned& word : words) word = shuffle(word);
  memcpy(&own, words, sizeof own);
  return own;
}

template <class T>
__device__ T from_lane(T value, int lane) {
  return __shfl_sync(~0u, value, lane);
}

// Reads past this multiprocessor's L1, which may hold a stale line.
template <class Accumulator>
__device__ Accumulator from_other_block(const Accumulator* from) {
  constexpr int kWords = sizeof *from / 4;
  unsigned words[kWords];
  if constexpr (kWords == 4) {
    asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(from)
                 : "memory");
  } else {
#pragma unroll
    for (int i = 0; i < kWords; ++i)
      asm volatile("ld.global.cg.u32 %0, [%1];"
                   : "=r"(words[i])
                   : "l"(reinterpret_cast<const unsigned*>(from) + i)
                   : "memory");
  }
  Accumulator other;
  memcpy(&other, words, sizeof other);
  return other;
}

// The counter wraps to 0 with the last ticket, ready for the next launch.
__device__ inline bool is_last_block(int* counter, unsigned blocks) {
  unsigned ticket = blocks;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    asm volatile("// kerf.ticket\n\tatom.global.inc.u32 %0, [%1], %2;"
                 : "=r"(ticket)
                 : "l"(counter), "r"(blocks - 1)
                 : "memory");
    __threadfence();
  }
  return __syncthreads_or(ticket == blocks - 1);
}

// The arrivals add up to 2^31, so the top bit flips with the last one and the counter needs no reset.
__device__ inline void grid_sync(int* counter, unsigned rank, unsigned blocks) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    const unsigned before = atomicAdd(reinterpret_cast<unsigned*>(counter), rank == 0 ? 0x80000000 - (blocks - 1) : 1);
    for (unsigned now = before; (now ^ before) >> 31 == 0;) {
      asm volatile("// kerf.wait\n\tld.acquire.gpu.global.u32 %0, [%1];" : "=r"(now) : "l"(counter) : "memory");
    }
  }
  __syncthreads();
}

__device__ inline void announce_start() { asm volatile("barrier.cluster.arrive.relaxed;"); }

__device__ inline void await_starts() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

__device__ inline void cluster_sync() { asm volatile("barrier.cluster.arrive;\n\tbarrier.cluster.wait;" ::: "memory"); }

// Writes the same slot of another block of the cluster.
template <class Accumulator>
__device__ void to_block(unsigned rank, Accumulator& slot, Accumulator value) {
  unsigned address = __cvta_generic_to_shared(&slot), words[sizeof value / 4];
  memcpy(words, &value, sizeof value);
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
#pragma unroll
  for (int i = 0; i < sizeof value / 4; ++i)
    asm volatile("st.shared::cluster.u32 [%0], %1;" ::"r"(address + 4 * i), "r"(words[i]) : "memory");
}
