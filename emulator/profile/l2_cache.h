// A model of the L2 cache that says how many bytes go to and from DRAM.
//
// A clock counts the bytes brought into the cache, and a line survives until that many have come in as the cache holds.
// Blocks and warps run one after another here but side by side on a device. So when one returns to a line that is its
// own, its traffic since then is multiplied by the number of its kind that are resident.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "emulator/machine/memory.h"

namespace kerf::emu {

class L2Cache {
 public:
  explicit L2Cache(uint64_t capacity) : capacity_(capacity) {}

  // From now on, not every block runs, and whole buffers are judged where single lines can no longer be.
  void expect_sampling() { sampled_ = true; }

  // Say whose accesses follow. A block stands for `weight` blocks.
  void begin_launch(uint64_t resident_blocks, uint32_t warps_per_block);
  void begin_block(double weight);
  void begin_warp() { warp_began_ = clock_; }

  // These return the weighted DRAM bytes. A write is charged when it dirties a sector, since the call ends with a
  // flush.
  double read(const Region& buffer, uint64_t sector);
  double write(const Region& buffer, uint64_t sector);

 private:
  struct Line {
    double touched = 0;
    uint64_t block = 0;              // The only block to have touched it; 0 if there were several.
    uint8_t present = 0, dirty = 0;  // A bit for each sector.
  };
  struct Buffer {
    double read = 0, written = 0;
    bool made_in_call = false;  // It was written before it was ever read.
    double last_write = 0;
  };

  Line& touch(uint64_t sector);
  double charge(double& total, const Region& buffer) const;

  double capacity_;
  bool sampled_ = false;
  std::unordered_map<uint64_t, Line> lines_;
  std::unordered_map<uint64_t, Buffer> buffers_;
  double clock_ = 0;
  double block_began_ = 0, warp_began_ = 0;
  uint64_t block_ = 0;
  double weight_ = 1;
  double resident_blocks_ = 1, resident_warps_ = 1;
};

}  // namespace kerf::emu
