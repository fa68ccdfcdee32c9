// Where nothing is known of alignment there are no vectors, and more steps are in flight instead.
#include "schedulers/general.h"

#include <algorithm>

#include "core/kernel/scatter.h"
#include "schedulers/scans.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

constexpr int kThreads = 256;
// The elements that a thread has in flight, of each of a few tensors.
constexpr int kMostLoads = 3;
constexpr int kInFlight = 8;
constexpr int kVectorsInFlight = 2;
// A square of threads: either side of a transposition then uses whole sectors of two-byte elements.
constexpr int kTileSide = 16;
constexpr int kTileUnroll = 4;
// The threads of a short row and of a long one. A tiny row has one.
constexpr int kShortRowThreads = 16;
constexpr int kLongRowThreads = 512;
// In vectors.
constexpr int64_t kLongestTinyRow = 8;
constexpr int64_t kLongestShortRow = 1024;
constexpr int kBlocksPerSm = 2;

// By the accesses that have every axis, since which ones are large depends on the call.
int vector_along(const Kernel& kernel, const std::vector<int>& axes) {
  if (std::ranges::any_of(kernel.buffers, [](const Buffer& buffer) { return buffer.alignment < kMaxAccessBytes; }))
    return 1;
  std::vector<Access> accesses = accesses_of(kernel);
  std::erase_if(accesses, [&](const Access& access) { return access.axes != kernel.all_axes(); });
  return widest_vector(kernel, axes, accesses).lanes;
}

// All loads of all steps are held at once. Those of a lookup cannot be issued ahead, so each step would wait.
int unroll_for(const Kernel& kernel, int vector) {
  if (std::ranges::count(kernel.scalars, Op::kCheckedIndex, &Scalar::op) > 0 && vector > 1) return 1;
  const int halvings = std::ranges::count(kernel.scalars, Op::kLoad, &Scalar::op) > kMostLoads ? 1 : 0;
  return (vector == 1 ? kInFlight : kVectorsInFlight) >> halvings;
}

Factors covering(std::string name, std::vector<int> axes, int threads, int unroll = 1) {
  return {.name = std::move(name),
          .axes = std::move(axes),
          .blocks = kOpen,
          .unroll = unroll,
          .threads = threads,
          .any_blocks = true};
}

std::vector<GeneralChoice> without_reductions(const GeneralProblem& problem) {
  std::vector<GeneralChoice> choices;
  for (const int axis : problem.crossing_axes()) {
    std::vector<int> batch(problem.kept.begin(), problem.kept.end() - 1);
    std::erase(batch, axis);
    std::vector<Factors> tiling = {covering("across", {axis}, kTileSide, kTileUnroll),
                                   covering("along", {problem.kept.back()}, kTileSide)};
    if (!batch.empty()) tiling.insert(tiling.begin(), covering("batch", batch, 1));
    choices.push_back({"tiles", {.tiling = on_gpu(tiling)}, problem.crosses(axis)});
  }
  const int vector = vector_along(problem.kernel, problem.kept);
  Factors all = covering("i", problem.kept, kThreads / 2, unroll_for(problem.kernel, vector));
  all.vector = vector;
  choices.push_back({"flat", {.tiling = on_gpu({all})}});
  return choices;
}

class Sweeping {
 public:
  explicit Sweeping(const GeneralProblem& problem)
      : problem_(problem),
        reduced_vector_(vector_along(problem.kernel, problem.reduced)),
        kept_vector_(reduced_vector_ > 1 ? 1 : vector_along(problem.kernel, problem.kept)) {}

  int64_t vectors() const { return problem_.length / reduced_vector_; }

  Schedule along(int threads, int block) const {
    return {.tiling = on_gpu({kept("row", block / threads, threads == 1), swept("col", threads)}), .swept = 1};
  }

  Schedule across() const {
    // A block takes a cache line or half of one from each row.
    const int columns = kWarp / std::min(kept_vector_, 4);
    return {.tiling = on_gpu({swept("row", kLongRowThreads / columns), kept("col", columns, true)}), .swept = 0};
  }

  // It suits a call whose rows are too few to fill the device. Between sweeps the blocks must all be resident.
  GeneralChoice split(std::string_view name, Schedule schedule, bool is_wanted) const {
    // Every lane across the rows has accumulators of its own, which need the registers.
    const int per_sm = kept_vector_ > 1 ? 1 : std::min(kBlocksPerSm, problem_.target.threads_per_sm / kLongRowThreads);
    const int64_t tiles = std::max<int64_t>(schedule.tiling[1 - schedule.swept].block_count(problem_.kernel), 1);
    Factors row = factors_of(schedule.tiling[schedule.swept]);
    row.any_blocks = true;
    row.blocks = std::max<int64_t>(
        std::min(int64_t{per_sm} * problem_.target.multiprocessors / tiles, problem_.length / row.tile()), 1);
    schedule.tiling[schedule.swept] = row.on_gpu();
    schedule.blocks_per_sm = per_sm;
    const bool suits = is_wanted && row.blocks > 1;
    return {name, std::move(schedule), suits};
  }

 private:
  Factors swept(std::string name, int threads) const {
    return {.name = std::move(name),
            .axes = problem_.reduced,
            .serial = true,
            .unroll = unroll_for(problem_.kernel, reduced_vector_ * kept_vector_),
            .threads = threads,
            .vector = reduced_vector_};
  }

  Factors kept(std::string name, int threads, bool has_vector) const {
    Factors group = covering(std::move(name), problem_.kept, threads);
    group.vector = has_vector ? kept_vector_ : 1;
    return group;
  }

  const GeneralProblem& problem_;
  const int reduced_vector_;
  const int kept_vector_;
};

std::vector<GeneralChoice> with_reductions(const GeneralProblem& problem) {
  const Sweeping sweeping(problem);
  std::vector<GeneralChoice> choices;
  if (!problem.kept.empty()) {
    const bool is_outer = problem.contiguous == problem.kept.back() && problem.rows >= kWarp / 4;
    // Few rows finish sooner with a block each.
    const int64_t resident = int64_t{problem.target.multiprocessors} * problem.target.threads_per_sm;
    const int64_t steps = ceil_div(problem.length, sweeping.along(kShortRowThreads, kThreads).tiling[1].tile());
    const bool is_short =
        sweeping.vectors() <= kLongestShortRow && problem.rows * kLongRowThreads >= resident * steps / 2;
    choices = {{"a thread for each row", sweeping.along(1, kThreads),
                sweeping.vectors() <= (is_outer ? 4 * kLongestTinyRow : kLongestTinyRow)},
               sweeping.split("columns, split", sweeping.across(), is_outer),
               {"columns", sweeping.across(), is_outer},
               {"short rows", sweeping.along(kShortRowThreads, kThreads), is_short}};
  }
  const Schedule long_rows = sweeping.along(kLongRowThreads, kLongRowThreads);
  choices.push_back(sweeping.split("long rows, split", long_rows, true));
  choices.push_back({"long rows", long_rows});
  return choices;
}

std::vector<GeneralChoice> with_scans(const GeneralProblem& problem) {
  const Rows found = std::get<Rows>(scanned_rows(problem.kernel));
  const auto dealt = [&](int across, int threads, int lanes, bool looks_back = false) {
    Rows rows = found;
    rows.kept = covering(rows.kept.name, rows.kept.axes, across);
    rows.reduced = covering(rows.reduced.name, rows.reduced.axes, threads);
    rows.reduced.vector = lanes > 1 ? vector_along(problem.kernel, rows.reduced.axes) : 1;
    rows.reduced.unroll = unroll_for(problem.kernel, rows.reduced.vector);
    rows.reduced.serial = !looks_back;
    rows.reduced.any_blocks = looks_back;
    rows.reduced.blocks = looks_back ? kOpen : 1;
    return scan_schedule(rows, lanes);
  };
  std::vector<GeneralChoice> choices;
  if (!problem.kept.empty()) {
    choices.push_back({"columns", dealt(kWarp, kThreads / kWarp, 1),
                       problem.contiguous == problem.kept.back() && problem.rows >= kWarp / 4});
    if (found.inner) {
      choices.push_back({"short rows", dealt(kThreads / kShortRowThreads, kShortRowThreads, kShortRowThreads),
                         problem.length <= kLongestShortRow});
    }
  }
  // An empty row would have no block to write its reductions.
  if (!problem.kernel.has(OpKind::kReduction) && can_look_back(problem.kernel, found)) {
    choices.push_back({"long rows, split", dealt(1, kThreads, kWarp, /*looks_back=*/true),
                       problem.rows < int64_t{kBlocksPerSm} * problem.target.multiprocessors});
  }
  choices.push_back({"long rows", dealt(1, kThreads, kWarp)});
  return choices;
}

}  // namespace

std::vector<GeneralChoice> general_choices_on_gpu(const GeneralProblem& problem) {
  if (!ordered_axes(problem.kernel).empty()) return {{"indices in order", general_scatter_on_gpu(problem.kernel)}};
  if (problem.kernel.has(OpKind::kScan)) return with_scans(problem);
  return problem.reduced.empty() ? without_reductions(problem) : with_reductions(problem);
}

}  // namespace kerf
