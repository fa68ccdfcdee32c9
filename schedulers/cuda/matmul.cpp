// Schedules a GPU's kernel with dots. Of all shapes that fit, it takes the one with the least rough time.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/cuda/dots/plan.h"
#include "schedulers/cuda/matmul_choice.h"
#include "schedulers/scheduler.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

using enum Binding;

// The widest is a row of all banks. Eight rows of less than the narrowest lie in different banks as they are.
constexpr int kNarrowestSwizzle = 32;
constexpr int kWidestSwizzle = 128;

std::vector<Digit> without_ones(std::vector<Digit> digits) {
  std::erase_if(digits, [](const Digit& digit) { return digit.extent == 1; });
  return digits;
}

int best_vector(const Kernel& kernel, const Dots& dots) {
  constexpr int kWide = kWideColumns / cuda::kQuad;
  std::vector<Access> stores = accesses_of(kernel);
  std::erase_if(stores, [&](const Access& access) { return !access.is_store() || (access.axes & dots.columns) == 0; });
  const bool is_narrow = std::ranges::any_of(stores, [](const Access& store) {
    return size_of(store.buffer->dtype) * cuda::kPair * cuda::kQuad < kSectorBytes;
  });
  return is_narrow &&
                 widest_vector(kernel, axes_in(dots.columns), stores, kWide * widest_element(stores)).lanes == kWide
             ? kWide
             : cuda::kPair;
}

// A quad reads one row for all its threads, but a column for each. With fma, the large operand of a few rows would so
// take twice the passes through shared memory.
void choose_orientation(const Kernel& kernel, Dots& dots, Decisions& decisions) {
  if (!dots.inner.empty() || dots.rows == 0 || dots.columns == 0) return;
  const int64_t rows = kernel.elements(dots.rows);
  const auto is_read_along_terms = [](const DotOperand& operand) {
    return operand.own == DotOperand::kRows || !operand.is_transposed;
  };
  const bool turns = !is_narrow(dots.outer[0].type) && rows <= cuda::kFragmentExtent &&
                     rows < kernel.elements(dots.columns) &&
                     std::ranges::all_of(operands_of(kernel, dots), is_read_along_terms);
  const std::string_view orientation = decisions.choose_among<"orientation", "plain", "transposed">(
      turns ? "transposed" : "plain", turns ? because<"fma reads few columns more cheaply than few rows">()
                                            : because<"the stores are contiguous along the columns">());
  if (orientation == "transposed") cuda::transpose(dots);
}

class MatmulScheduler {
 public:
  MatmulScheduler(const DotProblem& problem, Decisions& decisions)
      : problem_(problem),
        kernel_(problem.kernel),
        dots_(problem.dots),
        decisions_(decisions),
        shapes_(problem, decisions) {}

  OrRefusal<Schedule> schedule() {
    if (shapes_.empty()) return refuse<"no tile of the dots fits the registers and the shared memory">();
    choose_shape();
    const DotShape shape = shapes_.best_for({});
    Schedule schedule{.tiling = tiling(shape),
                      .instruction = shape.instruction,
                      .stages = shape.stages,
                      .band = choose_band(shape),
                      .has_tensor_copies = shape.has_tensor_copies};
    schedule.swept = static_cast<int>(schedule.tiling.size()) - 2;
    // Registers that no further block would use are better left to the compiler.
    const int64_t needed = ceil_div(shape.blocks, problem_.target.multiprocessors);
    schedule.blocks_per_sm = static_cast<int>(std::min<int64_t>(shape.residents, needed));
    const bool swizzles = decisions_.choose_among<"swizzle", "on">(
                              "on", because<"a fragment's rows then lie in different banks">(), {"off"}) == "on";
    for (const DotOperand& operand : problem_.operands) keep(operand, swizzles, schedule);
    return schedule;
  }

 private:
  void choose(std::string_view name, int DotShape::*field, Reason why) {
    shapes_.fix(name, std::to_string(decisions_.choose(name, shapes_.best_for(name).*field, std::move(why))));
  }

  void choose_shape() {
    shapes_.fix("instruction", decisions_.choose_among<"instruction", "fma", "mma", "wgmma">(
                                   name_of(shapes_.best_for("instruction").instruction),
                                   because<"the quickest for these extents of {}">(name_of(problem_.type()))));
    const int64_t rows = kernel_.elements(dots_.rows);
    choose("tile rows", &DotShape::rows,
           because<"of {} rows; a larger tile rereads less, and a smaller one fills the device more evenly">(rows));
    choose("tile columns", &DotShape::columns, because<"of {} columns, likewise">(kernel_.elements(dots_.columns)));
    choose(
        "tile depth", &DotShape::depth,
        because<"of {} terms; a deeper tile has fewer barriers, and fewer stages fit">(kernel_.elements(dots_.swept)));
    choose("warps", &DotShape::warps,
           because<"fewer warps read the tiles less often, and more have fewer sums each">());
    choose("column warps", &DotShape::column_warps, because<"a square tile of a warp reads the least">());
    choose("term warps", &DotShape::term_warps,
           shapes_.best_for("term warps").term_warps > 1
               ? because<"the tiles are few, and warps merge their sums sooner than blocks do">()
               : because<"more warps along the terms would gain less than merging their sums costs">());
    choose("splits", &DotShape::splits,
           shapes_.best_for("splits").splits > 1 ? because<"the tiles alone would leave multiprocessors idle">()
                                                 : because<"partial sums would cost more than further blocks gain">());
    choose("stages", &DotShape::stages, because<"enough to cover a trip to memory, beside the other blocks">());
    const bool has_tensor_copies = shapes_.best_for("copies").has_tensor_copies;
    shapes_.fix("copies", decisions_.choose_among<"copies", "thread", "tensor">(
                              has_tensor_copies ? "tensor" : "thread",
                              has_tensor_copies
                                  ? because<"all operands are plain and aligned">()
                                  : because<"tensor copies need wgmma, and operands that are plain and aligned">()));
  }

  // Row by row, a wave of blocks reads all of the right operand, and the next wave reads it again.
  int choose_band(const DotShape& shape) {
    double right_bytes = 0;
    for (const DotOperand& operand : problem_.operands) {
      if (operand.own == DotOperand::kColumns)
        right_bytes += operand.loaded_bytes() * static_cast<double>(kernel_.elements(dots_.columns | dots_.swept));
    }
    const int64_t down = ceil_div(problem_.planned(dots_.rows), shape.rows);
    // Only half of L2 is near a multiprocessor, and the left operand and the results pass through that too.
    if (!dots_.inner.empty() || down == 1 || right_bytes <= static_cast<double>(problem_.target.l2_bytes) / 4)
      return decisions_.choose("band", 1, because<"L2 keeps what the next row of tiles reads again">());
    const int wave = shape.residents * problem_.target.multiprocessors;
    const int square = power_of_two_near(std::lround(std::sqrt(wave * shape.columns / shape.rows)), 1, wave);
    return decisions_.choose("band", std::min<int64_t>(square, down),
                             because<"a wave of {} blocks reads the least if its results are a square">(wave));
  }

  int choose_vector(const DotShape& shape) {
    if (problem_.vector == cuda::kPair)
      return decisions_.choose("vector width", cuda::kPair,
                               because<"pairs fill a sector, or are all that the stores allow">());
    if (shape.columns / shape.column_warps % kWideColumns != 0)
      return decisions_.choose("vector width", cuda::kPair, because<"a warp's columns allow no wider one">());
    return decisions_.choose("vector width", problem_.vector, because<"pairs would write parts of sectors">());
  }

  Tiling tiling(const DotShape& shape) {
    Tiling tiling = {{"batch", axes_in(dots_.batch), {{kBlock, kOpen}}}};
    for (const Dot& dot : dots_.inner) {
      const AxisSet terms = kernel_[dot.id].reduced;
      if (groups_along(tiling, terms).empty())
        tiling.push_back({fmt::format("d{}", tiling.size()), axes_in(terms), {{kUnroll, problem_.padded(terms)}}});
    }
    tiling.push_back({"m", axes_in(dots_.rows),
                      without_ones({{kBlock, kOpen},
                                    {kWarp, shape.row_warps()},
                                    {kUnroll, shape.rows / shape.row_warps() / cuda::kQuads},
                                    {kThread, cuda::kQuads}})});
    tiling.push_back({"k", axes_in(dots_.swept),
                      without_ones({{kSerial, kOpen},
                                    {kBlock, shape.splits},
                                    {kWarp, shape.term_warps},
                                    {kUnroll, shape.depth / shape.term_warps}})});
    if (dots_.outer.empty()) {
      tiling.push_back({"n", {}, {{kThread, cuda::kQuad}}});
      return tiling;
    }
    const int vector = choose_vector(shape);
    const int of_thread = shape.columns / shape.column_warps / cuda::kQuad;
    if (of_thread % vector != 0)
      fail("'vector width' cannot be {}; it must divide a thread's {} columns", vector, of_thread);
    tiling.push_back({.name = "n",
                      .axes = axes_in(dots_.columns),
                      .digits = without_ones({{kBlock, kOpen},
                                              {kWarp, shape.column_warps},
                                              {kUnroll, of_thread / vector},
                                              {kThread, cuda::kQuad},
                                              {kVector, vector}}),
                      .is_peeled = kernel_.elements(dots_.columns) % vector != 0});
    return tiling;
  }

  // Consecutive threads follow memory.
  static void keep(const DotOperand& operand, bool swizzles, Schedule& schedule) {
    const Tiling& tiling = schedule.tiling;
    const auto group_of = [&](DotOperand::Part part, AxisSet axes) -> const Group& {
      return part == DotOperand::kInnerTerms ? tiling[groups_along(tiling, axes)[0]] : tiling.end()[part - 3];
    };
    const Group& own = group_of(operand.own, operand.own_axes);
    const Group& depth = group_of(operand.depth, operand.depth_axes);
    const Group& fast = operand.is_transposed ? own : depth;
    const Group& slow = operand.is_transposed ? depth : own;
    auto threads = static_cast<int64_t>(std::bit_floor<unsigned>(thread_count(tiling)));
    const auto deal = [&](const Group& group) -> Group {
      const int lanes = &group == &fast ? operand.lanes : 1;
      const int64_t taken = std::gcd(group.tile() / lanes, threads);
      threads /= taken;
      return {group.name, group.axes,
              without_ones({{kUnroll, group.tile() / lanes / taken}, {kThread, taken}, {kVector, lanes}})};
    };
    const Group along = deal(operand.is_gathered ? slow : fast);
    const Group across = deal(operand.is_gathered ? fast : slow);
    schedule.layouts.push_back({fmt::format("staging{}", schedule.layouts.size()), {across, along}});
    const int swizzle = static_cast<int>(std::gcd<int64_t>(fast.tile() * size_of(operand.type), kWidestSwizzle));
    schedule.keeps.push_back(
        {operand.value,
         {Space::kShared,
          static_cast<int>(schedule.layouts.size()) - 1,
          {.order = {slow.name, fast.name}, .swizzle = swizzles && swizzle >= kNarrowestSwizzle ? swizzle : 0}}});
  }

  const DotProblem& problem_;
  const Kernel& kernel_;
  const Dots& dots_;
  Decisions& decisions_;
  ShapeChoice shapes_;
};

OrRefusal<Schedule> schedule_matmul(const Problem& problem, Decisions& decisions) {
  OrRefusal<Dots> found = find_dots(problem.kernel);
  if (const auto* refusal = std::get_if<Refusal>(&found)) return *refusal;
  Dots& dots = std::get<Dots>(found);
  choose_orientation(problem.kernel, dots, decisions);
  const DotProblem dot_problem{problem.kernel, problem.target, dots, operands_of(problem.kernel, dots),
                               best_vector(problem.kernel, dots)};
  return MatmulScheduler(dot_problem, decisions).schedule();
}

}  // namespace

Scheduler matmul_scheduler() {
  return {.name = "matmul",
          .schedule = schedule_matmul,
          .parameters = {"orientation", "instruction", "tile rows", "tile columns", "tile depth", "warps",
                         "column warps", "term warps", "splits", "stages", "copies", "band", "vector width", "swizzle"},
          .takes_dots = true};
}

}  // namespace kerf
