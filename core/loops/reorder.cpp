#include "core/loops/reorder.h"

#include <algorithm>

namespace kerf {
namespace {

// The only unrolled group, if it is nothing but `steps` steps.
const Coordinates::Digits* whole_unrolled_group(const Coordinates& coordinates, const Groups& groups, int64_t steps) {
  const auto is_unrolled = [&](int group) { return coordinates[group].group.unroll() > 1; };
  if (std::ranges::count_if(groups, is_unrolled) != 1) return nullptr;
  const Coordinates::Digits& digits = coordinates[*std::ranges::find_if(groups, is_unrolled)];
  const bool is_whole = digits.group.digits.size() == 1 && digits.group.unroll() == steps && same(digits.extent, steps);
  return is_whole && digits.tile_start == 0 ? &digits : nullptr;
}

}  // namespace

std::optional<Reordering> reorder(const Coordinates& coordinates, const Groups& groups, const Place& place) {
  const Index lane = coordinates.lane(groups);
  const Size stride = place.offset.coefficient_of(lane);
  if (coordinates.has_whole_vectors() || stride.is_dynamic() || same(stride, 0) || same(stride, 1) ||
      !coordinates.lane_mask(groups).empty())
    return std::nullopt;
  const std::optional<Mask> mask = shared_by_lanes(place.mask, lane);
  Index start = place.offset + lane * (stride * -1);
  if (!mask || start.uses(lane)) return std::nullopt;

  Reordering order{.slot = lane * stride.value()};
  if (const int64_t steps = std::abs(stride.value()); steps > 1) {
    const Coordinates::Digits* digits = whole_unrolled_group(coordinates, groups, steps);
    if (digits == nullptr) return std::nullopt;
    const Size step = start.coefficient_of(digits->position);
    start = start + digits->position * (step * -1);
    const auto varies = [&](const Index& index) { return index.uses(digits->position) || index.uses(digits->unroll); };
    if ((!same(step, 1) && !same(step, -1)) || varies(start) || std::ranges::any_of(*mask, varies, &Condition::index))
      return std::nullopt;
    order.slot = order.slot + digits->unroll * step.value();
    order.last_step = {{digits->unroll, steps - 1, false}};
  }
  start = start + order.slot.min();
  order.slot = order.slot + -order.slot.min();
  const Index run(Variable{.name = "?", .extent = order.length()});
  order.access = vectorize(start + run, *mask, run, place.dtype, place.alignment);
  return order;
}

}  // namespace kerf
