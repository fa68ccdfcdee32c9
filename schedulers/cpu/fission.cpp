#include "schedulers/cpu/fission.h"

#include <algorithm>

#include "schedulers/cpu/work.h"

namespace kerf::cpu {
namespace {

// In cycles, as on Zen 3 and Skylake. A loop is about one function long.
constexpr int kMaxLoopLatency = 64;
constexpr int kHalfStoreLatency = 12;
// In vectors. Shorter loops would mostly start and end.
constexpr int64_t kLeastSteps = 4;
// Each takes an array on the stack, and so does what passes it by.
constexpr int kMaxSplitScalars = 400;

}  // namespace

bool can_split(const Kernel& kernel, const Factors& last) {
  return last.serial && !at_most(kernel.extent(last.axes), kLeastSteps * last.vector - 1) &&
         kernel.size() <= kMaxSplitScalars;
}

void choose_splits(const Kernel& kernel, Schedule& schedule, Decisions& decisions) {
  const Factors last = factors_of(schedule.tiling.back());
  if (!can_split(kernel, last)) return;
  std::vector<bool> listed(kernel.scalars.size());
  std::vector<bool> at_hand(kernel.scalars.size());
  for (const Keep& keep : schedule.keeps) {
    listed[keep.value] = true;
    at_hand[keep.value] = keep.space() == Space::kStack;
  }

  std::vector<int> depth(kernel.scalars.size());
  std::vector<ScalarId> ends;
  const auto end_at = [&](ScalarId id) {
    ends.push_back(id);
    listed[id] = true;
    depth[id] = 0;
  };
  // The depth at which a user of `id` is done.
  const auto after = [&](ScalarId id, int latency) {
    if (depth[id] + latency > kMaxLoopLatency && depth[id] > 2 * kPlainLatency && !listed[id]) {
      end_at(id);
    }
    return depth[id] + latency;
  };
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    const Scalar& scalar = kernel[id];
    if (is_reduction(scalar.op) || (scalar.axes & last.axis_set()) == 0) continue;
    int done = info(scalar.op).cpu_latency;
    for (const ScalarId operand : scalar.operands) done = std::max(done, after(operand, info(scalar.op).cpu_latency));
    depth[id] = at_hand[id] ? 0 : done;
  }
  for (const Store& store : kernel.stores) {
    if (is_narrow(kernel.buffers[store.buffer].dtype)) after(store.value, kHalfStoreLatency);
  }
  if (const std::vector<Store> whole = whole_stores(kernel); schedule.streams && whole.size() > 1) {
    for (const Store& store : whole) {
      if (!listed[store.value]) end_at(store.value);
    }
  }
  if (!ends.empty() &&
      decisions.choose_among<"stages", "on">(
          "on",
          because<"{} values end chains of {} cycles, or are streamed beside others">(ends.size(), kMaxLoopLatency),
          {"off"}) == "on")
    schedule.splits = std::move(ends);
}

}  // namespace kerf::cpu
