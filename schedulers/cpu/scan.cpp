// Kernels with scans. They have the loops of a reduction, but no two tasks share a row: a second pass over it would
// cost what a second core gains.
#include "schedulers/cpu/reductions.h"
#include "schedulers/cpu/schedulers.h"
#include "schedulers/scans.h"

namespace kerf::cpu {
namespace {

OrRefusal<Schedule> schedule_scan(const Problem& problem, Decisions& decisions) {
  const OrRefusal<Rows> rows = scanned_rows(problem.kernel);
  if (const auto* refusal = std::get_if<Refusal>(&rows)) return *refusal;
  return schedule_rows(problem, std::get<Rows>(rows), decisions, /*in_order=*/true);
}

}  // namespace

Scheduler scan_scheduler() {
  return {.name = "scan",
          .schedule = schedule_scan,
          .parameters = {"vector width", "lanes", "strip", "unroll", "tasks", "statistics", "placement", "prefetch",
                         "stores", "stages"},
          .is_for_cpu = true,
          .takes_scans = true};
}

}  // namespace kerf::cpu
