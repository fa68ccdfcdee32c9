// What a schedule needs of the device. The verifier checks it and lowering uses it, so the two cannot disagree.
#pragma once

#include <map>

#include "core/kernel/accumulators.h"
#include "core/kernel/sweeps.h"
#include "core/schedule/schedule.h"

namespace kerf {

// How the threads along some groups combine their accumulators: by shuffles within a warp, and then `parts` such
// results through shared memory.
struct ThreadMerge {
  // `count` threads whose numbers are `stride` apart.
  struct Run {
    int stride = 1;
    int count = 1;
  };
  // Both start with the least stride.
  std::vector<Run> shuffles;
  std::vector<Run> others;
  int lanes = 1;
  int parts = 1;
};
ThreadMerge thread_merge(const Tiling& tiling, const Groups& groups);

// In a tile with many results, it would take each thread long to merge the parts of all its own. So each result has a
// few owners, which merge it once and leave it in shared memory for all.
struct Owners {
  int results = 1;
  int per_result = 1;
  // From one part to the next in shared memory, so that a warp's owners meet no bank twice.
  int pitch = 1;
};
std::optional<Owners> owners_of_results(const Tiling& tiling, AxisSet swept);

// Whether blocks wait for each other, so that all must be resident.
bool is_cooperative(const Schedule& schedule, const Sweeps& sweeps);

// A tile between two layouts has slots of at least 4 bytes.
inline DType slot_type(const Scalar& value) { return value.dtype == DType::kBool ? DType::kI32 : value.dtype; }
// The groups of the tiling that a placement's tile spans, the fastest last.
Groups tile_order(const Schedule& schedule, const Placement& placement);
// The slot of the element that has these positions along them.
Index tile_slot(const Schedule& schedule, const Placement& placement, const std::vector<Index>& positions);

// A value that is kept across sweeps has a slot for each of its elements along a swept group. If the group is peeled or
// spread over blocks, it has one for each of the block's positions instead, unless it is broadcast.
bool has_slots_by_position(const Group& group, const Scalar& value, AxisSet swept);
Size row_slots(const Kernel& kernel, const Group& group, const Scalar& value, AxisSet swept);

// Byte offsets in a block's shared memory.
struct SharedMemory {
  // Of the scratch of a reduction, and of the rows of a value that is kept across sweeps.
  std::map<ScalarId, Size> scalars;
  // With owners: of a reduction's results, and of those that a cluster's blocks send. Of a scan: each warp's
  // total, and that of the earlier blocks.
  std::map<ScalarId, Size> results;
  std::map<ScalarId, Size> inboxes;
  // Of the tiles of values that change their layout, and of stores.
  std::map<ScalarId, Size> tiles;
  std::map<int, Size> stores;
  // Of the number that a block of a look-back draws.
  std::optional<Size> turn;
  Size bytes;
};
SharedMemory allocate_shared_memory(const Kernel& kernel, const Schedule& schedule);

}  // namespace kerf
