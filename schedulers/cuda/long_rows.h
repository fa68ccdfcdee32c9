// Rows that no block's registers hold. Each sweep is a loop, and between sweeps a row stays in shared memory: of one
// block, of a cluster, or of blocks across the device. One that fits none of these is read again.
#pragma once

#include "schedulers/rows.h"

namespace kerf {

// Decides the blocks that hold a tile of rows in their registers, and what is left for each thread.
void spread_in_registers(Rows& rows, int64_t blocks, const Target& target, Decisions& decisions);

// How a tile of rows is best held in shared memory.
struct Sharing {
  int64_t bytes = 0;
  // 0 if the device has too little.
  int64_t blocks = 0;
  int blocks_per_sm = 1;
};
// The vector and the threads across the rows must be decided.
Sharing share_out(const Problem& problem, const Rows& rows);
// Whether the rows that the device's clusters have in hand stay in L2 from one sweep to the next.
bool clusters_reread_from_l2(const Kernel& kernel, const Rows& rows, const Target& target);

// Fetches the loads that are kept in shared memory asynchronously, if the schedule allows it.
void choose_prefetch(const Kernel& kernel, const Rows& rows, const Target& target, Schedule& schedule,
                     Decisions& decisions);

// `space` is shared memory, or none; `why` is its reason.
Schedule loop_over_rows(const Problem& problem, Rows rows, Space space, const Reason& why, Decisions& decisions);

}  // namespace kerf
