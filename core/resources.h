// What a schedule needs of the device. The verifier checks it and lowering uses it, so the two cannot disagree.
#pragma once

#include <map>

#include "core/schedule.h"
#include "core/sweeps.h"

namespace kerf {

// How the threads of one group combine their accumulators: `lanes` of them, `stride` apart, by shuffles within a warp;
// and then `parts` such results through shared memory.
struct Exchange {
  int stride = 1;
  int lanes = 1;
  int parts = 1;
};
Exchange exchange_of(const Tiling& tiling, int group);

// The type that a reduction accumulates, and the bytes of its state.
DType accumulated_type(const Kernel& kernel, const Scalar& reduction);
int accumulator_bytes(const Kernel& kernel, const Scalar& reduction);

// Whether blocks wait for each other, so that all must be resident.
bool is_cooperative(const Schedule& schedule, const Sweeps& sweeps);

// A value between two tilings lies in a tile of the last two groups, in slots of at least 4 bytes. The narrower group
// runs fastest, and one slot is skipped after every `period`: neither side then meets a bank twice.
struct StagingTile {
  int slow = 0;
  int fast = 0;
  int64_t period = 0;
  int64_t slots = 0;
};
StagingTile staging_tile(const Tiling& tiling, const Scalar& value);
inline DType staged_type(const Scalar& value) { return value.dtype == DType::kBool ? DType::kI32 : value.dtype; }

struct SharedLayout {
  // Byte offsets: of the scratch of a reduction or the buffer of a kept value, and of the tile of a staged store.
  std::map<ScalarId, Size> scalars;
  std::map<int, Size> stores;
  Size bytes;
};
SharedLayout lay_out_shared_memory(const Kernel& kernel, const Schedule& schedule);

}  // namespace kerf
