// Kernels without a reduction: the space is flattened, and each thread takes a few vectors of it. Where operands are
// the same for every row, a thread takes one column of several rows instead, and computes with them once.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "core/kernel/branches.h"
#include "core/kernel/sweeps.h"
#include "core/loops/coordinates.h"
#include "core/loops/realign.h"
#include "schedulers/scheduler.h"
#include "schedulers/traffic.h"

namespace kerf {

constexpr int kPointwiseAccessBytes = 16;
// Small blocks leave the least of a multiprocessor idle while they drain.
constexpr int kPointwiseThreads = 128;
// Little's law on an H100: 3 TB/s x 600 ns over 132 multiprocessors of 1,024 or more resident threads is under 16
// bytes a thread. Twice that leaves room for kernels that also compute.
constexpr int kPointwiseBytesInFlight = 32;

// With a shared operand, more rows a thread also spread its cost.
constexpr int kSharingBytesInFlight = 64;

// Each takes registers, and a predicate if it has a mask. A thread has seven of those, so ptxas holds back the rest.
constexpr int kMaxLoadsInFlight = 12;
// With this many instructions an element, computing takes thrice as long as memory, and more steps only add code.
constexpr int kMaxUnrolledWork = 256;

// In a row of so many tiles, the idle threads of the last hardly count.
constexpr int64_t kLongRowTiles = 4;

// A load that is made of two aligned vectors does not narrow them.
static std::vector<Access> unshifted_accesses(const Kernel& kernel) {
  std::vector<Access> accesses = major_accesses(kernel);
  const std::vector<int> axes = axes_in(kernel.all_axes());
  const int lanes = kPointwiseAccessBytes / widest_element(accesses);
  if (axes.empty() || !divides(lanes, kernel.extent(axes))) return accesses;
  const Index lane(Variable{.name = "lane", .extent = lanes});
  Flattening flat;
  flat.add_group(kernel, axes, Index(Variable{.name = "start", .extent = kernel.extent(axes)}, lanes), lane);
  std::erase_if(accesses, [&](const Access& access) {
    return !access.is_store() &&
           !realign(*access.buffer, flat.apply(*access.offset), flat.apply(*access.mask), lane).empty();
  });
  return accesses;
}

// Whether the kernel has branches, and only the innermost axis decides them.
static bool branches_along_rows(const Kernel& kernel) {
  AxisSet tested = 0;
  for (ScalarId id = 0; id < kernel.size(); ++id)
    tested |= is_branch(kernel, id) ? kernel[kernel[id].operands[0]].axes : 0;
  return kernel.axes.size() > 1 && tested == axis_bit(static_cast<int>(kernel.axes.size()) - 1);
}

// A warp runs each part that it has an element of. So it takes about half of a part's columns, of several rows.
static int part_columns(const Kernel& kernel, int lanes) {
  const int64_t parts = 1 + std::ranges::count(kernel.scalars, Op::kTest, &Scalar::op);
  const int sector = std::max(kSectorBytes / widest_element(major_accesses(kernel)) / lanes, 1);
  return power_of_two_near(kernel.axes.back().value() / parts / lanes / 2, std::min(sector, kWarp), kWarp);
}

// Unrolls only once every multiprocessor is full of threads.
static int pointwise_unroll(const Problem& problem, int lanes, bool shares, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  const int64_t resident = int64_t{problem.target.multiprocessors} * problem.target.threads_per_sm;
  const int64_t vectors = std::max<int64_t>(kernel.elements(kernel.all_axes()) / lanes, 1);
  const int64_t steps = work_of(kernel) > kMaxUnrolledWork ? 1 : std::max<int64_t>(vectors / resident, 1);

  // The loads of a stencil overlap, and those of a concat exclude each other, so each tensor counts only once.
  double loads = 0;
  std::map<const Buffer*, int64_t> reached;
  bool is_plain = true;
  for (const Access& access : major_accesses(kernel)) {
    if (access.is_store()) continue;
    is_plain = is_plain && access.mask->empty() && !reached.contains(access.buffer);
    loads += share_of(kernel[access.id]);
    reached[access.buffer] += kernel.elements(access.axes) * size_of(access.buffer->dtype);
  }
  if (is_plain)
    return choose_unroll(kernel, lanes, shares ? kSharingBytesInFlight : kPointwiseBytesInFlight, steps, decisions);
  int64_t total = 0;
  for (const auto& [buffer, sum] : reached) total += std::min(sum, buffer->bytes());
  const int64_t fresh = std::max<int64_t>(total / vectors, 1);
  // Loads that overlap take many registers, so a thread then has only one access's worth in flight.
  const int bytes = shares                                        ? kSharingBytesInFlight
                    : loads > static_cast<double>(reached.size()) ? kPointwiseAccessBytes
                                                                  : kPointwiseBytesInFlight;
  const int64_t most = std::clamp<int64_t>(std::llround(kMaxLoadsInFlight / loads), 1, steps);
  return decisions.choose("unroll", std::bit_floor<uint64_t>(std::clamp<int64_t>(bytes / fresh, 1, most)),
                          because<"a step has {:.0f} loads, which take {} bytes from memory">(loads, fresh));
}

// The most innermost axes that an operand has, if it has no others: a row, whose operand all rows share.
static AxisSet shared_row(const Kernel& kernel) {
  AxisSet row = 0;
  for (const Scalar& scalar : kernel.scalars) {
    const AxisSet others = kernel.all_axes() & ~scalar.axes;
    if (scalar.op == Op::kLoad && others != 0 && std::has_single_bit(others + 1)) row = std::max(row, scalar.axes);
  }
  return row;
}

// The threads along such a row with which a thread's rows share the operand, or 0.
static int sharing_columns(const Kernel& kernel, AxisSet row, int lanes) {
  const int64_t length = kernel.elements(row);
  if (row == 0 || length % lanes != 0) return 0;
  // Rows that start within a sector cost more than a small operand saves.
  if (!std::has_single_bit(row) && length >= kLongRowTiles * kPointwiseThreads * lanes) return kPointwiseThreads;
  // No thread may idle, and a warp's runs must be whole cache lines or whole rows.
  const auto columns = static_cast<int>(std::gcd(length / lanes, kPointwiseThreads));
  return columns * kMaxAccessBytes >= kCacheLineBytes || columns * lanes == length ? columns : 0;
}

// Whether a tensor is read in two rows.
static bool reads_neighbouring_rows(const Kernel& kernel) {
  const std::vector<Access> accesses = major_accesses(kernel);
  return kernel.axes.size() > 1 && std::ranges::any_of(accesses, [&](const Access& access) {
           const Index apart =
               *access.offset + *std::ranges::find(accesses, access.buffer, &Access::buffer)->offset * -1;
           return apart.terms().empty() && std::abs(apart.offset().value()) >= kernel.axes.back().value();
         });
}

struct Columns {
  // Along the innermost axis, or 0 for a flat tile.
  int threads;
  Reason why;
  bool is_stencil = false;
  // Of a row, if it has more than the innermost axis.
  AxisSet axes = 0;
};

static Columns columns_of_a_block(const Kernel& kernel, int lanes) {
  if (branches_along_rows(kernel) && divides(lanes, kernel.axes.back()))
    return {part_columns(kernel, lanes), because<"every row has the same parts">()};
  // A shorter row leaves a flat tile several rows anyway, and would leave many threads of this one idle.
  const int columns = lanes > 1 ? kWarp : 2 * kWarp;
  if (reads_neighbouring_rows(kernel) && divides(lanes, kernel.axes.back()) &&
      (divides(columns * lanes, kernel.axes.back()) || at_most(4 * columns * lanes, kernel.axes.back())))
    return {columns, because<"neighbouring rows are then found in L1">(), true};
  const AxisSet row = shared_row(kernel);
  if (const int sharing = sharing_columns(kernel, row, lanes))
    return {sharing, because<"an operand is the same for every row">(), false, row};
  return {0, because<"no operand is shared by whole rows of threads">()};
}

// Where vectors cross the ends of rows, a load that is not laid out as the stores goes element by element, and a warp's
// has a cache line for each 128 bytes that its vectors span. So they are narrowed until L1 keeps up with DRAM.
static VectorWidth within_l1(const Problem& problem, VectorWidth width) {
  const Kernel& kernel = problem.kernel;
  if (kernel.axes.size() < 2 || kernel.axes.back().value() % width.most == 0) return width;
  const int inner = static_cast<int>(kernel.axes.size()) - 1;
  int moved = 0;
  int split = 0;
  for (const Access& access : major_accesses(kernel)) moved += size_of(access.buffer->dtype);
  for (const Access& access : accesses_of(kernel)) {
    if (!access.is_store() && (access.axes & axis_bit(inner)) != 0 && *access.offset != kernel.stores[0].offset)
      split += size_of(access.buffer->dtype);
  }
  // Narrow vectors that stay whole are better still, unless four neighbours share their random bits.
  const bool stays = width.lanes > 1 && kernel.axes.back().value() % width.lanes == 0 && 2 * split >= moved &&
                     std::ranges::count(kernel.scalars, Op::kRand, &Scalar::op) == 0;
  const int served = kCacheLineBytes * moved / std::max(split * dram_bytes_per_cycle(problem.target), 1);
  width.most =
      stays ? width.lanes : std::min(width.most, static_cast<int>(std::bit_floor<unsigned>(std::max(served, 2))));
  if (width.lanes <= width.most) return width;
  return {width.most, because<"L1 serves {} bytes an element by single loads">(split), width.most};
}

// A long row that is no multiple of the vector is peeled if it has operands of its own, or each lane would load them.
static std::optional<Factors> peeled_row(const Kernel& kernel, const Factors& all) {
  if (kernel.axes.size() < 2 || all.vector == 1 || std::ranges::none_of(kernel.scalars, [&](const Scalar& scalar) {
        return scalar.op == Op::kLoad && scalar.axes != 0 && scalar.axes < axis_bit(all.axes.back());
      }))
    return std::nullopt;
  Factors col = all;
  col.name = "col";
  col.axes = {all.axes.back()};
  col.is_peeled = true;
  col.anchor = Anchor{0, true};
  const int64_t length = kernel.axes.back().value();
  if (length % all.vector == 0 || length < kLongRowTiles * kPointwiseThreads * all.vector ||
      kernel.stores[0].axes != kernel.all_axes() || !aligned_row_start(kernel, col.on_gpu()))
    return std::nullopt;
  return col;
}

static OrRefusal<Schedule> schedule_pointwise(const Problem& problem, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  if (!reduced_axis_sets(kernel).empty()) return refuse_kind<"the kernel has a reduction">();

  Factors all{.name = "i", .axes = axes_in(kernel.all_axes()), .blocks = kOpen};
  VectorWidth width =
      widest_vector(kernel, all.axes, unshifted_accesses(kernel), kPointwiseAccessBytes, kPointwiseAccessBytes);
  // Where lanes disagree on a mask, each would be loaded alone anyway.
  if (std::ranges::all_of(kernel.scalars, [](const Scalar& scalar) { return scalar.mask.empty(); })) {
    choose_vector(kernel, all, within_l1(problem, std::move(width)), kShortestPeeledRow, decisions);
  } else {
    all.vector = decisions.choose("vector width", width.lanes, std::move(width.why));
  }
  const Columns wanted = columns_of_a_block(kernel, all.vector);
  all.threads =
      wanted.is_stencil
          ? decisions.choose("threads", 2 * kPointwiseThreads, because<"a taller tile has fewer rows at its edge">())
          : decisions.choose("threads", kPointwiseThreads, because<"small blocks drain evenly">());
  if (std::optional<Factors> col = wanted.threads == 0 ? peeled_row(kernel, all) : std::nullopt;
      col && decisions.choose_among<"tile", "peeled">("peeled", because<"a vector then lies within one long row">(),
                                                      {"flat"}) == "peeled") {
    col->unroll = pointwise_unroll(problem, all.vector, false, decisions);
    all.axes.pop_back();
    return Schedule{.tiling = on_gpu({{.name = "row", .axes = all.axes, .blocks = kOpen}, *col})};
  }
  const bool shares = (wanted.threads > 0 ? decisions.choose_among<"tile", "rows">("rows", wanted.why, {"flat"})
                                          : decisions.choose_among<"tile", "flat">("flat", wanted.why)) == "rows";
  all.unroll = pointwise_unroll(problem, all.vector, shares && wanted.axes != 0, decisions);
  if (!shares) return Schedule{.tiling = on_gpu({all})};

  const int columns = std::gcd(wanted.threads, all.threads);
  const Factors col{.name = "col",
                    .axes = wanted.axes != 0 ? axes_in(wanted.axes) : std::vector{all.axes.back()},
                    .blocks = kOpen,
                    .threads = columns,
                    .vector = all.vector};
  all.axes.resize(all.axes.size() - col.axes.size());
  const Factors row{
      .name = "row", .axes = all.axes, .blocks = kOpen, .unroll = all.unroll, .threads = all.threads / columns};
  // Operands that L2 might drop are used by all rows in turn.
  const bool are_large =
      columns == all.threads && kernel.elements(wanted.axes) * kMaxAccessBytes > problem.target.l2_bytes / 2;
  return Schedule{.tiling = are_large ? on_gpu({col, row}) : on_gpu({row, col})};
}

Scheduler pointwise_scheduler() {
  return {"pointwise", schedule_pointwise, {"vector width", "threads", "tile", "unroll"}};
}

}  // namespace kerf
