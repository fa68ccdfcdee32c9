#include "emulator/profile/l2_cache.h"

#include <algorithm>

#include "emulator/profile/counters.h"

namespace kerf::emu {
namespace {

constexpr uint64_t kSectorsPerLine = 4;

uint8_t bit_of(uint64_t sector) { return 1U << sector % kSectorsPerLine; }

}  // namespace

void L2Cache::begin_launch(uint64_t resident_blocks, uint32_t warps_per_block) {
  resident_blocks_ = resident_blocks;
  resident_warps_ = resident_blocks * warps_per_block;
}

void L2Cache::begin_block(double weight) {
  clock_ += (clock_ - block_began_) * std::max(weight_ - 1, 0.0);  // The traffic of the blocks that did not run.
  block_began_ = clock_;
  ++block_;
  weight_ = weight;
}

L2Cache::Line& L2Cache::touch(uint64_t sector) {
  Line& line = lines_[sector / kSectorsPerLine];
  const bool own = line.block == block_;
  const double side_by_side = !own ? 1 : line.touched >= warp_began_ ? resident_warps_ : resident_blocks_;
  if (line.present == 0 || (clock_ - line.touched) * side_by_side > capacity_) {
    line = {.block = block_};
  } else if (!own) {
    line.block = 0;
  }
  line.touched = clock_;
  return line;
}

double L2Cache::read(const Region& buffer, uint64_t sector) {
  Line& line = touch(sector);
  if ((line.present & bit_of(sector)) != 0) return 0;
  line.present |= bit_of(sector);
  Buffer& state = buffers_[buffer.base];
  // A block that did not run may have left this sector in the cache.
  if (sampled_ && state.made_in_call && clock_ - state.last_write + buffer.size <= capacity_) return 0;
  clock_ += kSectorBytes;
  return charge(state.read, buffer);
}

double L2Cache::write(const Region& buffer, uint64_t sector) {
  Line& line = touch(sector);
  if ((line.dirty & bit_of(sector)) != 0) return 0;
  if ((line.present & bit_of(sector)) == 0) clock_ += kSectorBytes;
  line.present |= bit_of(sector);
  line.dirty |= bit_of(sector);
  const auto [entry, is_new] = buffers_.try_emplace(buffer.base);
  entry->second.made_in_call |= is_new;
  entry->second.last_write = clock_;
  return charge(entry->second.written, buffer);
}

double L2Cache::charge(double& total, const Region& buffer) const {
  double bytes = kSectorBytes * weight_;
  if (sampled_ && buffer.size <= capacity_) bytes = std::clamp(round_up(buffer.size, kSectorBytes) - total, 0.0, bytes);
  total += bytes;
  return bytes;
}

}  // namespace kerf::emu
