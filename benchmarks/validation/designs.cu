// Designs that Kerf does not emit, each beside the plain kernel that it would replace, for their estimated times:
//
//   nvcc -arch=compute_90 -cudart shared designs.cu && kerf run --device b200 --profile --sample -- ./a.out
#include <cuda_fp16.h>

#include <initializer_list>

constexpr int kThreads = 256;
constexpr int kRowVectors = 4096;

// Scales each row of 64 KB by its sum, from shared memory. Either each thread copies its vectors there, or one copies
// all.
template <bool Bulk>
__global__ void __launch_bounds__(kThreads, 3) scale_rows(const float4* x, float4* y) {
  extern __shared__ float4 row[];
  __shared__ float sums[kThreads / 32];
  __shared__ unsigned long long arrived;
  const unsigned slots = __cvta_generic_to_shared(row), barrier = __cvta_generic_to_shared(&arrived);
  x += blockIdx.x * kRowVectors;
  y += blockIdx.x * kRowVectors;
  if constexpr (Bulk) {
    if (threadIdx.x == 0) {
      asm volatile("mbarrier.init.shared.b64 [%0], 1;\n\tfence.proxy.async;" ::"r"(barrier) : "memory");
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "n"(16 * kRowVectors));
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(slots),
          "l"(x), "n"(16 * kRowVectors), "r"(barrier));
    }
    __syncthreads();
    for (unsigned done = 0; !done;) {
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                   : "=r"(done)
                   : "r"(barrier)
                   : "memory");
    }
  } else {
    for (int i = threadIdx.x; i < kRowVectors; i += kThreads)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(slots + 16 * i), "l"(x + i));
    asm volatile("cp.async.wait_all;" ::: "memory");
  }
  float sum = 0;
  for (int i = threadIdx.x; i < kRowVectors; i += kThreads) sum += row[i].x + row[i].y + row[i].z + row[i].w;
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (const float part : sums) sum += part;
  for (int i = threadIdx.x; i < kRowVectors; i += kThreads)
    y[i] = {row[i].x * sum, row[i].y * sum, row[i].z * sum, row[i].w * sum};
}

// One sum and a maximum round alike in either type. A longer formula would not.
template <bool Packed>
__global__ void __launch_bounds__(kThreads, 4) add_relu(const uint4* a, const uint4* b, uint4* y) {
  const int at = blockIdx.x * kThreads + threadIdx.x;
  uint4 vectors[] = {a[at], b[at]};
  auto* const pairs = reinterpret_cast<__half2*>(vectors);
  for (int i = 0; i < 4; ++i) {
    const float2 p = __half22float2(pairs[i]), q = __half22float2(pairs[i + 4]);
    pairs[i] = Packed ? __hmax2(__hadd2(pairs[i], pairs[i + 4]), __half2{})
                      : __floats2half2_rn(fmaxf(p.x + q.x, 0), fmaxf(p.y + q.y, 0));
  }
  y[at] = vectors[0];
}

constexpr int kSteps = 3;
constexpr int kHeight = 64;
constexpr int kWidth = 128;
constexpr int kStrip = kHeight * kWidth / kThreads / 2;

// Three steps of the suite's stencil on tiles that overlap. A thread keeps a strip of one column in registers.
// The tile's rim is never written, and spoils only the results that are dropped.
__global__ void __launch_bounds__(2 * kThreads, 3)
    stencil_on_tiles(const float* __restrict__ x, float* __restrict__ y, int rows, int columns) {
  __shared__ float tile[kHeight + 2][kWidth + 2];
  const int top = threadIdx.x / kWidth * kStrip, left = threadIdx.x % kWidth;
  const int row = blockIdx.y * (kHeight - 2 * kSteps) - kSteps + top;
  const int column = blockIdx.x * (kWidth - 2 * kSteps) - kSteps + left;
  const auto is_inside = [&](int i) { return unsigned(row + i) < rows && unsigned(column) < columns; };
  float u[kStrip];
#pragma unroll
  for (int i = 0; i < kStrip; ++i) u[i] = is_inside(i) ? x[(row + i) * columns + column] : 0;
  for (int step = 0; step < kSteps; ++step) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kStrip; ++i) tile[top + i + 1][left + 1] = u[i];
    __syncthreads();
    float above = tile[top][left + 1];
#pragma unroll
    for (int i = 0; i < kStrip; ++i) {
      const float below = i + 1 < kStrip ? u[i + 1] : tile[top + i + 2][left + 1];
      const float around = above + below + tile[top + i + 1][left] + tile[top + i + 1][left + 2];
      above = u[i];
      u[i] = is_inside(i) ? 0.6f * u[i] + 0.1f * around : 0;
    }
  }
#pragma unroll
  for (int i = 0; i < kStrip; ++i) {
    if (is_inside(i) && unsigned(top + i - kSteps) < kHeight - 2 * kSteps &&
        unsigned(left - kSteps) < kWidth - 2 * kSteps)
      y[(row + i) * columns + column] = u[i];
  }
}

int main() {
  constexpr int kBytes = 256 << 20;
  void* memory[3];
  for (void*& one : memory) {
    cudaMalloc(&one, kBytes);
    cudaMemset(one, 0, kBytes);
  }
  const auto [a, b, y] = memory;
  for (const auto kernel : {scale_rows<false>, scale_rows<true>}) {
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 16 * kRowVectors);
    kernel<<<kBytes / 16 / kRowVectors, kThreads, 16 * kRowVectors>>>((float4*)a, (float4*)y);
  }
  for (const auto kernel : {add_relu<false>, add_relu<true>})
    kernel<<<kBytes / 16 / kThreads, kThreads>>>((uint4*)a, (uint4*)b, (uint4*)y);
  for (const int2 size : {int2{4096, 4096}, int2{2050, 3001}}) {
    const dim3 tiles((size.y - 1) / (kWidth - 2 * kSteps) + 1, (size.x - 1) / (kHeight - 2 * kSteps) + 1);
    stencil_on_tiles<<<tiles, 2 * kThreads>>>((float*)a, (float*)y, size.x, size.y);
  }
  return cudaDeviceSynchronize() != cudaSuccess;
}
