// Kernels in which indices may repeat: a task walks all of them in order, for rows or columns of its own.
#include "core/kernel/scatter.h"

#include <algorithm>
#include <bit>

#include "schedulers/cpu/schedulers.h"
#include "schedulers/cpu/work.h"
#include "schedulers/general.h"

namespace kerf::cpu {
namespace {

// Each step starts the hardware's prefetching anew, so a task should have this many columns.
constexpr int64_t kLeastColumns = 256;

struct Walk {
  Factors row{.name = "row"};
  Factors step{.name = "step", .serial = true};
  Factors col{.name = "col", .serial = true};

  explicit Walk(const Kernel& kernel) {
    step.axes = ordered_axes(kernel);
    for (const int axis : axes_in(kernel.all_axes() & ~step.axis_set()))
      (axis < step.axes.back() ? row : col).axes.push_back(axis);
  }
  Factors& last() { return col.axes.empty() ? step : col; }

  void share(const Kernel& kernel, int64_t tasks) {
    const int64_t spare = share_out(kernel, row, tasks);
    const auto runs = static_cast<uint64_t>(kernel.extent(col.axes).value() / kLeastColumns);
    share_out(kernel, col, std::clamp<int64_t>(static_cast<int64_t>(std::bit_floor(runs)), 1, spare));
  }

  Schedule schedule() const {
    std::vector<Factors> groups = {row, step, col};
    std::erase_if(groups, [](const Factors& group) { return group.axes.empty(); });
    return {.tiling = on_cpu(groups)};
  }
};

OrRefusal<Schedule> schedule_scatter(const Problem& problem, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  if (ordered_axes(kernel).empty()) return refuse_kind<"no indices must be walked in order">();

  Walk walk(kernel);
  const int lanes = choose_lanes(problem, decisions);
  // Short rows would leave most lanes idle.
  if (kernel.extent(walk.col.axes).value() < lanes / 2) {
    walk.step.axes.insert(walk.step.axes.end(), walk.col.axes.begin(), walk.col.axes.end());
    walk.col.axes.clear();
  }
  walk.last().vector = lanes;
  walk.last().unroll = choose_unroll(kernel, walk.last(), 0, decisions);
  walk.share(kernel, choose_tasks(kernel, decisions));
  return walk.schedule();
}

}  // namespace

Schedule general_scatter(const Kernel& kernel, int lanes, int64_t tasks) {
  Walk walk(kernel);
  walk.last().vector = lanes;
  walk.share(kernel, tasks);
  walk.row.any_blocks = walk.col.any_blocks = true;
  return walk.schedule();
}

Scheduler scatter_scheduler() {
  return {"scatter", schedule_scatter, {"form", "parts", "chunk", "vector width", "unroll", "tasks"}, true};
}

}  // namespace kerf::cpu
