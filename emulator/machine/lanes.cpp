#include "emulator/machine/lanes.h"

namespace kerf::emu {
namespace {

// For each 32-bit word of a row, the bit of the lane that it belongs to. With a table, the blend needs only SSE2.
template <int kWordsPerLane>
constexpr auto kLaneBits = [] {
  std::array<LaneMask, kLanes * kWordsPerLane> bits{};
  for (int word = 0; word < kLanes * kWordsPerLane; ++word) bits[word] = lane_bit(word / kWordsPerLane);
  return bits;
}();

template <int kWordsPerLane>
void blend_words(uint32_t* to, const uint32_t* from, LaneMask mask) {
#pragma omp simd
  for (int word = 0; word < kLanes * kWordsPerLane; ++word) {
    const uint32_t keep = (mask & kLaneBits<kWordsPerLane>[word]) == 0 ? kTrue : 0;
    to[word] = (to[word] & keep) | (from[word] & ~keep);
  }
}

}  // namespace

void blend(uint32_t* to, const uint32_t* from, LaneMask mask) { blend_words<1>(to, from, mask); }

void blend(uint64_t* to, const uint64_t* from, LaneMask mask) {
  blend_words<2>(reinterpret_cast<uint32_t*>(to), reinterpret_cast<const uint32_t*>(from), mask);
}

}  // namespace kerf::emu
