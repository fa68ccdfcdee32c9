// One instruction at a time, with the fragment layouts and the descriptors that CuTe gives it.
#include <cute/atom/mma_traits_sm89.hpp>
#include <cute/tensor.hpp>

#include "problem.h"

using namespace cute;

template <int kRows, int kColumns, class T>
__device__ auto matrix_at(T* values) {
  return make_tensor(make_gmem_ptr(values), Layout<Shape<Int<kRows>, Int<kColumns>>, Stride<Int<kColumns>, _1>>{});
}

template <class Mma, int M, int N, int K>
__global__ void multiply_registers(typename Mma::ValTypeA* a, typename Mma::ValTypeB* b, typename Mma::ValTypeC* d) {
  auto thread = Mma{}.get_slice(threadIdx.x);
  auto left = thread.partition_fragment_A(matrix_at<M, K>(a));
  auto right = thread.partition_fragment_B(matrix_at<N, K>(b));
  auto sums = thread.partition_fragment_C(matrix_at<M, N>(d));
  copy(thread.partition_A(matrix_at<M, K>(a)), left);
  copy(thread.partition_B(matrix_at<N, K>(b)), right);
  clear(sums);
  gemm(Mma{}, left, right, sums);
  copy(sums, thread.partition_C(matrix_at<M, N>(d)));
}

template <class Atom, class Copies = Layout<Shape<_1, _1>>>
bool check_mma(const char* name) {
  using Mma = decltype(make_tiled_mma(Atom{}, Copies{}));
  const Problem<typename Mma::ValTypeA, typename Mma::ValTypeB, typename Mma::ValTypeC> problem(16, 16, 32);
  multiply_registers<Mma, 16, 16, 32><<<1, 32>>>(problem.a, problem.b, problem.d);
  return problem.is_right(name);
}

template <class Mma, class AtomOfA, class AtomOfB, int M, int N, int K, class T>
__global__ void multiply_shared(T* a, T* b, typename Mma::ValTypeC* d) {
  __shared__ __align__(1024) T shared_a[M * K], shared_b[N * K];
  auto left = make_tensor(make_smem_ptr(shared_a), tile_to_shape(AtomOfA{}, Shape<Int<M>, Int<K>>{}));
  auto right = make_tensor(make_smem_ptr(shared_b), tile_to_shape(AtomOfB{}, Shape<Int<N>, Int<K>>{}));
  for (int i = threadIdx.x; i < M * K; i += blockDim.x) left(i / K, i % K) = a[i];
  for (int i = threadIdx.x; i < N * K; i += blockDim.x) right(i / K, i % K) = b[i];
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  auto thread = Mma{}.get_slice(threadIdx.x);
  auto sums = thread.partition_fragment_C(matrix_at<M, N>(d));
  clear(sums);
  warpgroup_fence_operand(sums);
  warpgroup_arrive();
  gemm(Mma{}, thread.partition_fragment_A(left), thread.partition_fragment_B(right), sums);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(sums);
  copy(sums, thread.partition_C(matrix_at<M, N>(d)));
}

template <template <class> class KMajor, template <class> class MnMajor>
bool check_wgmma(const char* name) {
  using GMMA::Major;
  using T = half_t;
  const Problem<T, T, float> first(64, 128, 64), second(64, 128, 64);
  using First = decltype(make_tiled_mma(SM90_64x128x16_F32F16F16_SS<Major::K, Major::MN>{}));
  using Second = decltype(make_tiled_mma(SM90_64x128x16_F32F16F16_SS<Major::MN, Major::K>{}));
  multiply_shared<First, KMajor<T>, MnMajor<T>, 64, 128, 64><<<1, 128>>>(first.a, first.b, first.d);
  multiply_shared<Second, MnMajor<T>, KMajor<T>, 64, 128, 64><<<1, 128>>>(second.a, second.b, second.d);
  return first.is_right(name) && second.is_right(name);
}

bool check_wgmma_of_unsigned_bytes() {
  const Problem<uint8_t, uint8_t, int32_t> problem(64, 128, 128);
  using Mma = decltype(make_tiled_mma(SM90_64x128x32_S32U8U8_SS_TN{}));
  using Atom = GMMA::Layout_K_SW128_Atom<uint8_t>;
  multiply_shared<Mma, Atom, Atom, 64, 128, 128><<<1, 128>>>(problem.a, problem.b, problem.d);
  return problem.is_right("wgmma u8");
}

#define MMA(atom) check_mma<atom>(#atom)
#define FOURFOLD(atom) check_mma<atom, Layout<Shape<_2, _2>>>(#atom)
#define WGMMA(swizzle) check_wgmma<GMMA::Layout_K_##swizzle##_Atom, GMMA::Layout_MN_##swizzle##_Atom>("wgmma " #swizzle)

int main() {
  return !(FOURFOLD(SM70_8x8x4_F16F16F16F16_TN) & FOURFOLD(SM70_8x8x4_F32F16F16F32_NT) &
           MMA(SM80_16x8x8_F16F16F16F16_TN) & MMA(SM80_16x8x8_F32BF16BF16F32_TN) & MMA(SM80_16x8x4_F32TF32TF32F32_TN) &
           MMA(SM80_8x8x16_S32S8U8S32_TN) & MMA(SM80_16x8x16_S32U8S8S32_TN) & MMA(SM80_16x8x32_S32U8U8S32_TN) &
           MMA(SM89_16x8x32_F32E4M3E5M2F32_TN) & MMA(SM90_16x8x4_F64F64F64F64_TN) & MMA(SM90_16x8x8_F64F64F64F64_TN) &
           MMA(SM90_16x8x16_F64F64F64F64_TN) & WGMMA(INTER) & WGMMA(SW32) & WGMMA(SW64) & WGMMA(SW128) &
           check_wgmma_of_unsigned_bytes());
}
