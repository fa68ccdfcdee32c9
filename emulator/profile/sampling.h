#pragma once

#include "emulator/machine/launch.h"
#include "emulator/profile/counters.h"
#include "emulator/profile/l2_cache.h"

namespace kerf::emu {

// Counts a launch by running as many of its blocks as a fixed budget of instructions allows: all of them if it is
// small. What the kernel leaves in memory means nothing.
Counters count_by_sampling(const Launch& launch, GlobalMemory& memory, RunOptions options, L2Cache& cache);

// Runs `blocks` as usual, and counts exactly what they do.
Counters count_exactly(const Launch& launch, const BlockSequence& blocks, GlobalMemory& memory, RunOptions options,
                       L2Cache& cache);

}  // namespace kerf::emu
