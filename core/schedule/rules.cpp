#include "core/schedule/rules.h"

#include <algorithm>
#include <set>

#include "core/kernel/scatter.h"
#include "core/schedule/flat.h"
#include "core/schedule/requirements.h"

namespace kerf {
namespace {

// Far beyond any tensor, and far from overflowing.
constexpr int64_t kMaxReach = int64_t{1} << 60;

void check_groups(const Tiling& tiling) {
  for (const Group& group : tiling) {
    require(std::ranges::count(tiling, group.name, &Group::name) == 1, "two groups are named '{}'", group.name);
    require(std::ranges::count(group.digits, kOpen, &Digit::extent) <= 1, "only one digit of '{}' may be open (*)",
            group.name);
    require(group.reach() <= kMaxReach, "the digits of '{}' multiply to over 2^60", group.name);
    require(std::ranges::all_of(group.digits,
                                [&](const Digit& digit) {
                                  return digit.binding != Binding::kVector || &digit == &group.digits.back();
                                }),
            "a vector is consecutive elements, so it must be the last digit of '{}'", group.name);
  }
}

// Each place must meet its indices in one thread or task, and in their order.
void check_walk(const Kernel& kernel, const Tiling& tiling) {
  const std::vector<int> ordered = ordered_axes(kernel);
  if (ordered.empty()) return;
  const Group& group = tiling[groups_along(tiling, axis_bit(ordered[0]))[0]];
  require(std::ranges::search(group.axes, ordered).size() == ordered.size() && group.is_whole() && group.threads() == 1,
          "indices may repeat, so '{}' must have the axes ${} together, and no block, task, warp or thread digit",
          group.name, fmt::join(ordered, " $"));
  require(
      std::ranges::is_partitioned(group.digits, &Digit::is_outer) && std::ranges::none_of(tiling, &Group::is_peeled),
      "indices may repeat, so the serial digits of '{}' must come first, and no group may be peeled", group.name);
}

}  // namespace

void check_references(const Kernel& kernel, const Schedule& schedule) {
  const auto check_value = [&](ScalarId id) {
    require(id < kernel.size(), "there is no %{}; the kernel's values end at %{}", id, kernel.size() - 1);
  };
  const auto check_store = [&](int id) {
    require(id < std::ssize(kernel.stores), "there is no store {}; the kernel's end at {}", id,
            kernel.stores.size() - 1);
  };
  std::set<std::pair<ScalarId, bool>> kept;
  for (const Keep& keep : schedule.keeps) {
    check_value(keep.value);
    require(kept.emplace(keep.value, keep.changes_layout()).second, "%{} is kept twice", keep.value);
  }
  std::ranges::for_each(schedule.splits, check_value);
  std::set<int> stored;
  for (const TiledStore& tiled : schedule.tiled_stores) {
    check_store(tiled.store);
    require(!kernel.stores[tiled.store].is_scattered, "store {} is a scatter, so it cannot pass through a tile",
            tiled.store);
    require(stored.insert(tiled.store).second, "store {} is placed twice", tiled.store);
  }

  std::vector<int> axes;
  for (const Group& group : schedule.tiling) {
    axes.insert(axes.end(), group.axes.begin(), group.axes.end());
    if (group.anchor) group.anchor->is_store ? check_store(group.anchor->id) : check_value(group.anchor->id);
  }
  require(!schedule.tiling.empty() && std::ranges::is_permutation(axes, axes_in(kernel.all_axes())),
          "the groups must name each of the kernel's {} axes once", kernel.axes.size());
  check_groups(schedule.tiling);
  check_walk(kernel, schedule.tiling);
  for (const ThreadLayout& layout : schedule.layouts) {
    check_groups(layout.tiling);
    if (is_flat(layout.tiling) && layout.tiling[0].axes == axes) continue;
    for (const Group& group : layout.tiling) {
      const int tiled = find_group(schedule.tiling, group.name);
      require(tiled >= 0 && schedule.tiling[tiled].axes == group.axes,
              "the layout '{}' has a group '{}' that the tiling lacks", layout.name, group.name);
    }
  }
  const bool swizzles =
      std::ranges::any_of(schedule.keeps, [](const Keep& keep) { return keep.placement.shared.swizzle > 0; }) ||
      std::ranges::any_of(schedule.tiled_stores,
                          [](const TiledStore& tiled) { return tiled.placement.shared.swizzle > 0; });
  require(kernel.has(Op::kDot) || (!swizzles && schedule.instruction == Instruction::kFma && schedule.stages == 1 &&
                                   schedule.band == 1 && !schedule.has_tensor_copies),
          "multiply, stages, band, copies and swizzle are only for a kernel with dots");
  require(schedule.swept < 0 || !reduced_axis_sets(kernel).empty(),
          "the kernel has no reduction, so it sweeps no group");
}

Sweeps checked_sweeps(const Kernel& kernel, const Schedule& schedule) {
  require(schedule.swept >= 0, "a kernel with reductions must sweep a group that it reduces");
  const AxisSet swept = swept_axes(kernel, schedule);
  require(swept != 0, "no reduction is over the axes of the swept group '{}'", schedule.tiling[schedule.swept].name);
  for (const int group : groups_along(schedule.tiling, swept)) {
    require((schedule.tiling[group].axis_set() & ~swept) == 0, "'{}' is swept, so it must have only reduced axes",
            schedule.tiling[group].name);
  }
  OrRefusal<Sweeps> sweeps = plan_sweeps(kernel, swept);
  if (const auto* refusal = std::get_if<Refusal>(&sweeps)) throw Refusal(*refusal);
  return std::get<Sweeps>(std::move(sweeps));
}

bool needs_wide_index(const Kernel& kernel, const Schedule& schedule) {
  const auto overhangs_far = [&](const Group& group) {
    return kernel.elements(group.axis_set()) + group.slack() + group.reach() > INT32_MAX;
  };
  if (kernel.index_bound() > INT32_MAX || std::ranges::any_of(schedule.tiling, overhangs_far)) return true;
  for (const ThreadLayout& layout : schedule.layouts) {
    if (std::ranges::any_of(layout.tiling, overhangs_far)) return true;
  }
  // The blocks that share a dot's terms leave whole tiles.
  if (kernel.has(Op::kDot) && schedule.swept >= 0) {
    const Tiling& tiling = schedule.tiling;
    const auto tile = static_cast<double>(tile_elements(tiling, groups_across(tiling, swept_axes(kernel, schedule))));
    return tiling[schedule.swept].is_on_grid() && static_cast<double>(block_count(kernel, tiling)) * tile > INT32_MAX;
  }
  // Each block along some axes leaves a partial result for every element of the others.
  const auto has_many_partials = [&](AxisSet axes) {
    auto entries = static_cast<double>(kernel.elements(kernel.all_axes() & ~axes));
    for (const int group : groups_along(schedule.tiling, axes))
      entries *= static_cast<double>(schedule.tiling[group].block_count(kernel));
    return entries > INT32_MAX;
  };
  return std::ranges::any_of(reduced_axis_sets(kernel), has_many_partials);
}

}  // namespace kerf
