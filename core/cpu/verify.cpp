#include "core/cpu/verify.h"

#include <algorithm>

#include "core/cpu/nest.h"
#include "core/kernel/scans.h"
#include "core/schedule/factors.h"
#include "core/schedule/requirements.h"
#include "core/schedule/rules.h"

namespace kerf::cpu {
namespace {

void check_digits(const Kernel& kernel, const Group& digits, bool is_last, bool may_unroll) {
  const Factors group = factors_of(digits);
  require(group.threads == 1, "'{}' has a warp or thread digit; on a CPU the threads take tasks", group.name);
  require(digits == group.on_cpu(),
          "on a CPU, '{}' is task(N) serial(*) unroll(N) vector(N) or task(*) strip(N) vector(N), or a part of one, "
          "and needs no peeling",
          group.name);
  require(is_last || group.vector == 1, "only the last group may have a vector digit, not '{}'", group.name);
  if (group.serial) {
    require(
        group.unroll <= (may_unroll ? kMaxUnrolled : 1),
        "of the serial groups only the last, or the last swept, may be unrolled, up to {} times; '{}' has unroll({})",
        kMaxUnrolled, group.name, group.unroll);
  } else {
    require(group.blocks == kOpen || (group.blocks == 1 && kernel.elements(group.axis_set()) <= group.tile()),
            "'{}' needs serial(*) or task(*), unless one tile covers it", group.name);
  }
}

void check_transposes(const Kernel& kernel, const Schedule& schedule) {
  const Tiling& tiling = schedule.tiling;
  const auto is_side = [](const Group& group) { return !group.loops() && group.axes.size() == 1; };
  require(tiling.size() >= 2 && std::all_of(tiling.end() - 2, tiling.end(), is_side),
          "to put a tile on the stack, the last two groups must have one axis each and no serial digit");
  const int across = tiling[tiling.size() - 2].axes[0];
  const int along = tiling.back().axes[0];
  for (const Keep& keep : schedule.keeps) {
    const Scalar& load = kernel[keep.value];
    require(keep.space() == Space::kStack && load.op == Op::kLoad && load.mask.empty() &&
                crossing_stride(kernel, load.index, across, along),
            "{} cannot be kept: only a plain load that is contiguous along ${} can, on the stack",
            describe(kernel, keep.value), across);
  }
  for (const auto& [id, placement] : schedule.tiled_stores) {
    const Store& store = kernel.stores[id];
    require(
        placement.space == Space::kStack && store.axes == kernel.all_axes() && store.mask.empty() &&
            crossing_stride(kernel, store.offset, across, along),
        "store {} cannot pass through a tile: it must be on the stack, have every axis, and be contiguous along ${}",
        id, across);
  }
}

void check_sweeps(const Kernel& kernel, const Schedule& schedule) {
  const Sweeps sweeps = checked_sweeps(kernel, schedule);
  require(sweeps.outer == 0 || sweeps.reduces_columns(kernel),
          "on a CPU, a reduction is over the swept axes or over all the others");
  const Nest nest(kernel, schedule);
  const Tiling& tiling = schedule.tiling;
  const int last = static_cast<int>(tiling.size()) - 1;
  for (const int group : nest.swept)
    require(tiling[group].loops(), "'{}' is swept, so it must be serial", tiling[group].name);
  for (const int group : nest.outer)
    require(tiling[group].loops(), "'{}' lies around the sweeps, so it must be serial", tiling[group].name);
  require(nest.strip.empty() || (nest.strip == Groups{last} && !tiling[last].loops()),
          "only the last group may lie inside the sweeps, and it has no serial digit");
  const Group& swept = tiling[schedule.swept];
  require(!kernel.has(OpKind::kSort) || (nest.strip.empty() && kernel.elements(sweeps.swept) <= INT32_MAX),
          "a sorted row is the last group, and has under 2^31 elements");
  require(
      (!kernel.has(OpKind::kScan) && !kernel.has(OpKind::kSort)) ||
          (in_index_order(kernel, sweeps.swept) == swept.axes && !nest.is_split && sweeps.outer == 0),
      "'{}' must have all the axes of the scans and sorts in their order, no task digit, and no reduction across it",
      swept.name);
  require(schedule.tiled_stores.empty(), "only a kernel without reductions stores through a tile");
  require(sweeps.outer_reductions.empty() || (last == 1 && nest.outer == Groups{0} && !nest.is_split),
          "a reduction over the rows needs two groups: the rows, and then the swept one without a task digit");
  require(schedule.prefetch < std::ssize(sweeps.list) &&
              (schedule.prefetch < 0 || (!nest.outer.empty() && nest.strip.empty())),
          "prefetch needs a group around the sweeps, none inside them, and a sweep below {}", sweeps.list.size());

  const AxisSet inside = nest.swept_axes | tiling[last].axis_set();
  for (const Keep& keep : schedule.keeps) {
    const Scalar& value = kernel[keep.value];
    require(
        keep.space() != Space::kStack || (!nest.is_split && sweeps.is_wide(value) && (value.axes & inside) == inside),
        "{} cannot be kept on the stack: that needs rows without a task digit, and a value that varies in every loop "
        "of a sweep",
        describe(kernel, keep.value));
  }
}

}  // namespace

void check(const Kernel& kernel, const Schedule& schedule, InstructionSet set) {
  require(schedule.layouts.empty() && schedule.blocks_per_sm == 0, "layouts and blocks_per_sm are only for a GPU");
  const std::vector<int> lanes = legal_lanes(kernel, set);
  require(std::ranges::count(lanes, schedule.tiling.back().vector()) > 0,
          "the vector of the last group is {}; with these types and instructions it is {}",
          schedule.tiling.back().vector(), fmt::join(lanes, " or "));
  if (kernel.has(Op::kDot)) return check_dots(kernel, schedule);
  const auto check_space = [](const Placement& placement) {
    require(placement == Placement{Space::kStack} || placement == Placement{Space::kRecompute},
            "on a CPU a value is on the stack, or it is recomputed; registers and shared memory are only for a GPU");
  };
  std::ranges::for_each(schedule.keeps, check_space, &Keep::placement);
  std::ranges::for_each(schedule.tiled_stores, check_space, &TiledStore::placement);
  const int last = static_cast<int>(schedule.tiling.size()) - 1;
  for (int at = 0; at <= last; ++at) {
    const bool before_strip = at + 1 == last && at == schedule.swept && !schedule.tiling[last].loops();
    check_digits(kernel, schedule.tiling[at], at == last, at == last || before_strip);
  }
  require(schedule.tiling.back().loops() || schedule.splits.empty(), "a split needs a serial last group");
  if (!reduced_axis_sets(kernel).empty()) {
    check_sweeps(kernel, schedule);
  } else {
    require(schedule.prefetch < (transposes(schedule) ? 1 : 0),
            "the kernel has no reduction, so it has no sweep; only one with a tile on the stack takes prefetch 0");
    if (transposes(schedule)) check_transposes(kernel, schedule);
  }
  check_stack(stack_bytes(kernel, schedule));
}

void check_stack(int64_t bytes) {
  require(bytes <= kMaxStackBytes, "a task may need {} bytes of stack, and may have {}", bytes, kMaxStackBytes);
}

}  // namespace kerf::cpu
