#include "core/cuda/resources.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "core/cuda/sort.h"
#include "core/schedule/flat.h"
#include "core/schedule/target.h"

namespace kerf {
namespace {

// For a reduction over the swept axes, which a cluster merges, or an outer one; and all that it keeps of a tile.
int64_t scratch_slots(const Tiling& tiling, const Scalar& reduction, bool is_outer) {
  const Groups reduced = is_outer ? groups_across(tiling, reduction.axes) : groups_along(tiling, reduction.reduced);
  const Groups kept = is_outer ? groups_along(tiling, reduction.axes) : groups_across(tiling, reduction.reduced);
  const int parts = thread_merge(tiling, reduced).parts * (is_outer ? 1 : cluster_size(tiling));
  return parts == 1 ? 0 : parts * tile_elements(tiling, kept);
}

int64_t padding_period(const Schedule& schedule, const SharedLayout& layout, const Groups& order) {
  return layout.period > 0 ? layout.period : schedule.tiling[order.back()].tile();
}

int64_t tile_bytes(const Schedule& schedule, const Placement& placement, const Scalar& value) {
  if (const Tiling& layout = schedule.layouts[placement.layout].tiling; is_flat(layout))
    return layout[0].tile() * size_of(slot_type(value));
  const Groups order = tile_order(schedule, placement);
  const int64_t elements = tile_elements(schedule.tiling, order);
  const int64_t padding = elements / padding_period(schedule, placement.shared, order) * placement.shared.pad;
  return (elements + padding) * size_of(slot_type(value));
}

}  // namespace

ThreadMerge thread_merge(const Tiling& tiling, const Groups& groups) {
  std::vector<ThreadMerge::Run> runs;
  for (const Binding binding : {Binding::kThread, Binding::kWarp}) {
    for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
      const ThreadMerge::Run run{thread_stride(tiling, *group, binding),
                                 static_cast<int>(tiling[*group].product(binding))};
      if (!runs.empty() && runs.back().stride * runs.back().count == run.stride) {
        runs.back().count *= run.count;
      } else if (run.count > 1) {
        runs.push_back(run);
      }
    }
  }
  ThreadMerge merge;
  for (const auto [stride, count] : runs) {
    // Shuffles pair lanes that differ in one bit.
    const int lanes = kWarp % stride == 0 ? std::gcd(count, kWarp / stride) : 1;
    if (lanes > 1) merge.shuffles.push_back({stride, lanes});
    if (count > lanes) merge.others.push_back({stride * lanes, count / lanes});
    merge.lanes *= lanes;
    merge.parts *= count / lanes;
  }
  return merge;
}

std::optional<Owners> owners_of_results(const Tiling& tiling, AxisSet swept) {
  // As many as the shuffles and the barrier of the owners cost.
  constexpr int kMostMerges = 8;
  const ThreadMerge merge = thread_merge(tiling, groups_along(tiling, swept));
  const int threads = thread_count(tiling);
  const int64_t results = tile_elements(tiling, groups_across(tiling, swept));
  const int64_t each = results * merge.lanes * merge.parts / threads;
  if (results > threads || merge.parts == 1 ||
      each * ceil_div(merge.parts * cluster_size(tiling), merge.lanes) <= kMostMerges)
    return std::nullopt;
  const auto per_result = static_cast<int>(std::bit_floor<uint64_t>(std::min<int64_t>(threads / results, kWarp)));
  const int per_warp = kWarp / per_result;
  return Owners{static_cast<int>(results), per_result, static_cast<int>(ceil_div(results, per_warp) | 1) * per_warp};
}

bool is_cooperative(const Schedule& schedule, const Sweeps& sweeps) {
  bool is_split = false;
  bool rows_loop = false;
  for (const Group& group : schedule.tiling) {
    const bool is_swept = (group.axis_set() & sweeps.swept) != 0;
    is_split = is_split || (is_swept && group.is_on_grid());
    rows_loop = rows_loop || (!is_swept && group.loops());
  }
  return schedule.finish >= 0 || (is_split && (sweeps.list.size() > 1 || rows_loop));
}

Groups tile_order(const Schedule& schedule, const Placement& placement) {
  Groups order;
  for (const std::string& name : placement.shared.order) order.push_back(find_group(schedule.tiling, name));
  if (!order.empty()) return order;
  for (const Group& group : schedule.layouts[placement.layout].tiling)
    order.push_back(find_group(schedule.tiling, group.name));
  return order;
}

Index tile_slot(const Schedule& schedule, const Placement& placement, const std::vector<Index>& positions) {
  const SharedLayout& layout = placement.shared;
  const Groups order = tile_order(schedule, placement);
  Index row;
  for (size_t at = 0; at + 1 < order.size(); ++at) row = row * schedule.tiling[order[at]].tile() + positions[at];
  const int64_t width = schedule.tiling[order.back()].tile();
  Index column = positions.back();
  if (layout.skew > 0)
    column = (column / layout.skew + row) % (width / layout.skew) * layout.skew + column % layout.skew;
  const Index dense = row * width + column;
  return dense + dense / padding_period(schedule, layout, order) * layout.pad;
}

bool has_slots_by_position(const Group& group, const Scalar& value, AxisSet swept) {
  return (group.is_peeled || !group.is_whole()) && (swept & ~value.axes) == 0;
}

Size row_slots(const Kernel& kernel, const Group& group, const Scalar& value, AxisSet swept) {
  if (has_slots_by_position(group, value, swept)) return group.share_of_block(kernel);
  return kernel.extent(axes_in(value.axes & group.axis_set()));
}

SharedMemory allocate_shared_memory(const Kernel& kernel, const Schedule& schedule) {
  SharedMemory memory;
  const auto allocate = [&](const Size& bytes) {
    return std::exchange(memory.bytes, memory.bytes + (bytes.value() % kMaxAccessBytes == 0
                                                           ? bytes
                                                           : ceil_div(bytes, kMaxAccessBytes) * kMaxAccessBytes));
  };
  const Tiling& tiling = schedule.tiling;
  const AxisSet swept = swept_axes(kernel, schedule);

  // Fixed sizes first, so that their offsets are constants.
  if (kernel.has(OpKind::kScan) && tiling[schedule.swept].is_on_grid()) memory.turn = allocate(size_of(DType::kI32));
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    if (is_scan(kernel[id].op) && tiling[schedule.swept].has(Binding::kWarp)) {
      const int64_t bytes = tile_elements(tiling, groups_across(tiling, swept)) * accumulator_bytes(kernel, kernel[id]);
      memory.results[id] = allocate(tiling[schedule.swept].product(Binding::kWarp) * bytes);
      if (!tiling[schedule.swept].is_whole()) memory.inboxes[id] = allocate(bytes);
    }
    if (!is_reduction(kernel[id].op)) continue;
    const bool is_outer = kernel[id].reduced != swept;
    const int bytes = accumulator_bytes(kernel, kernel[id]);
    int64_t slots = scratch_slots(tiling, kernel[id], is_outer);
    if (const std::optional<Owners> owners = is_outer ? std::nullopt : owners_of_results(tiling, swept)) {
      slots = int64_t{thread_merge(tiling, groups_along(tiling, swept)).parts} * owners->pitch;
      memory.results[id] = allocate(owners->results * bytes);
      if (cluster_size(tiling) > 1) memory.inboxes[id] = allocate(cluster_size(tiling) * owners->pitch * bytes);
    }
    if (is_outer && schedule.finish >= 0)
      slots = std::max(slots, scratch_slots(schedule.layouts[schedule.finish].tiling, kernel[id], true));
    if (slots > 0) memory.scalars[id] = allocate(slots * bytes);
  }
  for (const Sort& sort : sorts_of(kernel))
    memory.scalars[sort.results[0]] = allocate(cuda::shared_bytes_of(kernel, schedule, sort));
  for (const auto& [store, placement] : schedule.tiled_stores)
    memory.stores[store] = allocate(tile_bytes(schedule, placement, kernel[kernel.stores[store].value]));
  for (const Keep& keep : schedule.keeps) {
    if (keep.space() == Space::kShared && keep.changes_layout())
      memory.tiles[keep.value] = allocate(tile_bytes(schedule, keep.placement, kernel[keep.value]));
  }
  for (const Keep& keep : schedule.keeps) {
    if (keep.space() != Space::kShared || keep.changes_layout()) continue;
    const Scalar& value = kernel[keep.value];
    Size slots = tile_elements(tiling, groups_across(tiling, swept));
    for (const int group : groups_along(tiling, swept)) slots = slots * row_slots(kernel, tiling[group], value, swept);
    memory.scalars[keep.value] = allocate(slots * size_of(value.storage_type()));
  }
  return memory;
}

}  // namespace kerf
