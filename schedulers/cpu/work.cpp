#include "schedulers/cpu/work.h"

#include <algorithm>
#include <bit>

#include "core/cpu/nest.h"
#include "schedulers/cpu/fission.h"
#include "schedulers/traffic.h"

namespace kerf::cpu {
namespace {

// Work is counted as OpInfo::cost does, in instructions for one element. A task of this much takes a few microseconds,
// which is what waking the threads costs.
constexpr int64_t kTaskWork = 1 << 17;
// Enough to keep any number of threads evenly busy.
constexpr int64_t kMaxTasks = 256;
// Two adders with a latency of three or four cycles want up to eight independent steps, and AVX2 has 16 registers.
constexpr int kSteps = 4;
constexpr int kAccumulatorRegisters = 8;
// A longer loop no longer fits the cache of decoded instructions, and only slows the compiler.
constexpr int64_t kMaxUnrolledWork = 512;
// A streaming store pays only if it fills whole cache lines.
constexpr int64_t kLeastStreamedRun = 256;

}  // namespace

int choose_lanes(const Problem& problem, Decisions& decisions) {
  const InstructionSet set = *problem.target.cpu;
  const std::vector<int> legal = legal_lanes(problem.kernel, set);
  // A scan moves lanes, which compilers do through memory for a vector of two registers.
  const bool scans_longs = std::ranges::any_of(
      problem.kernel.scalars, [](const Scalar& scalar) { return is_scan(scalar.op) && size_of(scalar.dtype) == 8; });
  const int lanes = decisions.choose("vector width",
                                     std::clamp(vector_bytes(set) / (scans_longs ? 8 : 4), legal.front(), legal.back()),
                                     because<"a register has {} bytes">(vector_bytes(set)));
  // The heuristics that follow count vectors, so this cannot wait for the verifier.
  if (std::ranges::count(legal, lanes) == 0)
    fail("'vector width' cannot be {}; with these types and instructions it is {}", lanes, fmt::join(legal, " or "));
  return lanes;
}

int loaded_bytes(const Kernel& kernel) { return std::max(bytes_loaded_per_element(kernel), 1); }

std::vector<int> take_innermost(const Kernel& kernel, std::vector<int>& axes, int64_t least) {
  std::vector<int> taken;
  for (; !axes.empty() && kernel.extent(taken).value() < least; axes.pop_back())
    taken.insert(taken.begin(), axes.back());
  return taken;
}

int choose_unroll(const Kernel& kernel, const Factors& group, int accumulators, Decisions& decisions) {
  int64_t work = 1;
  for (const Scalar& scalar : kernel.scalars) work += (scalar.axes & group.axis_set()) != 0 ? info(scalar.op).cost : 0;
  const Size extent = kernel.extent(group.axes);
  const int64_t vectors = extent.is_dynamic() ? kSteps : extent.value() / group.vector;
  // Lengths that are too short for a tile share one loop, if they may grow.
  const int64_t usable = extent.is_linear() && group.vector > 1 && vectors < kSteps ? 1 : vectors;
  const int64_t most =
      std::min<int64_t>({usable, kMaxUnrolledWork / work, kAccumulatorRegisters / std::max(accumulators, 1)});
  return decisions.choose(
      "unroll", std::bit_floor<unsigned>(std::clamp<int64_t>(most, 1, kSteps)),
      because<"a step has about {} instructions and {} accumulators, and there are {}">(work, accumulators, vectors));
}

int64_t choose_tasks(const Kernel& kernel, Decisions& decisions) {
  double work = 0;
  for (const Scalar& scalar : kernel.scalars)
    work += static_cast<double>(kernel.elements(scalar.axes | scalar.reduced)) * info(scalar.op).cost;
  for (const Store& store : kernel.stores) work += static_cast<double>(kernel.elements(store.axes));
  return decisions.choose("tasks",
                          std::bit_floor(static_cast<unsigned>(std::clamp<double>(work / kTaskWork, 1, kMaxTasks))),
                          because<"the work is about {:.0f} instructions, and a task should have {}">(work, kTaskWork));
}

int64_t share_out(const Kernel& kernel, Factors& group, int64_t tasks) {
  const int64_t tiles = std::max<int64_t>(ceil_div(kernel.elements(group.axis_set()), group.tile()), 1);
  group.serial = true;
  group.blocks = ceil_div(tiles, ceil_div(tiles, tasks));
  return std::max<int64_t>(tasks / group.blocks, 1);
}

Factors strip_of(const Kernel& kernel, std::string name, std::vector<int> axes, int64_t steps, int lanes) {
  const int64_t vectors = ceil_div(kernel.extent(axes).value(), lanes);
  // A short strip is unrolled, and so fitted exactly. A long one's arrays are rounded up, to serve other extents too.
  const auto fitted = vectors <= kMaxUnrolled ? vectors : static_cast<int64_t>(std::bit_ceil<uint64_t>(vectors));
  return {.name = std::move(name),
          .axes = std::move(axes),
          .blocks = vectors <= steps ? 1 : kOpen,
          .unroll = static_cast<int>(std::min(fitted, steps)),
          .vector = lanes};
}

std::vector<Store> whole_stores(const Kernel& kernel) {
  std::vector<Store> stores = kernel.stores;
  std::erase_if(stores, [&](const Store& store) {
    return store.axes != kernel.all_axes() || kernel.overwrites_input(store) || store.is_scattered;
  });
  return stores;
}

void complete(const Kernel& kernel, Schedule& schedule, Decisions& decisions) {
  const Factors last = factors_of(schedule.tiling.back());
  const std::vector<Store> stores = whole_stores(kernel);
  const bool is_dense = last.serial || last.blocks == 1;
  // Only split loops let several streams fill their cache lines one at a time.
  const bool unrolls_rows = schedule.swept >= 0 && !last.serial && schedule.tiling[schedule.swept].unroll() > 1;
  const bool takes_turns = unrolls_rows || (stores.size() > 1 && !can_split(kernel, last));
  int64_t bytes = 0;
  for (const Store& store : stores) {
    const Buffer& buffer = kernel.buffers[store.buffer];
    if (!takes_turns && (is_dense || last.tile() * size_of(buffer.dtype) >= kLeastStreamedRun)) bytes += buffer.bytes();
  }
  schedule.streams = decisions.choose_among<"stores", "cached", "streaming">(
                         bytes > kSharedCacheBytes ? "streaming" : "cached",
                         because<"{} bytes are written in whole cache lines, and the caches keep {}">(
                             bytes, kSharedCacheBytes)) == "streaming";
  choose_splits(kernel, schedule, decisions);
}

}  // namespace kerf::cpu
