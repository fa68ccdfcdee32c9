// Kernels with sorts. A task has whole rows, and the lanes lie along them.
#include "schedulers/cpu/work.h"
#include "schedulers/sorts.h"

namespace kerf::cpu {
namespace {

// Each task has rows of its own to sort in, which should stay in the caches from one row to the next.
constexpr int64_t kRowsOfBusyTasks = 8;
constexpr int64_t kEnoughTasks = 32;

Schedule along_rows(const Problem& problem, const Rows& rows, bool any_tasks, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  Factors row{.name = "row", .axes = rows.kept.axes, .any_blocks = any_tasks};
  Factors col{.name = "col", .axes = rows.reduced.axes, .serial = true, .vector = choose_lanes(problem, decisions)};
  const auto reductions = std::ranges::count_if(kernel.scalars, is_reduction, &Scalar::op);
  if (reductions > 0 && !kernel.has(OpKind::kScan))
    col.unroll = choose_unroll(kernel, col, static_cast<int>(reductions), decisions);
  share_out(kernel, row,
            std::min(choose_tasks(kernel, decisions), std::max(rows.count / kRowsOfBusyTasks, kEnoughTasks)));
  Schedule schedule{.tiling = row.axes.empty() ? on_cpu({col}) : on_cpu({row, col})};
  schedule.swept = static_cast<int>(schedule.tiling.size()) - 1;
  return schedule;
}

OrRefusal<Schedule> schedule_sort(const Problem& problem, Decisions& decisions) {
  const OrRefusal<Rows> rows = scanned_rows(problem.kernel);
  if (const auto* refusal = std::get_if<Refusal>(&rows)) return *refusal;
  return along_rows(problem, std::get<Rows>(rows), /*any_tasks=*/false, decisions);
}

}  // namespace

Scheduler sort_scheduler() {
  return {.name = "sort",
          .schedule = schedule_sort,
          .parameters = {"vector width", "unroll", "tasks"},
          .is_for_cpu = true,
          .takes_scans = true,
          .takes_sorts = true};
}

std::vector<GeneralChoice> general_sorts(const Kernel& kernel, const Rows& rows, const Target& target) {
  const Overrides none;
  Decisions unrecorded("general", none);
  return {{"whole rows", along_rows({kernel, nullptr, target}, rows, /*any_tasks=*/true, unrecorded)}};
}

}  // namespace kerf::cpu
