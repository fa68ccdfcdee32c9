// Kernels with reductions. A row needs no placing, as it does on a GPU: a later sweep finds it in the cache, and only
// values that are expensive to compute again are kept.
//
// The lanes lie either along a row, and are merged after each sweep, or across a strip of rows.
#include "schedulers/cpu/reductions.h"

#include <algorithm>
#include <bit>

#include "core/cpu/nest.h"
#include "schedulers/cpu/schedulers.h"
#include "schedulers/cpu/work.h"

namespace kerf::cpu {
namespace {

// A part writes and merges a partial result for each column, which this many rows must pay for.
constexpr int64_t kLeastRowsPerPart = 64;
// A task's arrays should leave half of the first-level cache to the data.
constexpr int64_t kNearBytes = 16 << 10;
// In vectors. Narrower strips defeat the hardware's prefetching.
constexpr int64_t kLeastStrip = 16;
// Its arrays still fit a core's second-level cache.
constexpr int64_t kLongestSharingStrip = 1024;
constexpr int64_t kPageBytes = 4096;
// The arithmetic that a value must cost to be worth a store and a load: in the first-level cache, and beyond it.
constexpr int kWorthKeepingNear = 2;
constexpr int kWorthKeepingFar = 6;
constexpr int kHalfLoadCost = 2;
// The instructions of Float8Codec::decode.
constexpr int kFloat8LoadCost = 12;

bool is_persistent(const Rows& rows) { return rows.sweeps.list.size() > 1; }

int most_accumulators(const Rows& rows) {
  size_t most = 0;
  for (const Sweep& sweep : rows.sweeps.list) most = std::max(most, sweep.reductions.size());
  return static_cast<int>(most);
}

// Of those that the natural cut would hold, each that is expensive given the ones before it.
std::vector<ScalarId> expensive_values(const Kernel& kernel, const Sweeps& sweeps, int worth) {
  std::vector<bool> whole(kernel.scalars.size());
  for (ScalarId id = 0; id < kernel.size(); ++id) whole[id] = kernel[id].axes == kernel.all_axes();
  const std::vector<Lifetime> lifetimes = trace_lifetimes(kernel, sweeps, whole);
  std::vector<int> cost(kernel.scalars.size());
  std::vector<ScalarId> expensive;
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    if (!sweeps.is_wide(kernel[id])) continue;
    cost[id] = kernel[id].op != Op::kLoad             ? info(kernel[id].op).cost
               : is_f8(kernel[id].storage_type())     ? kFloat8LoadCost
               : is_narrow(kernel[id].storage_type()) ? kHalfLoadCost
                                                      : 0;
    for (const ScalarId operand : kernel[id].operands) cost[id] = std::min(cost[id] + cost[operand], worth);
    if (cost[id] < worth || !whole[id] || !lifetimes[id].crosses_sweeps()) continue;
    expensive.push_back(id);
    cost[id] = 0;
  }
  return expensive;
}

// How later sweeps get their values, given the bytes that a sweep reads before the next begins.
void plan_later_sweeps(const Problem& problem, const Rows& rows, int64_t bytes, Schedule& schedule,
                       Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  if (problem.online != nullptr) {
    schedule.online =
        decisions.choose_among<"statistics", "two_pass", "online">(
            bytes > kSharedCacheBytes ? "online" : "two_pass",
            because<"a sweep reads {} bytes, and the caches keep {}">(bytes, kSharedCacheBytes)) == "online";
  }
  std::vector<ScalarId> expensive = expensive_values(kernel, rows.sweeps, kWorthKeepingNear);
  if (std::ssize(expensive) * scratch_elements(kernel, schedule) * 4 > kNearBytes)
    expensive = expensive_values(kernel, rows.sweeps, kWorthKeepingFar);
  if (schedule.online || expensive.empty() || Nest(kernel, schedule).is_split) return;
  int64_t kept = 0;
  for (const ScalarId id : expensive) kept += scratch_elements(kernel, schedule) * size_of(kernel[id].dtype);
  const std::string_view placement = decisions.choose_among<"placement", "shared", "reload">(
      kept <= kCoreCacheBytes ? "shared" : "reload",
      because<"{} expensive values take {} bytes, and a core's cache keeps {}">(expensive.size(), kept,
                                                                                kCoreCacheBytes));
  for (const ScalarId id : expensive)
    schedule.keeps.push_back({id, {placement == "shared" ? Space::kStack : Space::kRecompute}});
}

// The next row is fetched during the later sweep that takes longest, if there is one and the cache has room. A row that
// lies in runs is worth fetching ahead in any case.
int choose_prefetch(const Kernel& kernel, const Rows& rows, bool is_read_again, bool has_runs, Decisions& decisions) {
  const int64_t row_bytes = rows.length * loaded_bytes(kernel);
  const bool fits = is_read_again && row_bytes <= kCoreCacheBytes / 2;
  const bool pays = (fits || has_runs) && row_bytes * rows.count > kSharedCacheBytes / 4;
  if (decisions.choose_among<"prefetch", "on", "off">(
          pays ? "on" : "off", because<"{} rows have {} bytes each">(rows.count, row_bytes)) == "off")
    return -1;
  if (has_runs && !fits) return 0;
  std::vector<int> work(rows.sweeps.list.size());
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    if (rows.sweeps.is_wide(kernel[id])) work[rows.sweeps.earliest[id]] += info(kernel[id].op).cost;
  }
  return static_cast<int>(std::max_element(work.begin() + 1, work.end()) - work.begin());
}

Schedule along_rows(const Problem& problem, const Rows& rows, int lanes, bool in_order, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  Factors row{.name = "row", .axes = rows.kept.axes};
  Factors slab{.name = "slab", .axes = rows.reduced.axes};
  Factors col{
      .name = "col", .axes = take_innermost(kernel, slab.axes, in_order ? INT64_MAX : lanes / 2), .vector = lanes};
  col.unroll = choose_unroll(kernel, col, most_accumulators(rows), decisions);

  const int64_t tasks = choose_tasks(kernel, decisions);
  const int64_t row_bytes = rows.length * loaded_bytes(kernel);
  const bool stays_whole =
      is_persistent(rows) && row_bytes <= kSharedCacheBytes / 2 && rows.count >= enough_whole_rows(tasks);
  const int64_t spare = share_out(kernel, row, tasks);
  const int64_t parts =
      in_order ? 1
               : decisions.choose("blocks per row", stays_whole || rows.count >= tasks / 2 ? 1 : spare,
                                  because<"{} rows of {} bytes are worth {} tasks">(rows.count, row_bytes, tasks));
  share_out(kernel, col, share_out(kernel, slab, parts));

  Schedule schedule;
  for (const Factors& group : {row, slab, col}) {
    if (!group.axes.empty()) schedule.tiling.push_back(group.on_cpu());
  }
  schedule.swept = static_cast<int>(schedule.tiling.size()) - 1;
  if (is_persistent(rows))
    plan_later_sweeps(problem, rows, parts > 1 ? row_bytes * rows.count : row_bytes, schedule, decisions);
  const bool is_read_again = is_persistent(rows) && parts == 1 && !schedule.online;
  if (rows.count > 1 && (is_read_again || !slab.axes.empty()))
    schedule.prefetch = choose_prefetch(kernel, rows, is_read_again, !slab.axes.empty(), decisions);
  return schedule;
}

// The parts of a split's gradient all read the same operands, which stay in the cache only if one strip has every part.
// Moves the axis of the parts to the columns, and returns the steps of such a strip, or 0.
int64_t take_sharing_axis(const Kernel& kernel, const Rows& rows, std::vector<int>& batch, std::vector<int>& columns,
                          int lanes) {
  if (batch.empty() || kernel.axes[batch.back()].is_dynamic() || !divides(lanes, kernel.extent(columns))) return 0;
  const int64_t steps = kernel.axes[batch.back()].value() * kernel.extent(columns).value() / lanes;
  if (steps > kLongestSharingStrip || std::ranges::any_of(kernel.scalars, [&](const Scalar& scalar) {
        return scalar.op == Op::kLoad && rows.sweeps.is_wide(scalar) && (scalar.axes & axis_bit(batch.back())) != 0;
      }))
    return 0;
  columns.insert(columns.begin(), batch.back());
  batch.pop_back();
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(steps));
}

Schedule across_rows(const Problem& problem, const Rows& rows, int lanes, bool in_order, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  Factors batch{.name = "batch", .axes = rows.kept.axes};
  Factors row{.name = "row", .axes = rows.reduced.axes};
  std::vector<int> columns = take_innermost(kernel, batch.axes, lanes / 2);
  const int64_t shared_steps =
      is_persistent(rows) || in_order ? 0 : take_sharing_axis(kernel, rows, batch.axes, columns, lanes);

  const auto arrays = std::ranges::count_if(kernel.scalars, [&](const Scalar& scalar) {
    return accumulates(scalar.op) || (scalar.axes != 0 && !rows.sweeps.is_wide(scalar));
  });
  const bool has_long_results = std::ranges::any_of(
      kernel.scalars, [](const Scalar& scalar) { return accumulates(scalar.op) && size_of(scalar.dtype) == 8; });
  const int step_bytes = lanes * (has_long_results ? 8 : 4);
  const auto floor_of = [](int64_t steps) { return static_cast<int64_t>(std::bit_floor<uint64_t>(steps)); };
  const int64_t wide = floor_of(std::max<int64_t>(kNearBytes / (step_bytes * std::max<int64_t>(arrays / 3, 1)), 1));
  const int64_t cached = floor_of(kCoreCacheBytes / (rows.length * lanes * loaded_bytes(kernel)));
  const bool narrows = is_persistent(rows) && cached >= kLeastStrip && cached < wide;
  const int steps = decisions.choose("strip", narrows ? cached : std::max(wide, shared_steps),
                                     narrows ? because<"{} rows of such a strip stay in a core's cache">(rows.length)
                                             : because<"the strip's {} arrays stay in the first-level cache">(arrays));
  const Factors col = strip_of(kernel, "col", columns, steps, lanes);
  // From memory, rows that take turns cannot stream their results, and confuse the prefetching of a page that they
  // share.
  const int64_t run = std::min(col.tile(), rows.count) * loaded_bytes(kernel);
  const bool is_cached = rows.count * rows.length * loaded_bytes(kernel) <= kSharedCacheBytes;
  // Nor would the place of a scatter be found only once for a row.
  const bool scatters = std::ranges::any_of(kernel.stores, &Store::is_scattered);
  if (!scatters &&
      (is_cached || (whole_stores(kernel).empty() && (run >= kPageBytes || run <= kMaxUnrolled * lanes * 4))))
    row.unroll = choose_unroll(kernel, row, 0, decisions);

  const int64_t tasks = choose_tasks(kernel, decisions);
  const int64_t strips = col.block_count(kernel) * kernel.elements(batch.axis_set());
  const int64_t spare = share_out(kernel, batch, ceil_div(tasks, col.block_count(kernel)));
  const bool stays_whole = is_persistent(rows) && strips >= enough_whole_rows(tasks);
  const int64_t parts =
      in_order ? 1
               : decisions.choose("blocks per row",
                                  stays_whole ? 1 : std::clamp<int64_t>(rows.length / kLeastRowsPerPart, 1, spare),
                                  because<"{} strips of {} rows are worth {} tasks">(strips, rows.length, tasks));
  share_out(kernel, row, parts);

  Schedule schedule{.tiling = batch.axes.empty() ? on_cpu({row, col}) : on_cpu({batch, row, col})};
  schedule.swept = static_cast<int>(schedule.tiling.size()) - 2;
  if (!is_persistent(rows)) return schedule;
  const int64_t width = parts > 1 ? rows.count : std::min(col.tile(), rows.count);
  plan_later_sweeps(problem, rows, rows.length * width * loaded_bytes(kernel), schedule, decisions);
  return schedule;
}

enum class Kind : uint8_t { kOneSweep, kInner, kOuter };

template <Kind kKind>
OrRefusal<Schedule> schedule_kind(const Problem& problem, Decisions& decisions) {
  const OrRefusal<Rows> found = rows_of(problem.kernel);
  if (const auto* refusal = std::get_if<Refusal>(&found)) return *refusal;
  const auto& rows = std::get<Rows>(found);
  if (kKind != (!is_persistent(rows) ? Kind::kOneSweep : rows.inner ? Kind::kInner : Kind::kOuter))
    return refuse_kind<"the kernel has other sweeps">();
  return schedule_rows(problem, rows, decisions);
}

OrRefusal<Schedule> schedule_inner_outer(const Problem& problem, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  const OrRefusal<Rows> found = rows_of(kernel, 2);
  if (const auto* refusal = std::get_if<Refusal>(&found)) return *refusal;
  const auto& rows = std::get<Rows>(found);
  const int64_t sums = rows.length * 4 * std::ssize(rows.sweeps.outer_reductions);
  if (sums > kCoreCacheBytes && !problem.forced)
    return refuse<"the sums of the columns take {} bytes, and a core's cache keeps {}">(sums, kCoreCacheBytes);

  Factors row{.name = "row", .axes = rows.kept.axes};
  Factors col{.name = "col", .axes = rows.reduced.axes, .serial = true, .vector = choose_lanes(problem, decisions)};
  col.unroll = choose_unroll(
      kernel, col, most_accumulators(rows) - static_cast<int>(rows.sweeps.outer_reductions.size()), decisions);
  const int64_t busy = std::clamp<int64_t>(rows.count / kLeastRowsPerPart, 1, choose_tasks(kernel, decisions));
  share_out(kernel, row,
            decisions.choose("blocks", busy,
                             because<"each of them adds its share of {} rows into sums of its own">(rows.count)));

  Schedule schedule{.tiling = on_cpu({row, col}), .swept = 1};
  if (is_persistent(rows)) {
    plan_later_sweeps({kernel, nullptr, problem.target}, rows, rows.length * loaded_bytes(kernel), schedule, decisions);
    schedule.prefetch = choose_prefetch(kernel, rows, /*is_read_again=*/true, /*has_runs=*/false, decisions);
  }
  complete(kernel, schedule, decisions);
  return schedule;
}

std::vector<std::string_view> parameters() {
  return {"vector width", "lanes",     "strip",    "unroll", "tasks", "blocks per row",
          "statistics",   "placement", "prefetch", "stores", "stages"};
}

}  // namespace

Schedule schedule_rows(const Problem& problem, const Rows& rows, Decisions& decisions, bool in_order) {
  const int lanes = choose_lanes(problem, decisions);
  // Gathering across short rows beats merging lanes for each; and the same the other way round.
  const bool along = rows.inner ? rows.length >= lanes || rows.count < rows.length
                                : rows.count < lanes / 2 && rows.length > rows.count;
  const bool is_along = rows.count == 1 || decisions.choose_among<"lanes", "along", "across">(
                                               along ? "along" : "across", because<"{} rows have {} elements each">(
                                                                               rows.count, rows.length)) == "along";
  Schedule schedule = (is_along ? along_rows : across_rows)(problem, rows, lanes, in_order, decisions);
  complete(problem.form(schedule.online), schedule, decisions);
  return schedule;
}

Scheduler reduction_scheduler() { return {"reduction", schedule_kind<Kind::kOneSweep>, parameters(), true}; }
Scheduler inner_persistent_scheduler() { return {"inner_persistent", schedule_kind<Kind::kInner>, parameters(), true}; }
Scheduler outer_persistent_scheduler() { return {"outer_persistent", schedule_kind<Kind::kOuter>, parameters(), true}; }

Scheduler inner_outer_persistent_scheduler() {
  return {"inner_outer_persistent",
          schedule_inner_outer,
          {"vector width", "unroll", "tasks", "blocks", "placement", "prefetch", "stores", "stages"},
          true};
}

}  // namespace kerf::cpu
