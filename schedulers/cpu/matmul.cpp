// Kernels with dots. A task has a tile of results, and multiplies it block by block in registers.
//
// With many rows, arithmetic is the limit: the right operand is packed, so that all rows find it in one run. With few,
// memory is: it is read once, where it lies, and the lanes go the way that it does.
#include <algorithm>
#include <bit>
#include <numeric>

#include "core/cpu/dot_nest.h"
#include "core/cpu/nest.h"
#include "core/cpu/verify.h"
#include "core/kernel/axis_order.h"
#include "core/kernel/visibility.h"
#include "core/loops/passes.h"
#include "schedulers/cpu/schedulers.h"
#include "schedulers/cpu/work.h"

namespace kerf::cpu {
namespace {

using enum Binding;

// The constants were measured on Zen 3.

// Up to so many rows, reading the right operand in place beats packing it. Keys and values have shorter runs.
constexpr int kFewRows = 16;
constexpr int kFewRowsOfScores = 8;
// The sums of such blocks take 12 of AVX2's 16 registers, and hide the latency of both multipliers.
constexpr int kBlockRows = 6;
constexpr int kFewBlockRows = 4;
// With more, packing takes too little of the time for its misses to matter.
constexpr int kMostFetchingRows = 192;

// The extents of a tile, or of a block.
struct Extents {
  int64_t height = 1;
  int64_t width = 1;
  int64_t depth = 1;
};

// Where the left operand is in place, narrow tiles cost nothing, and deep ones read it in long runs. The right one's
// tile and the next should fit a core's cache together.
constexpr Extents kDeepTile{.height = 512, .width = 64, .depth = 768};
// Each operand is packed once for each tile of the other's side.
constexpr Extents kSquareTile{.height = 256, .width = 256, .depth = 256};
// So a left operand that must be computed is better computed once, ahead of the tiles, unless that takes much memory.
constexpr int64_t kMostSharedBytes = 64 << 20;
// Scores, and the keys and values of their tile, should stay near the first-level cache.
constexpr Extents kScoreTile{.height = 192, .width = kMaxInnerTerms, .depth = 256};
// A tile of rows computes all that any of them sees.
constexpr int64_t kMaskedRows = 48;
// One core reaches the speed of memory only with about eight long streams: one for each term of a tile, or for each
// column of a block. A tile cuts them short only so that the results, or the left operand, stay in a core's cache.
constexpr int kStreamedTerms = 8;
constexpr int64_t kLeastStreamedColumns = 4096;
constexpr int kSummedColumns = 96;
constexpr int64_t kNearElements = 32 << 10;
// Likewise the keys of one or two rows.
constexpr int64_t kLeastScores = 1024;

// Smaller tiles cost more than idle threads would, on all but the largest machines.
constexpr int64_t kEnoughTasks = 16;
constexpr int kLeastTileSide = 32;
// A part writes its tile and another task reads it, which so many terms must pay for. Few rows need fewer.
constexpr int64_t kLeastTermsPerPart = 256;
constexpr int64_t kLeastTermsPerRow = 64;

Group group_of(std::string name, std::vector<int> axes, std::vector<Digit> digits) {
  std::erase_if(digits, [](const Digit& digit) { return digit.extent == 1; });
  return {std::move(name), std::move(axes), std::move(digits)};
}

// Whether most bytes of a value's loads are contiguous along the axes `first`, and not along `second`.
bool lies_along(const Kernel& kernel, ScalarId id, AxisSet first, AxisSet second) {
  int64_t balance = 0;
  for (const ScalarId load : loads_of(kernel, id)) {
    const Scalar& scalar = kernel[load];
    const auto is_contiguous = [&](AxisSet axes) {
      return std::ranges::any_of(axes_in(axes),
                                 [&](int axis) { return std::abs(scalar.index.stride_of(kernel.axis(axis))) == 1; });
    };
    balance += kernel.elements(scalar.axes & (first | second)) * size_of(scalar.storage_type()) *
               (int{is_contiguous(first)} - int{is_contiguous(second)});
  }
  return balance > 0;
}

class MatmulScheduler {
 public:
  MatmulScheduler(const Problem& problem, Dots dots, Decisions& decisions)
      : kernel_(problem.kernel),
        set_(*problem.target.cpu),
        found_(dots),
        dots_(std::move(dots)),
        decisions_(decisions),
        lanes_(choose_lanes(problem, decisions)),
        tasks_(choose_tasks(kernel_, decisions)) {}

  Schedule schedule() {
    if (!is_nested()) choose_wide_side();
    choose_block();
    choose_packing();
    const Extents usual = usual_tile();
    tile_.height = decisions_.choose("tile rows", usual.height, because<"there are {} rows">(rows()));
    tile_.width = decisions_.choose("tile columns", usual.width, because<"there are {} columns">(columns()));
    tile_.depth = decisions_.choose("tile depth", usual.depth, because<"a sum has {} terms">(terms()));
    choose_splits();
    Schedule schedule = tiled();
    add_keeps(schedule);
    choose_prefetch(schedule);
    return schedule;
  }

 private:
  bool is_nested() const { return !dots_.inner.empty(); }
  const Dot& first_dot() const { return (is_nested() ? dots_.inner : dots_.outer)[0]; }
  int64_t rows() const { return kernel_.elements(dots_.rows); }
  int64_t columns() const { return kernel_.elements(dots_.columns); }
  int64_t terms() const { return kernel_.elements(dots_.swept); }
  bool has_few_rows() const { return rows() <= (is_nested() ? kFewRowsOfScores : kFewRows); }

  // As the largest tensor that has them lies, so that a vector is a run of it.
  std::vector<int> in_order(AxisSet axes) const {
    std::vector<int> order = axes_in(axes);
    if (order.size() < 2) return order;
    const Access largest = std::ranges::max(accesses_of(kernel_), {}, [&](const Access& access) {
      return (access.axes & axes) == axes ? access.buffer->bytes() : 0;
    });
    std::ranges::stable_sort(order, std::greater(),
                             [&](int axis) { return std::abs(largest.offset->stride_of(kernel_.axis(axis))); });
    return order;
  }

  // Of the right operand.
  bool is_contiguous_along_terms() const {
    return lies_along(kernel_, first_dot().right, kernel_[first_dot().id].reduced,
                      is_nested() ? dots_.swept : dots_.columns);
  }

  void choose_wide_side() {
    const bool swaps = columns() <= kFewRows && rows() > columns();
    if (decisions_.choose_among<"wide side", "columns", "rows">(
            swaps ? "rows" : "columns", because<"the result has {} rows of {}">(rows(), columns())) == "columns")
      return;
    std::swap(dots_.rows, dots_.columns);
    for (Dot& dot : dots_.outer) std::swap(dot.left, dot.right);
  }

  void choose_block() {
    const Scalar& first = kernel_[first_dot().id];
    const bool along = has_few_rows() && kernel_.elements(first.reduced) >= lanes_ && is_contiguous_along_terms();
    is_along_ = decisions_.choose_among<"lanes", "along", "across">(
                    along ? "along" : "across",
                    because<"only for at most {} rows do the lanes follow the right operand">(kFewRows)) == "along";
    const int registers =
        (set_ == InstructionSet::kAvx512 ? 32 : 16) / std::max(lanes_ * size_of(first.dtype) / vector_bytes(set_), 1);
    const int64_t passes = rows() <= kBlockRows ? 1 : ceil_div(rows(), kFewBlockRows);
    block_.height = decisions_.choose("block height", has_few_rows() ? ceil_div(rows(), passes) : kBlockRows,
                                      because<"there are {} registers for vectors">(registers));
    // Each vector of the right operand that several rows use takes a register too, and the left one takes another.
    const int64_t fitting =
        std::clamp<int64_t>((registers - 1) / (block_.height + (block_.height > 1 ? 1 : 0)), 1, kMaxUnrolled);
    // Across, a block should divide the usual extents.
    block_.width =
        decisions_.choose("block width", is_along_ && !is_nested() ? fitting : std::bit_floor<uint64_t>(fitting),
                          because<"{} rows leave registers for {} vectors">(block_.height, fitting));
  }

  // What cannot be read in place is packed in any case.
  void choose_packing() {
    const DotNest nest = trial();
    const bool is_computed = std::ranges::any_of(nest.operands,
                                                 [](const DotOperand& operand) {
                                                   return operand.slow == DotNest::kRows && operand.is_packed;
                                                 }) ||
                             (is_narrow(first_dot().type) && !is_along_);
    const int64_t bytes = kernel_.elements(dots_.batch | dots_.rows) * terms() * size_of(kernel_[first_dot().id].dtype);
    const bool shares =
        is_computed && !is_nested() && !has_few_rows() && columns() > kSquareTile.width && bytes <= kMostSharedBytes;
    // Padded on the stack, a few rows do not crowd each other out of the first-level cache.
    left_ = decisions_.choose_among<"left operand", "shared", "packed", "in_place">(
        shares                                          ? "shared"
        : is_computed || (has_few_rows() && rows() > 1) ? "packed"
                                                        : "in_place",
        because<"it has {} rows of {}, which {} columns read">(rows(), name_of(first_dot().type), columns()));
    packs_right_ = decisions_.choose_among<"right operand", "packed", "in_place">(
                       has_few_rows() ? "in_place" : "packed", because<"{} rows read it">(rows())) == "packed";
  }

  DotNest trial() const {
    Schedule schedule = tiled();
    add_keeps(schedule);
    return {kernel_, schedule, found_};
  }

  Extents tile_for_operands() const {
    if (is_nested()) {
      return {find_visibilities(kernel_, dots_.swept).empty() ? kScoreTile.height : kMaskedRows, kScoreTile.width,
              std::max(kScoreTile.depth, kLeastScores / rows())};
    }
    const DotNest nest = trial();
    const auto is_packed = [&](int TileProduct::*operand) {
      return std::ranges::any_of(nest.outer,
                                 [&](const TileProduct& one) { return nest.operands[one.*operand].is_packed; });
    };
    if (is_along_ && is_packed(&TileProduct::right)) return {kFewRows, 1, kDeepTile.depth};
    if (is_along_) return {kFewRows, kSummedColumns, std::max(kNearElements / rows(), kDeepTile.depth)};
    if (!is_packed(&TileProduct::right))
      return {kFewRows, std::max(kNearElements / rows(), kLeastStreamedColumns), kStreamedTerms};
    Extents tile = is_packed(&TileProduct::left) && !has_few_rows() ? kSquareTile : kDeepTile;
    // Runs along the terms are long in any case.
    if (nest.outer.size() > 1 || (tile.depth == kDeepTile.depth && nest.operands[nest.outer[0].right].is_turned))
      tile.width /= 2;
    return tile;
  }

  Extents usual_tile() {
    tile_ = tile_for_operands();
    if (has_few_rows()) tile_.height = rows();
    tile_.width = std::min<int64_t>(tile_.width, std::bit_ceil<uint64_t>(columns()));
    // Or there would be more parts than one sum may have terms.
    tile_.depth =
        std::max(tile_.depth, std::min(ceil_div(terms(), loops::kMaxChain * loops::kMaxChain), loops::kMaxChain));
    // The last tile should not be a sliver.
    if (!is_nested() && tile_.depth > loops::kMaxChain)
      tile_.depth = round_up(ceil_div(terms(), ceil_div(terms(), tile_.depth * 4 / 3)), loops::kMaxChain);
    while (!is_nested() && !has_few_rows() && tiles() < std::min(tasks_, kEnoughTasks) / 2 &&
           tile_.width > kLeastTileSide)
      tile_.width /= 2;
    for (;;) {
      int64_t& longest =
          *std::ranges::max({&tile_.height, &tile_.width, &tile_.depth}, {}, [](const int64_t* side) { return *side; });
      if (longest == 1 || trial().stack_bytes(kernel_) <= kMaxStackBytes) return tile_;
      longest /= 2;
    }
  }

  int64_t tiles() const {
    const Tiling tiling = tiled().tiling;
    return kernel_.elements(dots_.batch) * tiling[1].block_count(kernel_) * tiling.back().block_count(kernel_);
  }

  void choose_splits() {
    const DotNest nest = trial();
    const int64_t turns = ceil_div(terms(), nest.sides[DotNest::kSwept].tile);
    const int64_t most_turns = std::max<int64_t>(loops::kMaxChain / nest.additions(1), 1);
    const int64_t least = is_nested() ? kLeastTermsPerPart : std::min(kLeastTermsPerPart, kLeastTermsPerRow * rows());
    const auto busy = static_cast<int64_t>(
        std::bit_floor<uint64_t>(std::min(std::min(tasks_, kEnoughTasks) / 2 / tiles(), terms() / least)));
    const int64_t wanted = decisions_.choose(
        "splits", std::max(busy, ceil_div(turns, most_turns)),
        because<"{} tiles of results are worth {} tasks, and each takes {} turns">(tiles(), tasks_, turns));
    parts_ = ceil_div(turns, ceil_div(turns, wanted));
  }

  // Tiles are rounded up to whole blocks and whole vectors.
  Schedule tiled() const {
    const auto tasks_for = [&](AxisSet axes, int64_t tile) { return kernel_.elements(axes) > tile ? kOpen : 1; };
    const int64_t height =
        round_up(tile_.height, rows() > tile_.height ? std::lcm(block_.height, lanes_) : block_.height);
    const int64_t panel = block_.width * lanes_;
    const int64_t width = round_up(tile_.width, panel);
    const Group row =
        group_of("rows", in_order(dots_.rows),
                 {{kTask, tasks_for(dots_.rows, height)}, {kStrip, height / block_.height}, {kUnroll, block_.height}});
    const Group column = group_of("columns", in_order(dots_.columns),
                                  {{kTask, tasks_for(dots_.columns, width)},
                                   {kStrip, width / panel},
                                   {kUnroll, block_.width},
                                   {kVector, lanes_}});
    Factors batch{.name = "batch", .axes = axes_in(dots_.batch)};
    share_out(kernel_, batch, ceil_div(tasks_, row.block_count(kernel_) * column.block_count(kernel_)));

    const int64_t summed_lanes = is_along_ ? lanes_ : 1;
    Schedule schedule{.tiling = {batch.on_cpu(), row}};
    if (is_nested()) {
      const AxisSet inner = kernel_.all_axes() & ~(dots_.batch | dots_.rows | dots_.swept | dots_.columns);
      schedule.tiling.push_back(group_of("terms", axes_in(inner), {{kSerial, kOpen}, {kVector, summed_lanes}}));
      schedule.tiling.push_back(group_of("scores", in_order(dots_.swept),
                                         {{kTask, parts_},
                                          {kSerial, kOpen},
                                          {kStrip, ceil_div(tile_.depth, panel)},
                                          {kUnroll, block_.width},
                                          {kVector, lanes_}}));
    } else {
      schedule.tiling.push_back(group_of("terms", in_order(dots_.swept),
                                         {{kTask, parts_},
                                          {kSerial, kOpen},
                                          {kStrip, round_up(tile_.depth, lanes_) / summed_lanes},
                                          {kVector, summed_lanes}}));
    }
    schedule.swept = static_cast<int>(schedule.tiling.size()) - 1;
    schedule.tiling.push_back(column);
    return schedule;
  }

  void add_keeps(Schedule& schedule) const {
    const DotNest nest(kernel_, schedule, found_);
    for (const DotOperand& operand : nest.operands) {
      const Side& slow = nest.sides[operand.slow];
      const Side& fast = nest.sides[operand.fast];
      const bool is_left = operand.slow == DotNest::kRows;
      const bool packs = is_left ? left_ != "in_place" : packs_right_;
      if ((!packs && load_in_place(kernel_, operand.id, slow, fast)) ||
          std::ranges::count(schedule.keeps, operand.id, &Keep::value) > 0)
        continue;
      Keep& keep = schedule.keeps.emplace_back(
          Keep{operand.id, {is_left && left_ == "shared" ? Space::kShared : Space::kStack}});
      if (lies_along(kernel_, operand.id, Group{.axes = slow.axes}.axis_set(), Group{.axes = fast.axes}.axis_set()))
        keep.placement.shared.order = {fast.name, slow.name};
    }
  }

  void choose_prefetch(Schedule& schedule) {
    const Scalar& right = kernel_[first_dot().right];
    const int64_t bytes = kernel_.elements(right.axes) * size_of(first_dot().type);
    // The hardware's prefetching is better, but it rests while other blocks of rows use what it fetched. Runs along the
    // columns are too short for fetching them to pay.
    const bool pauses = !is_nested() && !has_few_rows() && rows() <= kMostFetchingRows && is_contiguous_along_terms();
    if (decisions_.choose_among<"prefetch", "on", "off">(
            pauses && bytes > kCoreCacheBytes ? "on" : "off",
            because<"the right operand has {} bytes, and {} rows read it">(bytes, rows())) == "on")
      schedule.prefetch = 0;
  }

  const Kernel& kernel_;
  const InstructionSet set_;
  const Dots found_;
  // With the wide side as the columns.
  Dots dots_;
  Decisions& decisions_;
  const int lanes_;
  const int64_t tasks_;
  bool is_along_ = false;
  std::string_view left_ = "in_place";
  bool packs_right_ = false;
  Extents block_;
  Extents tile_;
  int64_t parts_ = 1;
};

OrRefusal<Schedule> schedule_matmul(const Problem& problem, Decisions& decisions) {
  OrRefusal<Dots> dots = find_dots(problem.kernel);
  if (const auto* refusal = std::get_if<Refusal>(&dots)) return *refusal;
  return MatmulScheduler(problem, std::get<Dots>(std::move(dots)), decisions).schedule();
}

}  // namespace

Scheduler matmul_scheduler() {
  return {.name = "matmul",
          .schedule = schedule_matmul,
          .parameters = {"vector width", "tasks", "wide side", "lanes", "block height", "block width", "tile rows",
                         "tile columns", "tile depth", "splits", "left operand", "right operand", "prefetch"},
          .is_for_cpu = true,
          .takes_dots = true};
}

}  // namespace kerf::cpu
