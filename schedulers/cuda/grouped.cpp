// Kernels whose reduced axes need two groups, as a group norm's pixels and channels do. One group is a run that the
// threads of a block cover, and the other is a long row.
//
// A short innermost run, as channels-last, shares its sectors with its neighbours, so a block takes several side by
// side. And a run lets a backward pass keep the sums of each channel, which it reduces over the batch too.
#include <algorithm>
#include <bit>
#include <numeric>

#include "schedulers/cuda/long_rows.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

// Of a block, across the runs and the kept axes. The rest of it lies along the row.
constexpr int kMaxThreadsAcross = 256;
// A block with less spends its time on publishing its sums and on its ticket.
constexpr int64_t kLeastTileBytes = 4 << 10;
// While the last block's 256 threads each wait for one partial sum, the device could have read 1 MB.
constexpr int64_t kBytesPerMergedPartial = 4 << 10;

// Rows' own groups lose the axes.
Factors split_off(const Kernel& kernel, Rows& rows, Factors part, AxisSet axes) {
  for (Factors* group : {&rows.kept, &rows.reduced}) group->axes = axes_in(group->axis_set() & ~axes);
  rows.count = kernel.elements(rows.kept.axis_set());
  rows.length = kernel.elements(rows.reduced.axis_set());
  part.axes = axes_in(axes);
  return part;
}

// The reduced axes that lie within all kept ones.
AxisSet innermost_run(const Rows& rows) {
  return rows.kept.axes.empty() ? rows.sweeps.swept : rows.sweeps.swept & ~(axis_bit(rows.kept.axes.back()) * 2 - 1);
}

OrRefusal<Rows> find_rows(const Kernel& kernel) {
  const std::vector<AxisSet> sets = reduced_axis_sets(kernel);
  if (sets.size() <= 1) return rows_of(kernel);
  if (sets.size() > 2 || (sets[0] & sets[1]) == 0)
    return refuse_kind<"the reductions are not over two sets of axes that overlap">();
  const OrRefusal<Rows> first = rows_along(kernel, sets[0]);
  return std::holds_alternative<Rows>(first) ? first : rows_along(kernel, sets[1]);
}

OrRefusal<Schedule> schedule_grouped(const Problem& problem, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  OrRefusal<Rows> found = find_rows(kernel);
  if (const auto* refusal = std::get_if<Refusal>(&found)) return *refusal;
  Rows& rows = std::get<Rows>(found);
  const AxisSet outer = rows.sweeps.outer;
  const AxisSet swept = rows.sweeps.swept;
  const int element = widest_element(major_accesses(kernel));
  const AxisSet run = outer != 0 ? swept & ~outer : innermost_run(rows);
  // Without vectors, any other scheduler would divide to find each element of a run.
  const bool is_short = kernel.elements(run) * element < kCacheLineBytes ||
                        (kernel.elements(run) % 2 != 0 && 2 * kernel.elements(run) <= kMaxThreadsAcross);
  if (outer == 0 && (run == 0 || run == swept || !is_short))
    return refuse_kind<"no short run of a row lies beside those of other rows">();

  const int64_t loaded = kernel.elements(kernel.all_axes()) * bytes_loaded_per_element(kernel);
  if (outer == 0 && !problem.forced && static_cast<double>(2 * loaded) < kBytesOfALaunch)
    return refuse<"for only {} bytes, more blocks gain more than whole sectors">(loaded);

  rows.run = split_off(kernel, rows, rows.run, run);
  rows.batch = split_off(kernel, rows, {.name = "batch", .blocks = kOpen}, outer & ~swept);
  rows.batches = kernel.elements(rows.batch.axis_set());
  rows.kept.blocks = kOpen;
  const AxisSet innermost = axis_bit(static_cast<int>(kernel.axes.size()) - 1);
  Factors& fastest = (run & innermost) != 0 ? rows.run : (swept & innermost) != 0 ? rows.reduced : rows.kept;
  fastest.vector = choose_vector_width(kernel, fastest.axes, decisions);
  const int64_t run_vectors = kernel.elements(run) / rows.run.vector;
  if (run_vectors > kMaxThreadsAcross)
    return refuse<"a run of {} vectors leaves a block too few threads along the row">(run_vectors);
  rows.run.threads = static_cast<int>(run_vectors);

  // Side by side, the runs fill a cache line at least, and end with a sector if a block can be so wide.
  const int64_t bytes = kernel.elements(run) * rows.kept.vector * element;
  const int64_t to_sector = kSectorBytes / std::gcd(bytes, kSectorBytes);
  const int64_t width =
      &fastest == &rows.reduced
          ? 1
          : std::max(ceil_div(kCacheLineBytes, bytes), to_sector * run_vectors <= kMaxThreadsAcross ? to_sector : 1);
  rows.kept.threads =
      decisions.choose("column threads",
                       power_of_two_near(std::min(width, rows.count), 1,
                                         static_cast<int>(std::bit_floor<uint64_t>(kMaxThreadsAcross / run_vectors))),
                       because<"a run has {} bytes">(bytes));
  // A block has whole warps, so a wide one may need idle threads at the end of each run.
  while (std::lcm(rows.threads_across(), kWarp) > 2 * kMaxThreadsAcross) ++rows.run.threads;

  if (outer != 0 && !problem.forced) {
    const int64_t tile = bytes_loaded_per_element(kernel) * rows.length * rows.elements_across();
    const bool are_tiny =
        tile < kLeastTileBytes && rows.tiles() > int64_t{problem.target.blocks_per_sm} * problem.target.multiprocessors;
    if (are_tiny || static_cast<double>(rows.batches * rows.threads_across() * kBytesPerMergedPartial -
                                        tile * rows.tiles()) > kBytesOfALaunch)
      return refuse<"merging the sums of {} blocks of {} bytes each would cost more than a second read">(rows.tiles(),
                                                                                                         tile);
  }

  const Sharing sharing = share_out(problem, rows);
  const Reason why = because<"a tile of rows takes {} bytes">(sharing.bytes);
  // Beside an outer reduction, blocks can meet only in a cluster.
  const bool rereads = outer != 0 && sharing.blocks > problem.target.blocks_per_cluster() &&
                       clusters_reread_from_l2(kernel, rows, problem.target);
  const bool holds =
      rows.sweeps.list.size() > 1 && decisions.choose_among<"placement", "shared", "reload">(
                                         sharing.blocks > 0 && !rereads ? "shared" : "reload", why) == "shared";
  return loop_over_rows(problem, rows, holds ? Space::kShared : Space::kRecompute, why, decisions);
}

}  // namespace

Scheduler grouped_scheduler() {
  return {"grouped",
          schedule_grouped,
          {"vector width", "column threads", "placement", "statistics", "blocks per row", "exchange", "threads",
           "unroll", "prefetch", "projection", "broadcast buffers"}};
}

}  // namespace kerf
