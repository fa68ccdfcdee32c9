// CUDA's device code as the host's C++. This finds slips at once; core/tests/device_code_test.cpp asks NVRTC.
#include <math.h>
#include <string.h>

#define __device__
#define __noinline__
#define __CUDA_ARCH__ 800
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
// The host's compiler knows neither PTX nor its constraints.
#define asm(...) asm("")
#define volatile(...) volatile("")

struct uint2 {
  unsigned x, y;
};
struct uint4 {
  unsigned x, y, z, w;
};
extern const uint4 threadIdx;

float __uint_as_float(unsigned);
float __int_as_float(int);
unsigned __float_as_uint(float);
unsigned __ballot_sync(unsigned, int);
unsigned __byte_perm(unsigned, unsigned, unsigned);
int __float2int_rz(float);
int __double2int_rz(double);
long long __float2ll_rz(float);
long long __double2ll_rz(double);
unsigned __umulhi(unsigned, unsigned);
unsigned __shfl_xor_sync(unsigned, unsigned, int);
unsigned __shfl_up_sync(unsigned, unsigned, int);
unsigned __byte_perm(unsigned, unsigned, unsigned);
int __float_as_int(float);
int __popc(unsigned);
int __ffs(unsigned);
unsigned min(unsigned, unsigned);
void __syncwarp();
int atomicAdd(int*, int);
unsigned atomicOr(unsigned*, unsigned);
unsigned __cvta_generic_to_shared(const void*);
void __syncthreads();
int __syncthreads_or(int);
void __threadfence();
int atomicMax(int*, int);
unsigned atomicAdd(unsigned*, unsigned);

#include "core/cuda/device/accumulators.h"
#include "core/cuda/device/exchanges.h"
#include "core/cuda/device/halves.h"
#include "core/cuda/device/indices.h"
#include "core/cuda/device/integers.h"
#include "core/cuda/device/memory.h"
#include "core/cuda/device/narrow.h"
#include "core/cuda/device/radix_sort.h"
#include "core/cuda/device/random.h"
#include "core/cuda/device/tensor_cores.h"
#include "core/cuda/device/tile_copies.h"
#include "core/cuda/device/tile_sums.h"
