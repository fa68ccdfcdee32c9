#pragma once

#include <array>
#include <bit>
#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace kerf::emu {

inline constexpr int kLanes = 32;

template <class T>
using Lanes = std::array<T, kLanes>;

using LaneMask = uint32_t;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};

constexpr LaneMask lane_bit(int lane) { return LaneMask{1} << lane; }
constexpr int first_lane(LaneMask mask) { return std::countr_zero(mask); }

// `for (int lane : lanes_of(mask))` visits the set bits, lowest first.
struct LaneRange {
  LaneMask remaining;

  LaneRange begin() const { return *this; }
  static LaneRange end() { return {0}; }
  int operator*() const { return first_lane(remaining); }
  void operator++() { remaining &= remaining - 1; }
  bool operator==(const LaneRange&) const = default;
};
constexpr LaneRange lanes_of(LaneMask mask) { return {mask}; }

// The same, but a full warp gets a counted loop, which the compiler can unroll or vectorise.
template <class Visit>
[[gnu::always_inline]] inline void for_each_lane(LaneMask mask, Visit visit) {
  if (mask == kAllLanes) {
#pragma GCC unroll 4
    for (int lane = 0; lane < kLanes; ++lane) visit(lane);
  } else {
    for (const int lane : lanes_of(mask)) visit(lane);
  }
}

// A predicate register holds all ones or all zeros in each 32-bit lane, so that it is a value like any other.
inline constexpr uint32_t kTrue = ~uint32_t{0};

inline LaneMask true_lanes(const uint32_t* predicate) {
  LaneMask mask = 0;
#ifdef __SSE2__
  const auto* quads = reinterpret_cast<const __m128i*>(predicate);
  for (int half = 0; half < 2; ++half, quads += 4) {
    const __m128i bytes = _mm_packs_epi16(_mm_packs_epi32(quads[0], quads[1]), _mm_packs_epi32(quads[2], quads[3]));
    mask |= static_cast<LaneMask>(_mm_movemask_epi8(bytes)) << (16 * half);
  }
#else
  for (int lane = 0; lane < kLanes; ++lane) mask |= predicate[lane] & lane_bit(lane);
#endif
  return mask;
}

// Copies the lanes in `mask`.
void blend(uint32_t* to, const uint32_t* from, LaneMask mask);
void blend(uint64_t* to, const uint64_t* from, LaneMask mask);

}  // namespace kerf::emu
