#include "core/loops/vectorize.h"

#include <numeric>

namespace kerf {

void Flattening::add_group(const Kernel& kernel, const std::vector<int>& axes, const Index& start, const Index& lane) {
  Shape extents;
  for (const int axis : axes) extents.push_back(kernel.axes[axis]);
  Index position = start;
  if (lane != 0) {
    position = whole_ = Index(Variable{.name = "?", .extent = product(extents)});
    with_lane_ = start + lane;
  }
  const std::vector<Index> digits = unflatten(position, extents);
  for (size_t at = 0; at < axes.size(); ++at) axes_[axes[at]] = digits[at];
}

Index Flattening::apply(const Index& index) const {
  const Index joined = index.substitute([&](const Variable& variable) {
    const auto axis = variable.role == Variable::Role::kAxis ? axes_.find(variable.id) : axes_.end();
    return axis == axes_.end() ? std::nullopt : std::optional(axis->second);
  });
  Index flat = joined.substitute(whole_, with_lane_);
  const auto& [sum, simpler] = identity_;
  if (sum.terms().empty()) return flat;
  const Index rest = flat + sum * -1;
  return rest.terms().size() + sum.terms().size() == flat.terms().size() ? rest + simpler : flat;
}

Mask Flattening::apply(Mask mask) const {
  for (Condition& condition : mask) condition.index = apply(condition.index);
  return mask;
}

std::optional<Mask> shared_by_lanes(Mask mask, const Index& lane) {
  for (Condition& condition : mask) {
    Index step = lane * condition.index.coefficient_of(lane);
    condition.index = condition.index + step * -1;
    // Where the lanes count down, the last one is the least.
    if (const int64_t least = step.min(); least < 0 && !step.is_dynamic()) {
      condition.bound = condition.bound - condition.index.offset() - least;
      condition.index = condition.index + condition.index.offset() * -1;
      step = step + -least;
    }
    // Index and bound are both on a grid that the lanes cannot cross.
    const int64_t grid = std::gcd(condition.index.multiple(), condition.bound.multiple());
    if (condition.index.uses(lane) || step.is_dynamic() || (step.max() > 0 && step.max() >= grid)) return std::nullopt;
  }
  return mask;
}

VectorAccess vectorize(const Index& offset, const Mask& mask, const Index& lane, DType dtype, int alignment,
                       const Index& aligned) {
  const Size stride = offset.coefficient_of(lane);
  const Index first = offset + lane * (stride * -1);
  const std::optional<Mask> common = shared_by_lanes(mask, lane);
  if (!common || first.uses(lane) || (!same(stride, 0) && !same(stride, 1)))
    return {VectorAccess::Form::kScattered, 1, offset, mask};
  if (same(stride, 0)) return {VectorAccess::Form::kSame, 1, first, *common};
  const auto width_at = [&](const Index& from_base, int base_alignment) {
    const int64_t widest = std::max(std::min(base_alignment, kMaxAccessBytes) / size_of(dtype), 1);
    return static_cast<int>(std::gcd(from_base.multiple(), std::gcd(widest, lane.max() + 1)));
  };
  const int width =
      std::max(width_at(first, alignment), aligned == 0 ? 1 : width_at(first + aligned * -1, kMaxAccessBytes));
  return {VectorAccess::Form::kContiguous, width, first, *common};
}

}  // namespace kerf
