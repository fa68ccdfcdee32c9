#include "schedulers/cuda/matmul_shapes.h"

#include <algorithm>
#include <bit>

#include "core/cuda/dots/plan.h"
#include "schedulers/cuda/matmul_cost.h"

namespace kerf {
namespace {

using enum DotOperand::Part;
using enum Instruction;

constexpr std::array kTileExtents = {8, 16, 32, 48, 64, 80, 96, 128, 160, 192, 224, 256};
constexpr std::array kDepths = {8, 16, 32, 64, 128, 256, 512};
constexpr int kDeepestOfOneWarp = 256;
constexpr std::array kWarpCounts = {1, 2, 4, 8, 12, 16};
constexpr std::array kSplits = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128};
constexpr int kMostStages = 8;
// A taller tile has rows enough for all warps.
constexpr int kMostRowsOfSharedTerms = 32;

class ShapeFinder {
 public:
  ShapeFinder(const DotProblem& problem, bool all)
      : problem_(problem),
        kernel_(problem.kernel),
        target_(problem.target),
        dots_(problem.dots),
        all_(all),
        rows_(problem.planned(dots_.rows)),
        columns_(problem.planned(dots_.columns)),
        terms_(problem.planned(dots_.swept)),
        cost_(problem) {}

  std::vector<DotShape> find() {
    const int narrow = is_narrow(problem_.type()) + is_narrow(problem_.last_type());
    for (const Instruction instruction : {kFma, kMma, kWgmma}) {
      if ((narrow > 0) == (instruction == kFma)) continue;
      if (instruction == kWgmma && (target_.compute_capability != 90 || narrow < 2 || widens())) continue;
      const int least = instruction == kFma ? cuda::kQuads : cuda::kFragmentExtent;
      for (const int rows : extents_for(rows_, instruction == kWgmma ? cuda::kWarpgroup / 2 : least)) {
        for (const int columns : dots_.outer.empty() ? std::vector{least} : extents_for(columns_, least))
          add_depths({instruction, rows, columns});
      }
    }
    return std::move(shapes_);
  }

 private:
  bool widens() const { return std::ranges::any_of(problem_.operands, &DotOperand::is_widened); }

  // Up to the first that covers the extent.
  std::vector<int> extents_for(int64_t extent, int multiple) const {
    std::vector<int> extents;
    for (const int tile : kTileExtents) {
      if (tile % multiple == 0 && (all_ || extents.empty() || extents.back() < extent)) extents.push_back(tile);
    }
    return extents;
  }

  void add_depths(DotShape shape) {
    const int bytes = widens() ? 1 : size_of(problem_.last_type());
    // A shorter row of a tile is less than a sector.
    const int least = std::max(cuda::kFragmentBytes / bytes, dots_.inner.empty() ? kDepths[0] : cuda::kFragmentExtent);
    for (const int depth : kDepths) {
      if (depth < least || (depth > least && depth >= 2 * terms_ && !all_)) continue;
      shape.depth = depth;
      for (shape.term_warps = 1; shape.term_warps * least <= depth; shape.term_warps *= 2) {
        if (shape.term_warps > 1 && !may_share_terms(shape)) break;
        if (depth / shape.term_warps <= kDeepestOfOneWarp) add_warps(shape);
      }
    }
  }

  // As with splits, that gains nothing once the tiles fill the device.
  bool may_share_terms(const DotShape& shape) const {
    return dots_.inner.empty() && shape.instruction != kWgmma &&
           (all_ || (shape.rows <= kMostRowsOfSharedTerms && tiles_of(shape) < 2 * int64_t{target_.multiprocessors}));
  }

  int64_t tiles_of(const DotShape& shape) const {
    return problem_.planned(dots_.batch) * ceil_div(rows_, shape.rows) * ceil_div(columns_, shape.columns);
  }

  void add_warps(DotShape shape) {
    for (const int warps : kWarpCounts) {
      shape.warps = warps;
      for (shape.column_warps = 1; warps % (shape.column_warps * shape.term_warps) == 0; shape.column_warps *= 2) {
        if (has_whole_fragments(shape)) add_pipelines(shape);
      }
    }
  }

  bool has_whole_fragments(const DotShape& shape) const {
    if (shape.column_warps > 1 && (shape.instruction == kWgmma || !dots_.inner.empty())) return false;
    if (shape.instruction == kWgmma) return shape.rows == shape.warps * cuda::kFragmentExtent;
    const int least = shape.instruction == kFma ? cuda::kQuads : cuda::kFragmentExtent;
    return std::has_single_bit<unsigned>(shape.warps) && shape.rows % (shape.row_warps() * least) == 0 &&
           shape.columns % (shape.column_warps * least) == 0;
  }

  void add_pipelines(DotShape shape) {
    const bool can_copy_tensors = shape.instruction == kWgmma &&
                                  cuda::has_room_for_maps(kernel_, problem_.operands.size()) &&
                                  std::ranges::all_of(problem_.operands, &DotOperand::has_tensor_map);
    for (const bool has_tensor_copies : {true, false}) {
      if (has_tensor_copies ? !can_copy_tensors : can_copy_tensors && !all_) continue;
      shape.has_tensor_copies = has_tensor_copies;
      const std::optional<DotTurn> turn = cost_.turn_of(shape);
      const int threads = shape.warps * kWarp;
      if (!turn || turn->registers > target_.registers_per_thread(threads, 1)) continue;
      for (shape.stages = 1; shape.stages <= kMostStages; ++shape.stages) {
        // Each array may end short of a period of the swizzle.
        const int64_t shared = turn->fixed_bytes + turn->scratch_bytes + turn->stage_bytes * shape.stages +
                               turn->computed_bytes * std::min(shape.stages, 2) + cuda::kSwizzlePeriod * turn->arrays;
        if (shared > target_.shared_per_block) break;
        shape.residents = target_.resident_blocks(threads, shared);
        while (turn->registers > target_.registers_per_thread(threads, shape.residents)) --shape.residents;
        add_splits(shape, *turn);
      }
    }
  }

  void add_splits(DotShape shape, const DotTurn& turn) {
    const int64_t tiles = tiles_of(shape);
    for (const int splits : kSplits) {
      // Partial sums cost memory, and gain nothing once the device is full.
      const bool is_useful = tiles * (splits - 1) < 2 * int64_t{shape.residents} * target_.multiprocessors &&
                             splits <= ceil_div(terms_, shape.depth);
      if (splits > 1 && (shape.term_warps > 1 || (!is_useful && (!all_ || splits > 4)))) break;
      shape.splits = splits;
      shape.blocks = tiles * splits;
      shape.cycles = cost_.cycles_of(shape, turn);
      shapes_.push_back(shape);
    }
  }

  const DotProblem& problem_;
  const Kernel& kernel_;
  const Target& target_;
  const Dots& dots_;
  const bool all_;
  const int64_t rows_;
  const int64_t columns_;
  const int64_t terms_;
  const DotCost cost_;
  std::vector<DotShape> shapes_;
};

}  // namespace

int64_t DotProblem::planned(AxisSet axes) const {
  // A model's widths are multiples of this, and few lengths are.
  constexpr int64_t kRound = 256;
  const int64_t extent = kernel.elements(axes);
  if (kernel.extent(axes_in(axes)).is_constant() || extent % kRound == 0) return extent;
  // Long extents come to the same few shapes anyway.
  constexpr int64_t kLong = 8192;
  const auto octave = static_cast<int64_t>(std::bit_floor<uint64_t>(extent));
  return round_up(extent, std::max<int64_t>(octave / (extent > kLong ? 16 : 2), 1));
}

int DotProblem::padded(AxisSet terms) const {
  return static_cast<int>(round_up(kernel.elements(terms), cuda::kFragmentBytes / size_of(type())));
}

int DotProblem::extent_of(const DotShape& shape, DotOperand::Part part, AxisSet axes) const {
  return part == kRows ? shape.rows : part == kColumns ? shape.columns : part == kSwept ? shape.depth : padded(axes);
}

std::vector<DotShape> shapes_for(const DotProblem& problem, bool all) { return ShapeFinder(problem, all).find(); }

}  // namespace kerf
