// The tensor cores' instructions. All keep their sums in one layout: of each 8 x 8 results, a thread has two neighbours
// in the row of its quad.
#pragma once

#include "core/cuda/device/accumulators.h"
#include "core/cuda/device/exchanges.h"
#include "core/cuda/device/halves.h"
#include "core/cuda/device/memory.h"
#include "core/cuda/device/narrow.h"
#include "core/cuda/device/tile_copies.h"

template <class A, class B>
struct IsSame {
  static constexpr bool value = false;
};
template <class A>
struct IsSame<A, A> {
  static constexpr bool value = true;
};

// A warp's share of an operand: 16 rows or columns, and 32 bytes of their terms.
using MmaFragment = Pack<int, 4>;

// Each lane names one row of 16 bytes.
template <bool Transposes, class T>
__device__ MmaFragment load_fragment(const T* slot, unsigned row) {
  const unsigned at = shared_address(slot, row);
  MmaFragment loaded;
  unsigned* const word = loaded.word;
  if constexpr (Transposes)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
                 : "r"(at)
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
                 : "r"(at)
                 : "memory");
  return loaded;
}

// Both exactly, as halves. An integer goes into the last digits of 2^23, since the unit that converts is slow.
template <class T, class Byte>
__device__ unsigned widen_pair(unsigned bytes) {
  if constexpr (IsSame<Byte, i8>::value || IsSame<Byte, u8>::value) {
    constexpr unsigned kBias = IsSame<Byte, i8>::value ? 128 : 0;
    bytes ^= kBias * 0x101;
    return T::to_pair(__uint_as_float(__byte_perm(bytes, 0x4b000000, 0x7440)) - (0x1p23f + kBias),
                      __uint_as_float(__byte_perm(bytes, 0x4b000000, 0x7441)) - (0x1p23f + kBias));
  } else {
    return T::to_pair(Byte::from_pair(bytes, false), Byte::from_pair(bytes, true));
  }
}

// A fragment of halves from a tile of bytes. `first` is the thread's first pair.
template <class T, bool IsLeft, int RowBytes, class Byte>
__device__ MmaFragment widen_fragment(const Byte* slot, unsigned first) {
  MmaFragment widened;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const unsigned at =
        shared_address(slot, first) + 8 * (IsLeft ? i % 2 * RowBytes + i / 2 : i / 2 * RowBytes + i % 2);
    unsigned bytes;
    asm volatile("ld.shared.u16 %0, [%1];" : "=r"(bytes) : "r"(at) : "memory");
    widened.word[i] = widen_pair<T, Byte>(bytes);
  }
  return widened;
}

// The same from a tile with a row for each term. The bytes of a pair then lie apart, the other one at `second`.
template <class T, bool IsLeft, int RowBytes, class Byte>
__device__ MmaFragment widen_transposed(const Byte* slot, unsigned first, unsigned second) {
  MmaFragment widened;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const unsigned step = 8 * (IsLeft ? i / 2 * RowBytes + i % 2 : i % 2 * RowBytes + i / 2);
    unsigned low;
    unsigned high;
    asm volatile("ld.shared.u8 %0, [%1];" : "=r"(low) : "r"(shared_address(slot, first) + step) : "memory");
    asm volatile("ld.shared.u8 %0, [%1];" : "=r"(high) : "r"(shared_address(slot, second) + step) : "memory");
    widened.word[i] = widen_pair<T, Byte>(__byte_perm(low, high, 0x1140));
  }
  return widened;
}

// As one instruction. The compiler would take a plain load apart, and put another line's number on what it joins again.
template <int N, class T>
__device__ Pack<T, N> load_shared(const T* slot, unsigned offset) {
  const unsigned at = shared_address(slot, offset);
  Pack<T, N> lanes;
  unsigned* const word = lanes.word;
  if constexpr (sizeof lanes == 16)
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
                 : "r"(at)
                 : "memory");
  else if constexpr (sizeof lanes == 8)
    asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(word[0]), "=r"(word[1]) : "r"(at) : "memory");
  else
    asm volatile("ld.shared.u32 %0, [%1];" : "=r"(word[0]) : "r"(at) : "memory");
  return lanes;
}

// Rounds 16 x 16 values that lie as sums do. No thread needs another's.
template <class T, int N>
__device__ MmaFragment to_fragment(const float (&upper)[N][2], const float (&lower)[N][2], int at) {
  return {T::to_pair(upper[at][0], upper[at][1]), T::to_pair(lower[at][0], lower[at][1]),
          T::to_pair(upper[at + 1][0], upper[at + 1][1]), T::to_pair(lower[at + 1][0], lower[at + 1][1])};
}

// Adds to 16 x 16 sums.
template <class T, class Sums, int N>
__device__ void mma_sync(Sums (&upper)[N][2], Sums (&lower)[N][2], int at, const MmaFragment& a, const MmaFragment& b) {
#define MMA_SYNC(T_, form, kind)                                                                  \
  if constexpr (IsSame<T, T_>::value)                                                             \
  asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : kind(upper[at + i][0].value), kind(upper[at + i][1].value), kind(lower[at + i][0].value), \
        kind(lower[at + i][1].value)                                                              \
      : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b.word[2 * i]), "r"(b.word[2 * i + 1]))
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    MMA_SYNC(f16, "m16n8k16.row.col.f32.f16.f16.f32", "+f");
    MMA_SYNC(bf16, "m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
    MMA_SYNC(i8, "m16n8k32.row.col.s32.s8.s8.s32", "+r");
    MMA_SYNC(u8, "m16n8k32.row.col.s32.u8.u8.s32", "+r");
  }
}

// Where a warpgroup finds an operand: `offset` times 16 bytes into panels of `PanelBytes`, whose rows have `Swizzle`
// bytes.
template <int Swizzle, int PanelBytes>
__device__ long long matrix_descriptor(const void* tile, int offset) {
  const unsigned low = unsigned(__cvta_generic_to_shared(tile)) % (1 << 18) / 16 + (PanelBytes / 16 << 16);
  const unsigned long long high = Swizzle * 8 / 16 + ((Swizzle == 128 ? 1u : Swizzle == 64 ? 2u : 3u) << 30);
  return high << 32 | (low + offset);
}

// A warpgroup starts to add to 64 x N sums, from the column 8 * First on. `a` is a descriptor or a fragment.
template <class T, int N, int First, bool TransposesA, bool TransposesB, class A, class Sums, int Steps>
__device__ void wgmma_async(Sums (&sums)[2][Steps][2], const A& a, long long b) {
#define WGMMA_SUMS_1(kind, i) kind(sums[(i) / 2 % 2][First + (i) / 4][(i) % 2].value)
#define WGMMA_SUMS_2(kind, i) WGMMA_SUMS_1(kind, i), WGMMA_SUMS_1(kind, (i) + 1)
#define WGMMA_SUMS_4(kind, i) WGMMA_SUMS_2(kind, i), WGMMA_SUMS_2(kind, (i) + 2)
#define WGMMA_SUMS_8(kind, i) WGMMA_SUMS_4(kind, i), WGMMA_SUMS_4(kind, (i) + 4)
#define WGMMA_SUMS_16(kind, i) WGMMA_SUMS_8(kind, i), WGMMA_SUMS_8(kind, (i) + 8)
#define WGMMA_SUMS_32(kind, i) WGMMA_SUMS_16(kind, i), WGMMA_SUMS_16(kind, (i) + 16)
#define WGMMA_SUMS_64(kind, i) WGMMA_SUMS_32(kind, i), WGMMA_SUMS_32(kind, (i) + 32)
#define WGMMA_SUMS_128(kind, i) WGMMA_SUMS_64(kind, i), WGMMA_SUMS_64(kind, (i) + 64)
#define WGMMA_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define WGMMA_16 WGMMA_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define WGMMA_32 WGMMA_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define WGMMA_64                                                                                                \
  WGMMA_32                                                                                                      \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, " \
  "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WGMMA_128                                                                                                \
  WGMMA_64                                                                                                       \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, "  \
  "%85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, %103, %104, "    \
  "%105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, " \
  "%123, %124, %125, %126, %127"
#define WGMMA_OF_HALVES(type, n, count, p, q, r, s, t, u)                                                      \
  if constexpr (N == (n) && IsSame<T, type>::value && __is_class(A))                                           \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." #type "." #type " {" WGMMA_##count          \
                 "}, {" p ", " q ", " r ", " s "}, " t ", 1, 1, 1, " u ";"                                     \
                 : WGMMA_SUMS_##count("+f", 0)                                                                 \
                 : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "l"(b), "n"(+TransposesB)); \
  else if constexpr (N == (n) && IsSame<T, type>::value)                                                       \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." #type "." #type " {" WGMMA_##count          \
                 "}, " p ", " q ", 1, 1, 1, " r ", " s ";"                                                     \
                 : WGMMA_SUMS_##count("+f", 0)                                                                 \
                 : "l"(a), "l"(b), "n"(+TransposesA), "n"(+TransposesB));
#define WGMMA_OF_BYTES(type, name, n, count, p, q, ...)                                                            \
  if constexpr (N == (n) && IsSame<T, type>::value)                                                                \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k32.s32." name "." name " {" WGMMA_##count "}, " p ", " q \
                                                                                                    ", 1;"         \
                 : WGMMA_SUMS_##count("+r", 0)                                                                     \
                 : "l"(a), "l"(b));
#define WGMMA(...)                  \
  WGMMA_OF_HALVES(f16, __VA_ARGS__) \
  WGMMA_OF_HALVES(bf16, __VA_ARGS__) WGMMA_OF_BYTES(i8, "s8", __VA_ARGS__) WGMMA_OF_BYTES(u8, "u8", __VA_ARGS__)
  WGMMA(16, 8, "%8", "%9", "%10", "%11", "%12", "%13")
  WGMMA(32, 16, "%16", "%17", "%18", "%19", "%20", "%21")
  WGMMA(64, 32, "%32", "%33", "%34", "%35", "%36", "%37")
  WGMMA(128, 64, "%64", "%65", "%66", "%67", "%68", "%69")
  WGMMA(256, 128, "%128", "%129", "%130", "%131", "%132", "%133")
}

// Keeps the compiler from moving the use of a register across a warpgroup's fence or wait.
__device__ inline void pin_registers(Dot<float>& sum) { asm volatile("" : "+f"(sum.value)); }
__device__ inline void pin_registers(Dot<int>& sum) { asm volatile("" : "+r"(sum.value)); }
__device__ inline void pin_registers(MmaFragment& fragment) { optimization_barrier(fragment); }
template <class T, int N>
__device__ void pin_registers(T (&array)[N]) {
#pragma unroll
  for (T& entry : array) pin_registers(entry);
}

template <class... Registers>
__device__ void wgmma_fence(Registers&... registers) {
  (pin_registers(registers), ...);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Latest, class... Registers>
__device__ void await_wgmma_but(Registers&... registers) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Latest) : "memory");
  (pin_registers(registers), ...);
}
