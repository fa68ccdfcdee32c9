#include "schedulers/cuda/short_rows.h"

#include <numeric>

#include "core/cuda/resources.h"
#include "core/loops/coordinates.h"
#include "core/schedule/flat.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

// In a longer row, few sectors are at an end of a warp's store.
constexpr int64_t kLongestRow = 512;
// Each takes 4 to 8 KB, and a multiprocessor should have room for five blocks.
constexpr int kMostTiles = 5;
// With more, a warp's load would touch over four cache lines of halves.
constexpr int kSteps = 8;

std::vector<int> axes_of(const Rows& rows) {
  std::vector<int> axes = rows.kept.axes;
  axes.insert(axes.end(), rows.reduced.axes.begin(), rows.reduced.axes.end());
  return axes;
}

// The stores that write a tile of rows as one aligned run.
std::vector<int> dense_stores(const Kernel& kernel, const Rows& rows) {
  std::vector<int> stores;
  for (int id = 0; id < std::ssize(kernel.stores); ++id) {
    const Anchor anchor{id, true};
    if (kernel.stores[id].axes == kernel.all_axes() && kernel.stores[id].mask.empty() &&
        buffer_of(kernel, anchor).alignment >= kMaxAccessBytes &&
        aligned_row_start(kernel, {.axes = axes_of(rows), .anchor = anchor}) == Index())
      stores.push_back(id);
  }
  return stores;
}

std::vector<ScalarId> random_numbers(const Kernel& kernel) {
  std::vector<ScalarId> numbers;
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    const Scalar& scalar = kernel[id];
    if (scalar.op == Op::kRand && scalar.axes == kernel.all_axes() && scalar.depth == 0 &&
        kernel[scalar.operands[0]].is_immediate() && scalar.operands.size() == 1)
      numbers.push_back(id);
  }
  return numbers;
}

}  // namespace

bool choose_flat_stores(const Kernel& kernel, const Rows& rows, const Target& target, Decisions& decisions) {
  const std::vector<int> stores = dense_stores(kernel, rows);
  // Wide elements leave few sectors partly written, unless a warp has several rows.
  const bool is_narrow = std::ranges::any_of(stores, [&](int id) {
    return size_of(buffer_of(kernel, {id, true}).dtype) < 4 || rows.length <= 4 * kWarp;
  });
  if (!is_narrow || rows.length > kLongestRow || std::ssize(stores) + std::ssize(random_numbers(kernel)) > kMostTiles)
    return false;
  const int64_t waves = rows.count * rows.length / (int64_t{target.multiprocessors} * target.threads_per_sm * kSteps);
  return decisions.choose_among<"stores", "flat", "direct">(
             waves > 0 ? "flat" : "direct",
             because<"the rows make {} full waves, and a barrier only delays a single one">(waves)) == "flat";
}

int unroll_of_short_row(const Rows& rows) { return static_cast<int>(std::min<int64_t>(rows.length, kSteps)); }

void add_flat_stores(const Kernel& kernel, const Rows& rows, Schedule& schedule) {
  const Placement tile{Space::kShared, static_cast<int>(schedule.layouts.size())};
  // Wider vectors of slots would meet in the banks.
  int lanes = std::gcd(static_cast<int>(rows.kept.tile()), kRowsOfARun);
  for (const int id : dense_stores(kernel, rows)) {
    schedule.tiled_stores.push_back({id, tile});
    lanes = std::min(lanes, kMaxAccessBytes / size_of(slot_type(kernel[kernel.stores[id].value])));
  }
  for (const ScalarId id : random_numbers(kernel)) schedule.keeps.push_back({id, tile});
  const Group flat = flat_group(schedule.tiling);
  const int threads = thread_count(schedule.tiling);
  const auto steps = static_cast<int>(ceil_div(rows.kept.tile() * rows.length, int64_t{threads} * lanes));
  schedule.layouts.push_back(
      {"flat", on_gpu({{.name = flat.name, .axes = flat.axes, .unroll = steps, .threads = threads, .vector = lanes}})});
}

}  // namespace kerf
