#include "schedulers/dispatch.h"

#include <algorithm>

#include "core/backend/backend.h"
#include "core/kernel/online.h"
#include "core/schedule/rules.h"
#include "schedulers/cpu/schedulers.h"
#include "schedulers/sorts.h"

namespace kerf {
namespace {

// The decisions that are the same for every scheduler.
void complete(const Kernel& kernel, const Target& target, Schedule& schedule, Decisions& decisions) {
  const bool wide = needs_wide_index(kernel, schedule);
  schedule.wide_index = decisions.choose_among<"index", "i32", "i64">(
                            wide ? "i64" : "i32", because<"the largest is about {}">(kernel.index_bound())) == "i64";
  if (target.cpu) return;
  // Left without one, ptxas picks an occupancy of its own, and reaches it by spilling or by waiting for each load.
  const int promised = std::max(schedule.blocks_per_sm, 1);
  const int threads = std::clamp(thread_count(schedule.tiling), kWarp, kMaxBlockThreads);
  schedule.blocks_per_sm =
      decisions.choose("blocks per sm", promised,
                       because<"it leaves a thread {} registers">(target.registers_per_thread(threads, promised)));
}

bool is_asked(const Scheduler& scheduler, const Kernel& kernel) {
  if (kernel.has(Op::kDot) || scheduler.takes_dots) return kernel.has(Op::kDot) && scheduler.takes_dots;
  if (kernel.has(OpKind::kSort)) return scheduler.takes_sorts;
  return !scheduler.takes_sorts && scheduler.takes_scans == kernel.has(OpKind::kScan);
}

OrRefusal<Schedule> ask(const Scheduler& scheduler, const Problem& problem, Decisions& decisions) {
  OrRefusal<Schedule> answer = scheduler.schedule(problem, decisions);
  if (auto* schedule = std::get_if<Schedule>(&answer)) {
    schedule->scheduler = scheduler.name;
    const Kernel& kernel = problem.form(schedule->online);
    complete(kernel, problem.target, *schedule, decisions);
    if (std::optional<Refusal> fault = verify(kernel, *schedule, problem.target)) answer = *fault;
  }
  return answer;
}

}  // namespace

std::span<const Scheduler> all_schedulers() {
  static const std::vector<Scheduler> kSchedulers = {
      scatter_scheduler(),
      transpose_scheduler(),
      pointwise_scheduler(),
      grouped_scheduler(),
      reduction_scheduler(),
      inner_persistent_scheduler(),
      outer_persistent_scheduler(),
      inner_outer_persistent_scheduler(),
      scan_scheduler(),
      sort_scheduler(),
      matmul_scheduler(),
      cpu::scatter_scheduler(),
      cpu::transpose_scheduler(),
      cpu::pointwise_scheduler(),
      cpu::reduction_scheduler(),
      cpu::inner_persistent_scheduler(),
      cpu::outer_persistent_scheduler(),
      cpu::inner_outer_persistent_scheduler(),
      cpu::scan_scheduler(),
      cpu::sort_scheduler(),
      cpu::matmul_scheduler(),
  };
  return kSchedulers;
}

OrRefusal<Scheduled> dispatch(Kernel kernel, const Target& target, const Controls& controls, Purpose purpose,
                              Sites& met) {
  std::optional<Kernel> online = with_online_statistics(kernel);
  std::vector<const Scheduler*> order;
  for (const Scheduler& scheduler : all_schedulers()) {
    if (scheduler.is_for_cpu == target.cpu.has_value() && is_asked(scheduler, kernel))
      order.insert(scheduler.name == controls.scheduler ? order.begin() : order.end(), &scheduler);
  }

  const Overrides none;
  Scheduled result;
  std::vector<std::string> obstacles;
  for (const Scheduler* scheduler : order) {
    const Problem problem{kernel, online ? &*online : nullptr, target, scheduler->name == controls.scheduler};
    // Overrides tune the scheduler that takes the kernel; they do not change which one does.
    Decisions heuristic(scheduler->name, none);
    OrRefusal<Schedule> answer = ask(*scheduler, problem, heuristic);
    if (const auto* refusal = std::get_if<Refusal>(&answer)) {
      result.refusals.push_back({scheduler->name, refusal->why});
      met.insert(refusal->site);
      if (!refusal->is_other_kind) obstacles.push_back(fmt::format("{}: {}", scheduler->name, refusal->why));
      continue;
    }
    if (!result.schedule.scheduler.empty()) {
      result.refusals.push_back(
          {scheduler->name, fmt::format("it would accept, but {} was asked first", result.schedule.scheduler)});
      continue;
    }
    result.branches = heuristic.branches();
    result.decisions = heuristic.take();
    if (!controls.overrides.empty()) {
      Decisions tuned(scheduler->name, controls.overrides);
      answer = ask(*scheduler, problem, tuned);
      if (const auto* refusal = std::get_if<Refusal>(&answer)) {
        fail("{} cannot use {}: {}", scheduler->name, fmt::join(tuned.overridden(), ", "), refusal->why);
      }
      result.branches = tuned.branches();
      result.decisions = tuned.take();
    }
    result.schedule = std::get<Schedule>(std::move(answer));
    if (purpose == Purpose::kTrial) break;
  }

  if (result.schedule.scheduler.empty()) return refuse<"no scheduler takes it ({})">(fmt::join(obstacles, "; "));
  result.kernel = result.schedule.online ? std::move(*online) : std::move(kernel);
  return result;
}

Scheduled adopt(Kernel kernel, const Schedule& schedule, const Target& target) {
  if (schedule.online) {
    std::optional<Kernel> online = with_online_statistics(kernel);
    if (!online) fail("the schedule is illegal: the kernel has no statistics that can be online");
    kernel = std::move(*online);
  }
  if (const std::optional<Refusal> fault = verify(kernel, schedule, target))
    fail("the schedule is illegal: {}", fault->why);
  return {std::move(kernel), schedule, {{"schedule", "given", "the schedulers were not asked"}}};
}

}  // namespace kerf
