#include "schedulers/segment/price.h"

#include <algorithm>
#include <cmath>

#include "core/kernel/axis_order.h"
#include "core/kernel/branches.h"
#include "core/kernel/dots.h"
#include "core/kernel/sorts.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

struct Rates {
  // What memory moves while an instruction is issued for one element.
  double instruction_bytes;
  double launch_bytes;
  // Fewer elements take as long as these, since each thread's instructions follow each other.
  double least_elements;
};

Rates rates_of(const Target& target) {
  // A core streams about 3 bytes a cycle and issues 1.5 vector instructions. Waking the threads takes microseconds.
  if (target.cpu) return {target.cpu == InstructionSet::kAvx512 ? 0.125 : 0.25, 64e3, 1};
  // A multiprocessor issues for 128 lanes a cycle. A launch takes 2 us.
  const double cycle_bytes = dram_bytes_per_cycle(target);
  return {cycle_bytes / 128, cycle_bytes * 3500 * target.multiprocessors,
          static_cast<double>(target.multiprocessors) * target.threads_per_sm};
}

// Compilers take more than linear time for more, and a cut's traffic is by then a twentieth of the arithmetic.
constexpr int kMaxWork = 2048;
// The elements of a GPU's thread that share a broadcast value: a vector or a few rows, or its part of a reduced row.
constexpr double kThreadElements = 4;
constexpr double kSweptElements = 16;
// Beyond so many loads that are not a tensor's first, registers limit the resident threads, and all work slows down.
constexpr double kRoomyLoads = 32;
// A CPU stores lane by lane where a mask may end within a vector.
constexpr double kScatterWork = 48;
// A usual tile of a dot's results, along either side.
constexpr double kTileExtent = 128;
// An operand that is not just copied passes through registers, with a load and a store.
constexpr double kStagingWork = 2;
// L2 is about so much faster than DRAM.
constexpr double kCacheSpeedup = 4;

double nominal_elements(const Kernel& kernel, AxisSet axes) {
  Shape extents;
  for (const int axis : axes_in(axes)) extents.push_back(kernel.axes[axis]);
  return nominal_product(extents);
}

AxisSet innermost_axis(const Kernel& kernel) { return kernel.all_axes() ^ kernel.all_axes() >> 1; }

// How often a value with these axes is computed.
double computations(const Kernel& kernel, AxisSet axes, const std::vector<AxisSet>& reduced, const Target& target) {
  const double own = nominal_elements(kernel, axes);
  const double all = nominal_elements(kernel, kernel.all_axes());
  if (reduced.empty() && !target.cpu && own < all) {
    // Rows must be whole vectors to share a value within one, and whole cache lines to share one between them.
    const bool shares = divides((axes & innermost_axis(kernel)) == 0 ? 4 : 32, kernel.axes.back());
    return shares || axes == 0 ? std::max(own, all / kThreadElements) : all;
  }
  const bool is_hoisted = reduced.empty()
                              ? (axes & innermost_axis(kernel)) == 0
                              : std::ranges::any_of(reduced, [&](AxisSet set) { return (axes & set) == 0; });
  return !is_hoisted ? all : target.cpu ? own : std::max(own, all / kSweptElements);
}

// Computing overlaps waiting, with the knee of an A100's measured roofline.
double time_of(double traffic, double instructions, const Rates& rates) {
  const double computing = instructions * rates.instruction_bytes;
  return rates.launch_bytes + std::sqrt(std::hypot(traffic * traffic, computing * computing));
}

// In instructions. A multiprocessor's tensor cores take 1,024 or more in a cycle, and a core 2 vectors.
double multiply_add_work(DType type, const Target& target) {
  if (target.cpu) return size_of(computed_as(type)) == 8 ? 1.5 : 0.75;
  return !is_narrow(type) ? size_of(type) / 2.0 : target.compute_capability >= 90 ? 1.0 / 16 : 1.0 / 8;
}

// Each tile of results has its operands computed for it, and each tile of columns its scores.
double time_of_dots(const Kernel& kernel, const Dots& dots, const Target& target) {
  const auto tiles = [&](AxisSet axes, double tile) { return std::ceil(nominal_elements(kernel, axes) / tile); };
  const double width = dots.inner.empty() ? kTileExtent / static_cast<double>(dots.outer.size()) : kMaxInnerTerms;
  const auto computed = [&](AxisSet axes) {
    const double row_tiles = (axes & dots.rows) == 0 ? tiles(dots.rows, kTileExtent) : 1;
    const double column_tiles = (axes & dots.columns) == 0 ? tiles(dots.columns, width) : 1;
    return nominal_elements(kernel, axes | dots.batch) * row_tiles * column_tiles;
  };
  double work = 0;
  // That of the operands. A GPU's block does it between its barriers, so the tensor cores wait for it.
  double staging = 0;
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    const Scalar& scalar = kernel[id];
    if (scalar.op == Op::kLoad || scalar.op == Op::kDot || scalar.axes == 0) continue;
    const bool is_staged = !dots.is_score[id] && (scalar.axes & ~(dots.batch | dots.rows | dots.columns)) != 0;
    (is_staged ? staging : work) += share_of(scalar) * work_of(scalar) * computed(scalar.axes | scalar.reduced);
  }
  for (const std::vector<Dot>* some : {&dots.inner, &dots.outer}) {
    for (const Dot& dot : *some) {
      work += multiply_add_work(dot.type, target) * computed(kernel[dot.id].axes | kernel[dot.id].reduced);
      for (const ScalarId id : {dot.left, dot.right})
        staging += kernel[id].op == Op::kLoad || dots.is_score[id] ? 0 : kStagingWork * computed(kernel[id].axes);
    }
  }
  double traffic = 0;
  for (const Access& access : accesses_of(kernel)) {
    traffic += size_of(access.buffer->dtype) *
               std::max(nominal_elements(kernel, access.axes), computed(access.axes) / kCacheSpeedup);
  }
  const Rates rates = rates_of(target);
  if (target.cpu) return time_of(traffic, work + staging, rates);
  // Fitted to the emulator's estimates. A warpgroup's products also lose their tensor copies.
  const double exposed = target.compute_capability == 90 ? 0.9 : 0.45;
  return time_of(traffic, work, rates) + exposed * staging * rates.instruction_bytes;
}

}  // namespace

OrRefusal<Price> price_of(const Program& program, const Segment& segment, const Kernel& kernel, const Target& target) {
  if (!program.fuses_by_cost) return Price();
  if (work_of(kernel) > kMaxWork) return refuse<"the kernel would have over {} instructions for an element">(kMaxWork);
  if (kernel.has(Op::kDot)) {
    const OrRefusal<Dots> dots = find_dots(kernel);
    if (const auto* refusal = std::get_if<Refusal>(&dots)) return *refusal;
    return Price{time_of_dots(kernel, std::get<Dots>(dots), target), /*is_wasteful=*/true};
  }
  const Rates rates = rates_of(target);
  const auto at_least = [&](double elements) { return std::max(elements, rates.least_elements); };
  const std::vector<AxisSet> reduced = reduced_axis_sets(kernel);

  const std::vector<double> in_windows = shares_within_windows(kernel);
  double work = 0;
  double loads = 0;
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    const Scalar& scalar = kernel[id];
    const double share = share_of(scalar);
    work += share * work_of(scalar) *
            at_least((is_sort(scalar.op) ? 1 : in_windows[id]) *
                     computations(kernel, scalar.axes | scalar.reduced, reduced, target));
    loads += scalar.op == Op::kLoad && scalar.operands.empty() ? share : 0;
  }
  work *= std::max((loads - static_cast<double>(segment.loads.size())) / kRoomyLoads, 1.0);
  for (const Store& store : kernel.stores) {
    const auto parts_vectors = [&](const Condition& c) { return (axes_of(c.index) & innermost_axis(kernel)) != 0; };
    if (target.cpu && std::ranges::any_of(store.mask, parts_vectors))
      work += kScatterWork * in_windows[store.value] * nominal_elements(kernel, store.axes);
  }

  // What the segment would take if nothing were done twice.
  double needed = 0;
  const auto elements_of = [&](NodeId id) { return at_least(nominal_product(program.graph[id].shape)); };
  for (const NodeId id : segment.nodes) {
    const Node& node = program.graph[id];
    needed +=
        work_of({.op = node.op, .dtype = node.dtype}) * elements_of(is_reduction(node.op) ? node.operands[0] : id);
  }
  for (const auto& load : segment.loads) needed += work_of({.op = Op::kLoad}) * elements_of(load.first);

  std::map<const Buffer*, double> reached;
  for (const Access& access : accesses_of(kernel))
    reached[access.buffer] += nominal_elements(kernel, access.axes) * size_of(access.buffer->dtype);
  double traffic = 0;
  for (const auto& [buffer, bytes] : reached) traffic += std::min(bytes, buffer->nominal_bytes());

  const auto time = [&](double instructions) { return time_of(traffic, instructions, rates); };
  Price price{time(work)};
  price.is_wasteful = price.is_dearer_than(time(needed)) && price.bytes > time(needed) + rates.launch_bytes;
  return price;
}

}  // namespace kerf
