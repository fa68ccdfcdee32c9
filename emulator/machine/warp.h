#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "emulator/machine/memory.h"
#include "emulator/machine/program.h"

namespace kerf::emu {

struct Block;

// Lanes of a warp that are at the same step.
struct Path {
  enum State : uint16_t { kReady, kYielded, kAtCollective, kAtBarrier };

  uint32_t step = 0;
  LaneMask lanes = 0;
  uint16_t depth = 0;  // Of calls.
  State state = kReady;
};

struct Warp {
  // A path yields after this many trips round loops, so that whatever it may be waiting for can run.
  static constexpr int kTurn = 4096;

  Warp(Block& block, int index);

  template <class T>
  T* row(Slot slot) const {
    return reinterpret_cast<T*>(banks[slot & kConstantBit] + slot);
  }

  // Merges the path with any other at the same place.
  void add(Path path);

  // Notes an access that looks like one trip of a spin loop: a few of these end the turn.
  void poll() { turn_left -= kTurn / 4; }

  std::array<uintptr_t, 2> banks{};
  LaneMask live = 0;
  int turn_left = kTurn;
  Block& block;
  int index;
  std::vector<Path> paths;

  std::vector<Row> registers;
  BlockMemory local;
  std::array<Lanes<uint32_t>, 3> thread_index{};
  std::vector<std::vector<uint64_t>> call_stacks;  // For each lane: saved registers and the steps that made calls.
  uint32_t last_atomic_result = 0;                 // For a wait that an Observer stands in for.
};

}  // namespace kerf::emu
