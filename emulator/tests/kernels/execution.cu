// Ordinary, correct kernels.
#include <cassert>
#include <cstdio>

#include "portable.h"

constexpr unsigned kAll = 0xffffffff;

__constant__ int weights[4] = {1, 10, 100, 1000};
__device__ int launches = 5;
__device__ int* counter = &launches;

extern "C" {

__global__ void run_portable(unsigned* out, int function) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = portable::run(function, i);
}

__global__ void coordinates(int* out) {
  const int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  const int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  const int i = block * blockDim.x * blockDim.y * blockDim.z + thread;
  out[i] = i;
}

// The classic reduction: a tree with barriers, then one warp through volatile memory.
__global__ void tree_sum(const int* in, int* out) {
  extern __shared__ int partial[];
  const int t = threadIdx.x;
  partial[t] = in[blockIdx.x * blockDim.x + t];
  __syncthreads();
  for (int step = blockDim.x / 2; step > 32; step /= 2) {
    if (t < step) partial[t] += partial[t + step];
    __syncthreads();
  }
  if (t >= 32) return;
  volatile int* warp = partial;
  for (int step = 32; step > 0; step /= 2) warp[t] += warp[t + step];
  if (t == 0) atomicAdd(out, warp[0]);
}

// The compiler loads all 32 partial sums, written or not, and selects afterwards.
__global__ void sums_warps(int* out) {
  __shared__ int partial[32];
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = threadIdx.x;
  __syncthreads();
  int sum = 0;
#pragma unroll
  for (int warp = 0; warp < 32; ++warp) {
    if (warp < blockDim.x / 32) sum += partial[warp];
  }
  *out = sum;
}

__global__ void shuffles(int* out) {
  const int t = threadIdx.x;
  out[t] = __shfl_up_sync(kAll, t, 3, 8);
  out[32 + t] = __shfl_down_sync(kAll, t, 3, 16);
  out[64 + t] = __shfl_xor_sync(kAll, t, 5);
  out[96 + t] = __shfl_sync(kAll, t, 9 * t, 8);
  out[128 + t] = __shfl_sync(kAll, t * (1LL << 32), 31 - t) >> 32;
}

__global__ void votes(unsigned* out) {
  const int t = threadIdx.x;
  const unsigned half = t < 16 ? 0xffff : 0xffff0000;
  out[t] = __ballot_sync(half, t % 2);
  out[32 + t] = __all_sync(half, t != 20) + 2 * __any_sync(half, t == 20);
  out[64 + t] = __match_any_sync(kAll, t / 4);
  out[96 + t] = __reduce_add_sync(half, t) + __reduce_min_sync(kAll, t - 5);
  out[128 + t] = __syncthreads_count(t < 7) + 100 * __syncthreads_and(t < 7) + 1000 * __syncthreads_or(t < 7);
}

__global__ void shuffle_across_branches(int* out) {
  const int t = threadIdx.x;
  if (t % 2 == 0) {
    out[t] = __shfl_xor_sync(kAll, 100 + t, 1);
  } else {
    out[32 + t] = -__shfl_sync(kAll, 200 + t, t - 1);
  }
}

__global__ void reconverges(unsigned* masks, unsigned* out) {
  out[threadIdx.x] = portable::branchy(threadIdx.x);
  masks[threadIdx.x] = __activemask();
}

__global__ void exits_before_barrier(int* out, int n) {
  __shared__ int values[128];
  if (threadIdx.x >= n) return;
  values[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = values[n - 1 - threadIdx.x];
}

__global__ void producer_and_consumer(int* out) {
  __shared__ int values[32];
  if (threadIdx.x >= 32) {
    values[threadIdx.x - 32] = threadIdx.x;
    asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[threadIdx.x] = values[threadIdx.x];
  }
}

__global__ void lock_within_warp(int* out) {
  __shared__ int lock, total;
  if (threadIdx.x == 0) lock = total = 0;
  __syncthreads();
  while (atomicCAS(&lock, 0, 1) != 0) continue;
  __threadfence_block();
  total += threadIdx.x;
  __threadfence_block();
  atomicExch(&lock, 0);
  __syncthreads();
  *out = total;
}

__global__ void atomics(int* ints, double* sum) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(ints, i);
  atomicMin(ints + 1, 50 - i);
  atomicMax(ints + 2, i);
  atomicOr(ints + 3, 1 << i % 20);
  atomicInc(reinterpret_cast<unsigned*>(ints + 4), 6);
  atomicDec(reinterpret_cast<unsigned*>(ints + 5), 6);
  auto* bits = reinterpret_cast<unsigned long long*>(sum);
  for (unsigned long long seen = *bits, guess = ~seen; guess != seen;) {
    guess = seen;
    seen = atomicCAS(bits, guess, __double_as_longlong(__longlong_as_double(guess) + 0.5));
  }
  atomicAdd(sum + 1, 0.25);
}

__global__ void generic_pointers(int* global, int* out) {
  __shared__ int shared[32];
  int local[2] = {-1, -2};
  shared[threadIdx.x] = 100 + threadIdx.x;
  int* volatile choices[] = {global + threadIdx.x, shared + threadIdx.x, local + 1};
  out[threadIdx.x] = *choices[threadIdx.x % 3];
}

__global__ void module_variables(int* out) { out[threadIdx.x] = weights[threadIdx.x] * *counter; }

struct Settings {
  char small;
  double scale;
  short table[5];
};

__global__ void struct_parameter(signed char sign, Settings settings, double* out) {
  out[threadIdx.x] = sign * (settings.small + settings.scale * settings.table[threadIdx.x]);
}

__global__ void prints(int n) {
  if (threadIdx.x < n) printf("%s %2d %lld %.2f %c%%\n", "lane", threadIdx.x, -(1LL << 40), 0.5F * threadIdx.x, 'x');
  assert(n < 10);
}

__global__ void uses_heap(int* out) {
  int* memory = static_cast<int*>(malloc(8));
  *static_cast<volatile int*>(memory) = threadIdx.x;
  out[threadIdx.x] = *static_cast<volatile int*>(memory);
  free(memory);
}

__global__ void loads_matrices(const uint4* in, unsigned* out) {
  __shared__ uint4 rows[16];
  if (threadIdx.x < 16) rows[threadIdx.x] = in[threadIdx.x];
  __syncwarp();
  const auto row = static_cast<unsigned>(__cvta_generic_to_shared(rows)) + 16 * threadIdx.x;
  unsigned a, b, transposed;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "r"(row));
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];" : "=r"(transposed) : "r"(row));
  out[threadIdx.x] = a;
  out[32 + threadIdx.x] = b;
  out[64 + threadIdx.x] = transposed;
}

__global__ void copies_asynchronously(const int4* in, int4* out) {
  __shared__ int4 staged[32];
  const auto target = static_cast<unsigned>(__cvta_generic_to_shared(staged + threadIdx.x));
  const unsigned bytes = threadIdx.x == 31 ? 8 : 16;
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(in + threadIdx.x), "r"(bytes));
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncwarp();
  out[threadIdx.x ^ 1] = staged[threadIdx.x ^ 1];
}
}
