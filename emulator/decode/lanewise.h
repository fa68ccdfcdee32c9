// Turns a function of one lane's values into the handler of a step, vectorised for the host that runs it.
#pragma once

#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

#include "emulator/machine/warp.h"

namespace kerf::emu {

// The unsigned integer with the size of the lane that holds a T.
template <class T>
using LaneBits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

// Runs `fill` on the row for an output, or on a stand-in if some live lanes must keep their values.
template <class T, class Fill>
[[gnu::always_inline]] inline void write_lanes(Warp& warp, Slot slot, LaneMask mask, Fill fill) {
  const bool to_all = mask == warp.live;
  fill(warp.row<T>(to_all ? slot : kScratchSlot));
  if (!to_all) blend(warp.row<LaneBits<T>>(slot), warp.row<LaneBits<T>>(kScratchSlot), mask);
}

// `Function` is computed for disabled lanes too, so it must be safe on any values.
template <class Function, class... In>
struct Lanewise {
  using Result = std::invoke_result_t<Function, In...>;
  using Out = std::conditional_t<std::is_same_v<Result, bool>, uint32_t, Result>;
  static_assert(sizeof(Out) >= 4, "narrow values live in 32-bit lanes");

  [[gnu::always_inline]] static void compute(Out* out, const In*... in) {
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) {
      if constexpr (std::is_same_v<Result, bool>) {
        out[lane] = Function{}(in[lane]...) ? kTrue : 0;
      } else {
        out[lane] = Function{}(in[lane]...);
      }
    }
  }

  template <size_t... kInput>
  [[gnu::always_inline]] static void run(Warp& warp, const Step& step, LaneMask mask, std::index_sequence<kInput...>) {
    const bool to_all = mask == warp.live;
    compute(warp.row<Out>(to_all ? step.slots[0] : kScratchSlot), warp.row<In>(step.slots[1 + kInput])...);
    if (!to_all) blend(warp.row<LaneBits<Out>>(step.slots[0]), warp.row<LaneBits<Out>>(kScratchSlot), mask);
  }

  [[gnu::flatten]] static void run_anywhere(Warp& warp, const Step& step, LaneMask mask) {
    run(warp, step, mask, std::index_sequence_for<In...>{});
  }

#ifdef __x86_64__
  [[gnu::flatten, gnu::target("avx2,fma")]] static void run_with_avx2(Warp& warp, const Step& step, LaneMask mask) {
    run(warp, step, mask, std::index_sequence_for<In...>{});
  }
#endif

  static Handler handler([[maybe_unused]] bool use_avx2) {
#ifdef __x86_64__
    if (use_avx2) return run_with_avx2;
#endif
    return run_anywhere;
  }
};

}  // namespace kerf::emu
