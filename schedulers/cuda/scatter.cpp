// Kernels in which indices may repeat: a thread walks all of them in order, for columns of its own.
#include "core/kernel/scatter.h"

#include <algorithm>
#include <bit>

#include "schedulers/general.h"
#include "schedulers/scheduler.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

constexpr int kScatterThreads = 128;
// The elements whose loads a thread has in flight, as `pointwise` has of two-byte ones at most.
constexpr int kScatterElements = 32;
constexpr int kScatterSteps = 8;

struct Walk {
  Factors col{.name = "col", .blocks = kOpen, .threads = kScatterThreads};
  Factors step{.name = "step", .serial = true};

  explicit Walk(const Kernel& kernel) {
    step.axes = ordered_axes(kernel);
    col.axes = axes_in(kernel.all_axes() & ~step.axis_set());
  }
  Schedule schedule() const { return {.tiling = on_gpu({step, col})}; }
};

OrRefusal<Schedule> schedule_scatter(const Problem& problem, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  Walk walk(kernel);
  if (walk.step.axes.empty()) return refuse_kind<"no indices must be walked in order">();

  Factors& inner = walk.step.axes.back() + 1 == std::ssize(kernel.axes) ? walk.step : walk.col;
  inner.vector = choose_vector_width(kernel, inner.axes, decisions);
  const int64_t columns = kernel.extent(walk.col.axes).value() / walk.col.vector;
  walk.col.threads =
      decisions.choose("threads", power_of_two_near(columns / problem.target.multiprocessors, kWarp, kScatterThreads),
                       because<"{} threads should spread over all multiprocessors">(columns));
  const int64_t steps = kernel.extent(walk.step.axes).value() / walk.step.vector;
  walk.step.unroll =
      decisions.choose("unroll", power_of_two_near(steps, 1, std::min(kScatterSteps, kScatterElements / inner.vector)),
                       because<"the loads of several of the {} steps can be in flight">(steps));
  return walk.schedule();
}

}  // namespace

Schedule general_scatter_on_gpu(const Kernel& kernel) {
  Walk walk(kernel);
  walk.col.any_blocks = true;
  walk.step.unroll = kScatterSteps / 2;
  return walk.schedule();
}

Scheduler scatter_scheduler() {
  return {"scatter", schedule_scatter, {"form", "parts", "chunk", "vector width", "threads", "unroll"}};
}

}  // namespace kerf
