// Kernels without a reduction: the space is flattened, and each thread takes a few vectors of it.
#include "core/sweeps.h"
#include "schedulers/scheduler.h"
#include "schedulers/traffic.h"

namespace kerf {

constexpr int kPointwiseAccessBytes = 16;
// Small blocks leave the least of a multiprocessor idle while they drain.
constexpr int kPointwiseThreads = 128;
// Little's law on an H100: 3 TB/s x 600 ns over 132 multiprocessors of 1,024 or more resident threads is under 16
// bytes a thread. Twice that leaves room for kernels that also compute.
constexpr int kPointwiseBytesInFlight = 32;

// Unrolls only once every multiprocessor is full of threads.
static int pointwise_unroll(const Problem& problem, int lanes, Decisions& decisions) {
  const int64_t resident = int64_t{problem.target.multiprocessors} * problem.target.threads_per_sm;
  const int64_t vectors = problem.kernel.elements(problem.kernel.all_axes()) / lanes;
  return choose_unroll(problem.kernel, lanes, kPointwiseBytesInFlight, std::max<int64_t>(vectors / resident, 1),
                       decisions);
}

static OrRefusal<Schedule> schedule_pointwise(const Problem& problem, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  if (!reduced_axis_sets(kernel).empty()) return refuse("the kernel has a reduction");

  Group all{.name = "i", .axes = axes_in(kernel.all_axes()), .blocks = kCover};
  VectorWidth width =
      widest_vector(kernel, all.axes, major_accesses(kernel), kPointwiseAccessBytes, kPointwiseAccessBytes);
  all.vector = decisions.choose("vector width", width.lanes, std::move(width.why));
  all.threads = decisions.choose("threads", kPointwiseThreads, "small blocks drain evenly");
  all.unroll = pointwise_unroll(problem, all.vector, decisions);
  return Schedule{.tiling = {all}};
}

Scheduler pointwise_scheduler() { return {"pointwise", schedule_pointwise, {"vector width", "threads", "unroll"}}; }

}  // namespace kerf
