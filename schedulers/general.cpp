#include "schedulers/general.h"

#include <algorithm>

#include "core/kernel/online.h"
#include "core/kernel/scans.h"
#include "core/schedule/rules.h"
#include "schedulers/scans.h"
#include "schedulers/sorts.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

// Each is one more kernel to compile ahead.
constexpr int kMostCrossingAxes = 3;
// A tile of shorter sides would be mostly empty.
constexpr int64_t kLeastCrossingSide = 5;

int contiguous_axis(const Kernel& kernel) {
  const int last = static_cast<int>(kernel.axes.size()) - 1;
  for (const Access& access : major_accesses(kernel)) {
    std::vector<int> order = memory_order(kernel, access);
    std::erase_if(order, [&](int axis) {
      return kernel.axes[axis].value() == 1 || access.offset->stride_of(kernel.axis(axis)) == 0;
    });
    if (!order.empty() && order.back() != last) return order.back();
  }
  return last;
}

GeneralProblem problem_of(const Kernel& kernel, const Target& target) {
  const std::vector<AxisSet> sets = reduced_axis_sets(kernel);
  const AxisSet reduced = sets.empty() ? 0 : sets[0];
  const AxisSet kept = kernel.all_axes() & ~reduced;
  return {kernel,
          target,
          axes_in(kept),
          in_index_order(kernel, reduced).value(),
          kernel.elements(kept),
          kernel.elements(reduced),
          contiguous_axis(kernel)};
}

std::vector<GeneralChoice> choices_of(const Kernel& kernel, const Target& target) {
  if (kernel.has(OpKind::kSort)) {
    const Rows rows = std::get<Rows>(scanned_rows(kernel));
    return target.cpu ? cpu::general_sorts(kernel, rows, target) : general_sorts_on_gpu(rows, target);
  }
  const GeneralProblem problem = problem_of(kernel, target);
  return target.cpu ? cpu::general_choices(problem) : general_choices_on_gpu(problem);
}

// A CPU's addresses have 64 bits anyway; only positions in lanes are slower for it.
bool gains_by_narrow_index(const Kernel& kernel, const Target& target) {
  return !target.cpu || std::ranges::any_of(kernel.scalars, [](const Scalar& scalar) {
    return !scalar.mask.empty() || (scalar.op == Op::kIota && scalar.axes != 0) || scalar.index.digit_count() > 0;
  });
}

std::optional<Refusal> find_obstacle(const Kernel& kernel) {
  AxisSet swept = 0;
  if (!reduced_axis_sets(kernel).empty()) {
    const size_t sorts = sorts_of(kernel).size();
    if (sorts > 1 || (sorts > 0 && kernel.has(OpKind::kScan)))
      return refuse<"a general kernel with a sort has no other, and no scan">();
    const OrRefusal<Rows> rows = scanned_rows(kernel);
    if (const auto* refusal = std::get_if<Refusal>(&rows)) return *refusal;
    swept = std::get<Rows>(rows).sweeps.swept;
  }
  // The first position along an axis writes what lacks it, but a dynamic axis may have none.
  for (const Store& store : kernel.stores) {
    const AxisSet lacking = kernel.all_axes() & ~store.axes & ((store.axes & swept) == 0 ? ~swept : ~AxisSet{0});
    if (kernel.extent(axes_in(lacking)).is_dynamic())
      return refuse<"'{}' lacks an axis that may be empty">(kernel.buffers[store.buffer].name);
  }
  return std::nullopt;
}

}  // namespace

std::vector<int> GeneralProblem::crossing_axes() const {
  std::vector<int> axes;
  for (int axis = static_cast<int>(kernel.axes.size()) - 2; axis >= 0 && axes.size() < kMostCrossingAxes; --axis)
    axes.push_back(axis);
  return axes;
}

bool GeneralProblem::crosses(int axis) const {
  return contiguous == axis && std::min(kernel.axes[axis].value(), kernel.axes.back().value()) >= kLeastCrossingSide;
}

OrRefusal<Scheduled> schedule_general(Kernel kernel, const Target& target) {
  // A CPU finds the row in its cache, and a plain sweep is less work than an online one.
  std::optional<Kernel> online = target.cpu ? std::nullopt : with_online_statistics(kernel);
  if (online) kernel = std::move(*online);
  if (std::optional<Refusal> obstacle = find_obstacle(kernel)) return *obstacle;
  std::vector<GeneralChoice> choices = choices_of(kernel, target);
  GeneralChoice& best = *std::ranges::find(choices, true, &GeneralChoice::suits);
  Schedule& schedule = best.schedule;
  schedule.scheduler = "general";
  schedule.online = online.has_value();
  schedule.wide_index = !gains_by_narrow_index(kernel, target) || needs_wide_index(kernel, schedule);
  return Scheduled{std::move(kernel),
                   std::move(schedule),
                   {{"tiling", std::string(best.name), "of the kernels for any size, it suits this call best"}}};
}

std::vector<Schedule> general_schedules(const Scheduled& scheduled, const Target& target) {
  std::vector<Schedule> schedules;
  for (GeneralChoice& choice : choices_of(scheduled.kernel, target)) {
    choice.schedule.scheduler = scheduled.schedule.scheduler;
    if (gains_by_narrow_index(scheduled.kernel, target)) schedules.push_back(choice.schedule);
    choice.schedule.wide_index = true;
    schedules.push_back(std::move(choice.schedule));
  }
  return schedules;
}

}  // namespace kerf
