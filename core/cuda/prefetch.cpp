#include "core/cuda/prefetch.h"

#include "core/schedule/requirements.h"

namespace kerf::cuda {

// Of an asynchronous copy.
constexpr int kLeastCopyBytes = 4;

// A vector at an end of a row is copied element by element, which waits for memory. Where the neighbouring rows touch
// it and nothing writes them, it is copied whole instead.
static bool may_read_neighbours(const Kernel& kernel, ScalarId load) {
  return aligned_row_start(kernel, {.axes = axes_in(kernel.all_axes()), .anchor = Anchor{load}}) == Index() &&
         std::ranges::none_of(kernel.stores, [&](const Store& store) { return kernel.overwrites_input(store); });
}

Prefetch::Prefetch(const Kernel& kernel, const Schedule& schedule, const Coordinates& coordinates)
    : kernel_(kernel),
      coordinates_(coordinates),
      lane_(coordinates.lane(coordinates.all_groups())),
      lane_mask_(coordinates.lane_mask(coordinates.all_groups())) {
  const Groups rows = groups_across(schedule.tiling, swept_axes(kernel, schedule));
  if (std::ranges::any_of(rows, [&](int group) { return schedule.tiling[group].loops(); })) {
    rows_ = &coordinates[rows[0]];
    require(rows.size() == 1 && rows_->loops.size() == 1 && rows_->group.unroll() == 1 && !rows_->group.is_peeled &&
                rows_->tile_start == rows_->loops[0].counter,
            "to be prefetched in a loop, the rows must be one group that starts with serial(*), and is neither "
            "unrolled nor peeled");
  }
  for (const Keep& keep : schedule.keeps) {
    const Scalar& load = kernel[keep.value];
    if (keep.space() != Space::kShared || load.op != Op::kLoad) continue;
    if (rows_ != nullptr && load.axes == swept_axes(kernel, schedule)) {
      weights_.push_back(keep.value);
      continue;
    }
    const int64_t lanes = lane_.max() + 1;
    const int64_t bytes = lanes * size_of(kernel.buffers[load.source].dtype);
    const bool is_plain = load.operands.empty() && load.mask.empty() && load.axes == kernel.all_axes() &&
                          (lane_mask_.empty() || load.index.digit_count() == 0);
    require(is_plain && access_to(keep.value).width == lanes && bytes >= kLeastCopyBytes &&
                load.storage_type() == kernel.buffers[load.source].dtype,
            "{} cannot be prefetched: that needs a plain load with whole vectors of {} bytes or more",
            describe(kernel, keep.value), kLeastCopyBytes);
    loads_.push_back(keep.value);
  }
  require(!loads_.empty(), "only loads that are kept in shared are prefetched, and there are none");
}

VectorAccess Prefetch::access_to(ScalarId load) const {
  const Buffer& buffer = kernel_.buffers[kernel_[load].source];
  return vectorize(coordinates_.flattening().apply(kernel_[load].index), {}, lane_, buffer.dtype, buffer.alignment);
}

loops::Block Prefetch::copy(const Scope& scope, bool is_next) const {
  const auto of_first_lane = [&](const Index& index) { return lane_ == 0 ? index : index.substitute(lane_, 0); };
  loops::Block copies;
  for (const ScalarId load : loads_) {
    Index offset = access_to(load).offset;
    // The start of a row with a head is behind a name, but the next row's head is the same.
    if (is_next && lane_mask_.size() > 1) {
      offset = offset + kernel_[load].index.coefficient_of(kernel_.axis(rows_->group.axes[0])) * rows_->loops[0].step;
    } else if (is_next) {
      offset = offset.substitute(rows_->position, rows_->position + rows_->loops[0].step);
    }
    const Place& slot = scope.shared.at(load);
    loops::Call call{lane_mask_.empty() ? "copy_async" : "copy_within",
                     {std::to_string(lane_.max() + 1)},
                     {loops::Pointer{slot.memory, of_first_lane(slot.offset)},
                      loops::Pointer{scope.buffer_names[kernel_[load].source], offset}}};
    if (!lane_mask_.empty()) {
      const bool is_dense = may_read_neighbours(kernel_, load);
      call.arguments.emplace_back(is_dense ? offset : of_first_lane(lane_mask_.back().index));
      call.arguments.emplace_back(Index(is_dense ? product(kernel_.axes) : lane_mask_.back().bound));
    }
    copies.push_back({std::move(call)});
  }
  return copies;
}

loops::Block Prefetch::next_row(const Scope& scope) const {
  if (rows_ == nullptr) return {};
  return loops::guarded({{rows_->position + rows_->loops[0].step, rows_->extent}}, copy(scope, true));
}

}  // namespace kerf::cuda
