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
#include "core/loops/passes.h"
#include "schedulers/cpu/schedulers.h"
#include "schedulers/cpu/work.h"

namespace kerf::cpu {
namespace {

using enum Binding;

// So many rows fit one block, so nothing would read a packed operand again.
constexpr int kFewRows = 8;
// With two vectors, the sums take 12 of AVX2's 16 registers, and hide the latency of both multipliers.
constexpr int kBlockRows = 6;
// The right operand is packed once for so many rows, which then takes about 2% of the time.
constexpr int kTileRows = 256;
constexpr int kTileColumns = 128;
// Scores, and the keys and values of their tile, should stay near the first-level cache.
constexpr int kScoreRows = 96;
constexpr int kScoreColumns = 256;
// An operand that is read in place with a row for each term has as many streams as a tile has terms.
constexpr int kStreamedTerms = 16;
constexpr int kStreamedColumns = 1024;
// Smaller tiles cost more than idle threads would, on all but the largest machines.
constexpr int64_t kEnoughTasks = 16;
constexpr int kLeastTileColumns = 64;
// A part writes its tile and another task reads it, which this many terms must pay for.
constexpr int64_t kLeastTermsPerPart = 512;

Group group_of(std::string name, AxisSet axes, std::vector<Digit> digits) {
  std::erase_if(digits, [](const Digit& digit) { return digit.extent == 1; });
  return {std::move(name), axes_in(axes), std::move(digits)};
}

// Whether most bytes of a value's loads are contiguous along the axes `first`, and not along `second`.
bool lies_along(const Kernel& kernel, ScalarId id, AxisSet first, AxisSet second) {
  int64_t balance = 0;
  for (const ScalarId load : loads_of(kernel, id)) {
    const Scalar& scalar = kernel[load];
    const auto is_contiguous = [&](AxisSet axes) {
      return axes != 0 && std::abs(scalar.index.stride_of(kernel.axis(axes_in(axes).back()))) == 1;
    };
    balance += kernel.elements(scalar.axes & (first | second)) * size_of(scalar.storage_type()) *
               (int{is_contiguous(first)} - int{is_contiguous(second)});
  }
  return balance > 0;
}

// The extents of a tile, or of a block.
struct Extents {
  int64_t height = 1;
  int64_t width = 1;
  int64_t depth = 1;
};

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
    const Extents usual = usual_tile();
    tile_.height = decisions_.choose("tile height", usual.height, because<"there are {} rows">(rows()));
    tile_.width = decisions_.choose("tile width", usual.width, because<"there are {} columns">(columns()));
    tile_.depth = decisions_.choose("tile depth", usual.depth, because<"a sum has {} terms">(terms()));
    choose_splits();
    Schedule schedule = tiled();
    choose_packing(schedule);
    choose_prefetch(schedule);
    return schedule;
  }

 private:
  bool is_nested() const { return !dots_.inner.empty(); }
  const Dot& first_dot() const { return (is_nested() ? dots_.inner : dots_.outer)[0]; }
  int64_t rows() const { return kernel_.elements(dots_.rows); }
  int64_t columns() const { return kernel_.elements(dots_.columns); }
  int64_t terms() const { return kernel_.elements(dots_.swept); }
  bool has_few_rows() const { return rows() <= kFewRows; }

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
    const bool along = has_few_rows() && kernel_.elements(first.reduced) >= lanes_ &&
                       lies_along(kernel_, first_dot().right, first.reduced, is_nested() ? dots_.swept : dots_.columns);
    is_along_ = decisions_.choose_among<"lanes", "along", "across">(
                    along ? "along" : "across",
                    because<"only for at most {} rows do the lanes follow the right operand">(kFewRows)) == "along";
    const int registers =
        (set_ == InstructionSet::kAvx512 ? 32 : 16) / std::max(lanes_ * size_of(first.dtype) / vector_bytes(set_), 1);
    block_.height = decisions_.choose("block height", has_few_rows() ? rows() : kBlockRows,
                                      because<"there are {} registers for vectors">(registers));
    // Each vector of the right operand takes a register too, and the left one takes another.
    const int64_t fitting = std::clamp<int64_t>((registers - 1) / (block_.height + 1), 1, kMaxUnrolled);
    block_.width = decisions_.choose("block width", std::bit_floor<uint64_t>(fitting),
                                     because<"{} rows leave registers for {} vectors">(block_.height, fitting));
  }

  Extents usual_tile() {
    const bool streams = has_few_rows() && !is_along_ && !is_nested();
    const int64_t sums = std::ssize(dots_.outer);
    tile_ = is_nested() ? Extents{kScoreRows, kMaxInnerTerms, kScoreColumns}
            : streams   ? Extents{kTileRows, kStreamedColumns, kStreamedTerms}
            : is_along_ ? Extents{kTileRows, kTileColumns, loops::kMaxChain * lanes_}
                        : Extents{kTileRows, kTileColumns / std::min<int64_t>(sums, 2), loops::kMaxChain};
    if (has_few_rows()) tile_.height = rows();
    tile_.width = std::min<int64_t>(tile_.width, std::bit_ceil<uint64_t>(columns()));
    while (!is_nested() && !streams && tiles() < std::min(tasks_, kEnoughTasks) && tile_.width > kLeastTileColumns)
      tile_.width /= 2;
    for (;;) {
      Schedule trial = tiled();
      add_keeps(trial, /*packs_left=*/true, /*packs_right=*/true);
      int64_t& longest =
          *std::max({&tile_.height, &tile_.width, &tile_.depth}, [](auto* a, auto* b) { return *a < *b; });
      if (longest == 1 || DotNest(kernel_, trial, found_).stack_bytes(kernel_) <= kMaxStackBytes) return tile_;
      longest /= 2;
    }
  }

  int64_t tiles() const {
    const Tiling tiling = tiled().tiling;
    return kernel_.elements(dots_.batch) * tiling[1].block_count(kernel_) * tiling.back().block_count(kernel_);
  }

  void choose_splits() {
    const int64_t turns = ceil_div(terms(), tiled().tiling.end()[-2].tile());
    const int64_t busy = std::min(std::min(tasks_, kEnoughTasks) / 2 / tiles(), terms() / kLeastTermsPerPart);
    const int64_t wanted = decisions_.choose(
        "splits", std::max(busy, ceil_div(turns, loops::kMaxChain)),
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
        group_of("rows", dots_.rows,
                 {{kTask, tasks_for(dots_.rows, height)}, {kStrip, height / block_.height}, {kUnroll, block_.height}});
    const Group column = group_of("columns", dots_.columns,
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
      schedule.tiling.push_back(group_of("terms", inner, {{kSerial, kOpen}, {kVector, summed_lanes}}));
      schedule.tiling.push_back(group_of("scores", dots_.swept,
                                         {{kTask, parts_},
                                          {kSerial, kOpen},
                                          {kStrip, ceil_div(tile_.depth, panel)},
                                          {kUnroll, block_.width},
                                          {kVector, lanes_}}));
    } else {
      schedule.tiling.push_back(group_of("terms", dots_.swept,
                                         {{kTask, parts_},
                                          {kSerial, kOpen},
                                          {kStrip, round_up(tile_.depth, lanes_) / summed_lanes},
                                          {kVector, summed_lanes}}));
    }
    schedule.swept = static_cast<int>(schedule.tiling.size()) - 1;
    schedule.tiling.push_back(column);
    return schedule;
  }

  // What cannot be read in place is packed in any case.
  void choose_packing(Schedule& schedule) {
    const DType type = first_dot().type;
    const std::string_view left = decisions_.choose_among<"left operand", "packed", "in_place">(
        is_narrow(type) ? "packed" : "in_place",
        because<"only narrow elements must be converted, and these are {}">(name_of(type)));
    const std::string_view right = decisions_.choose_among<"right operand", "packed", "in_place">(
        has_few_rows() ? "in_place" : "packed", because<"{} rows read it">(rows()));
    add_keeps(schedule, left == "packed", right == "packed");
  }

  void add_keeps(Schedule& schedule, bool packs_left, bool packs_right) const {
    const DotNest nest(kernel_, schedule, found_);
    for (const DotOperand& operand : nest.operands) {
      const Side& slow = nest.sides[operand.slow];
      const Side& fast = nest.sides[operand.fast];
      const bool packs = operand.slow == DotNest::kRows ? packs_left : packs_right;
      if ((!packs && load_in_place(kernel_, operand.id, slow, fast)) ||
          std::ranges::count(schedule.keeps, operand.id, &Keep::value) > 0)
        continue;
      Keep& keep = schedule.keeps.emplace_back(Keep{operand.id, {Space::kStack}});
      if (lies_along(kernel_, operand.id, Group{.axes = slow.axes}.axis_set(), Group{.axes = fast.axes}.axis_set()))
        keep.placement.shared.order = {fast.name, slow.name};
    }
  }

  void choose_prefetch(Schedule& schedule) {
    const Scalar& right = kernel_[first_dot().right];
    const int64_t bytes = kernel_.elements(right.axes) * size_of(first_dot().type);
    if (decisions_.choose_among<"prefetch", "on", "off">(
            bytes > kCoreCacheBytes ? "on" : "off",
            because<"the right operand has {} bytes, and a core's cache keeps {}">(bytes, kCoreCacheBytes)) == "on")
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
          .parameters = {"vector width", "tasks", "wide side", "lanes", "block height", "block width", "tile height",
                         "tile width", "tile depth", "splits", "left operand", "right operand", "prefetch"},
          .is_for_cpu = true,
          .takes_dots = true};
}

}  // namespace kerf::cpu
