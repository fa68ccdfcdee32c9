#include <cuda_fp16.h>

constexpr int kThreads = 128, kVector = 8;

struct alignas(16) Halves {
  __half at[kVector];
};

template <class Combine>
__device__ float reduce_block(float value, float* partials, Combine combine) {
  for (int distance = 16; distance > 0; distance /= 2) value = combine(value, __shfl_xor_sync(~0U, value, distance));
  if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = value;
  __syncthreads();
  return combine(combine(partials[0], partials[1]), combine(partials[2], partials[3]));
}

__device__ float sum_block(float value, float* partials) {
  return reduce_block(value, partials, [](float a, float b) { return a + b; });
}

extern "C" {

// A block per row of 1,024 halves, held in registers.
__global__ void __launch_bounds__(kThreads) layer_norm(const Halves* in, const Halves* weights, Halves* out) {
  __shared__ float partials[2][kThreads / 32];
  const Halves row = in[blockIdx.x * kThreads + threadIdx.x], weight = weights[threadIdx.x];
  float x[kVector], sum = 0, squares = 0;
  for (int i = 0; i < kVector; ++i) sum += x[i] = __half2float(row.at[i]);
  const float mean = sum_block(sum, partials[0]) / (kThreads * kVector);
  for (int i = 0; i < kVector; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const float scale = rsqrtf(sum_block(squares, partials[1]) / (kThreads * kVector) + 1e-5F);
  Halves result;
  for (int i = 0; i < kVector; ++i) result.at[i] = __float2half((x[i] - mean) * scale * __half2float(weight.at[i]));
  out[blockIdx.x * kThreads + threadIdx.x] = result;
}

// A block per row of 512 floats.
__global__ void __launch_bounds__(kThreads) softmax(const float4* in, const float4*, float4* out) {
  __shared__ float partials[2][kThreads / 32];
  const float4 x = in[blockIdx.x * kThreads + threadIdx.x];
  const float top =
      reduce_block(fmaxf(fmaxf(x.x, x.y), fmaxf(x.z, x.w)), partials[0], [](float a, float b) { return fmaxf(a, b); });
  const float4 e{expf(x.x - top), expf(x.y - top), expf(x.z - top), expf(x.w - top)};
  const float scale = 1 / sum_block(e.x + e.y + e.z + e.w, partials[1]);
  out[blockIdx.x * kThreads + threadIdx.x] = {e.x * scale, e.y * scale, e.z * scale, e.w * scale};
}

// The worst case for the checks: little but narrow loads and stores.
__global__ void __launch_bounds__(kThreads) scalar_add(const float* in, const float* bias, float* out) {
  out[blockIdx.x * kThreads + threadIdx.x] = in[blockIdx.x * kThreads + threadIdx.x] + bias[threadIdx.x];
}
}
