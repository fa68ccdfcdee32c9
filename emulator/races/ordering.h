// Which memory accesses of a launch happen before which others.
//
// Within a block, barriers and warp-wide operations order accesses, and vector clocks over warps record it. Anywhere,
// a fence followed by a strong write (atomic or volatile) *releases* what came before the fence into that address, and
// a later strong read of the address *acquires* it. That knowledge is a vector clock over such addresses, not over
// blocks, so a ticket taken by a million blocks is a clock with one entry.
#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "emulator/machine/program.h"

namespace kerf::emu {

// Who touched memory, and when.
struct Stamp {
  // How far apart the threads are that wrote the same value unordered.
  enum Agreement : uint8_t { kAlone, kWithinWarp, kAcrossWarps };

  uint32_t block = 0;  // In the order that blocks start, from 1. 0 stands for no access.
  uint32_t time = 0;
  uint32_t step = 0;
  uint16_t thread = 0;
  Access::Kind kind = Access::kRead;
  Agreement agreement = kAlone;

  int warp() const { return thread / kLanes; }
  int lane() const { return thread % kLanes; }
};

// For each warp of a block, the time before which its accesses are covered.
using WarpTimes = std::array<uint32_t, 32>;

// For each channel, the number of its last release that is known. Sorted by channel; channel 0 stands for all of them.
using Knowledge = std::vector<std::pair<uint32_t, uint32_t>>;

// The releases of a whole launch.
struct Releases {
  struct Channel {
    uint32_t id = 0;
    Knowledge knowledge;
  };
  struct Release {
    uint32_t channel, number;
    WarpTimes to_block, to_device;
  };

  uint32_t count = 0;
  std::unordered_map<uint64_t, Channel> channels;  // By address.
  std::unordered_map<uint32_t, std::vector<Release>> by_block;
};

// What one warp, or one barrier, has come to know.
struct View {
  WarpTimes seen{}, fenced_to_block{}, fenced_to_device{};
  Knowledge acquired;
  bool has_fenced = false;
  int releases_left = 0;

  void join(const View& other);
};

class BlockOrdering {
 public:
  BlockOrdering(Releases& releases, int warps) : releases_(releases), warps_(warps) {}

  void restart(uint32_t block);

  Stamp stamp(int warp, uint32_t step, Access::Kind kind) const {
    return {block_, now_, step, static_cast<uint16_t>(warp * kLanes), kind};
  }

  // The common cases of happens_before, inline.
  bool plainly_before(const Stamp& earlier, const Stamp& now) const {
    if (earlier.block != now.block) return earlier.block == 0;
    return earlier.thread == now.thread || earlier.time < warps_[now.warp()].view.seen[earlier.warp()];
  }
  bool happens_before(const Stamp& earlier, const Stamp& now) const {
    return plainly_before(earlier, now) || indirectly_before(earlier, now);
  }

  void synchronise_warp(int warp);
  void synchronise_lanes(int warp, LaneMask lanes);
  void arrive(int warp, View& barrier);
  // A barrier of the whole block also covers the warps that have exited.
  void cover_whole_block(View& barrier) { barrier.seen.fill(++now_); }
  void leave(int warp, const View& barrier) { warps_[warp].view.join(barrier); }

  void fence(int warp, bool device_wide);
  // Whether the warp's next strong write releases anything.
  bool begin_release(int warp);
  void release(int warp, uint64_t address);
  void acquire(int warp, uint64_t address);

 private:
  struct WarpState {
    View view;
    std::vector<Lanes<uint32_t>> lanes_seen;  // [lane][other lane]; empty until only some lanes synchronise.
  };

  bool indirectly_before(const Stamp& earlier, const Stamp& now) const;

  Releases& releases_;
  std::vector<WarpState> warps_;
  uint32_t block_ = 0;
  uint32_t now_ = 0;
};

}  // namespace kerf::emu
