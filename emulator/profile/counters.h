#pragma once

#include <cstdint>

namespace kerf::emu {

inline constexpr uint64_t kSectorBytes = 32;

// Totals for a launch, defined in docs/emulator.md. Fractional, because a sampled block stands for many.
struct Counters {
  double global_load_sectors = 0;
  double global_store_sectors = 0;
  double dram_bytes = 0;
  double bank_conflicts = 0;
  double shared_passes = 0;
  double local_bytes = 0;
  double warp_instructions = 0;
  double lane_instructions = 0;
  double barriers = 0;
  double memory_waits = 0;
  uint64_t blocks_run = 0;
};

}  // namespace kerf::emu
