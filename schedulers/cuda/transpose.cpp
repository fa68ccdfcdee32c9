// Kernels without a reduction whose tensors disagree on the innermost axis. A block takes a tile of both axes, and the
// minority's values cross it through shared memory, so that both sides are coalesced. A few interleaved channels cross
// within each thread.
#include <algorithm>

#include "core/kernel/sweeps.h"
#include "schedulers/cuda/tiles.h"
#include "schedulers/scheduler.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

// Where a warp takes runs of this length, one padding word a row keeps every vector width free of bank conflicts.
constexpr int kTileSide = 32;
constexpr int kSquareThreads = 128;
// It reads and writes longer runs, which a published H100 rewards with 6%. Only enough of them fill the device, and
// only a few of each block fit its shared memory.
constexpr int64_t kLargeSide = 64;
constexpr int64_t kLargeTilesPerSm = 8;
constexpr size_t kFewTiles = 2;
constexpr int64_t kManyTiles = 8;
// An axis up to this long goes into the tile whole: a square tile would be half empty.
constexpr int kShortSide = 16;
constexpr int kShortUnroll = 4;
// What a thread may take of an interleaved tensor. The longer its run, the more lines each access of its warp meets.
constexpr int kMaxRunBytes = 64;

struct Side {
  std::vector<int> axes;
  std::vector<Access> accesses;
};

// The accesses that run along another axis than the kernel's innermost, for the axis with the most bytes.
std::vector<Access> crossing_accesses(const Kernel& kernel) {
  const int inner = static_cast<int>(kernel.axes.size()) - 1;
  std::vector<std::vector<Access>> by_axis(kernel.axes.size());
  for (const Access& access : major_accesses(kernel)) {
    const std::vector<int> order = memory_order(kernel, access);
    if (std::ranges::count(order, inner) > 0 && order.back() != inner &&
        std::abs(access.offset->stride_of(kernel.axis(order.back()))) == 1) {
      by_axis[order.back()].push_back(access);
    }
  }
  return std::ranges::max(
      by_axis, {}, [](const std::vector<Access>& accesses) { return accesses.size() * widest_element(accesses); });
}

// Takes outer neighbours of a short innermost axis too, as far as they are not the other side's.
std::vector<int> innermost_run(const Kernel& kernel, const std::vector<int>& order, const std::vector<int>& taken) {
  std::vector<int> run;
  for (auto axis = order.rbegin(); axis != order.rend() && std::ranges::count(taken, *axis) == 0; ++axis) {
    if (kernel.extent(run).value() >= kTileSide) break;
    run.insert(run.begin(), *axis);
  }
  return run;
}

// The two groups of a square tile, with threads running along `fast`.
Tiling square_tiling(Factors slow, Factors fast, int lanes, int threads, int slow_side, int fast_side) {
  fast.vector = lanes;
  fast.threads = std::max(kTileSide / lanes, 1);
  fast.unroll = fast_side / kTileSide;
  slow.threads = std::clamp(threads / fast.threads, 1, slow_side);
  slow.unroll = slow_side / slow.threads;
  return on_gpu({slow, fast});
}

ScalarId value_of(const Kernel& kernel, const Access& access) {
  return access.is_store() ? kernel.stores[access.id].value : access.id;
}

int choose_lanes(std::string_view decision, const Kernel& kernel, const Side& side, const Side& crossing,
                 Decisions& decisions) {
  VectorWidth width = widest_vector(kernel, side.axes, side.accesses);
  if (std::ranges::any_of(crossing.accesses,
                          [&](const Access& access) { return size_of(kernel[value_of(kernel, access)].dtype) == 8; })) {
    width = {1, because<"vectors of 8-byte values would meet in the tile's banks">()};
  }
  return decisions.choose(decision, width.lanes, std::move(width.why));
}

// The lanes with which a thread has a whole run of each tensor that interleaves `whole` along `cut`, or 1.
int interleaving_lanes(const Kernel& kernel, const Factors& whole, const Factors& cut) {
  const std::vector<Access> accesses = major_accesses(kernel);
  // A strip moves whole words as quickly as a copy does, and stores whole sectors.
  if (std::ranges::all_of(accesses, [](const Access& access) { return size_of(access.buffer->dtype) >= 4; })) return 1;
  const int64_t channels = kernel.elements(whole.axis_set());
  int lanes = widest_vector(kernel, cut.axes, accesses, kMaxAccessBytes, kMaxAccessBytes).lanes;
  for (const Access& access : accesses) {
    const int64_t stride = std::abs(access.offset->stride_of(kernel.axis(cut.axes.back())));
    if (stride <= 1) continue;
    if (stride != channels || std::abs(access.offset->stride_of(kernel.axis(whole.axes.back()))) != 1 ||
        channels * lanes * size_of(access.buffer->dtype) > kMaxRunBytes)
      lanes = 1;
  }
  return lanes;
}

OrRefusal<Schedule> schedule_transpose(const Problem& problem, Decisions& decisions) {
  const Kernel& kernel = problem.kernel;
  if (!reduced_axis_sets(kernel).empty()) return refuse_kind<"the kernel has a reduction">();
  Side crossing{.accesses = kernel.axes.size() < 2 ? std::vector<Access>() : crossing_accesses(kernel)};
  if (crossing.accesses.empty()) return refuse<"the large tensors agree on the innermost axis">();

  const std::vector<int> order = memory_order(kernel, crossing.accesses[0]);
  const Side main{innermost_run(kernel, axes_in(kernel.all_axes()), {order.back()}), major_accesses(kernel)};
  crossing.axes = innermost_run(kernel, order, main.axes);
  Factors across{.name = "across", .axes = crossing.axes, .blocks = kOpen};
  Factors along{.name = "along", .axes = main.axes, .blocks = kOpen};
  const int64_t height = kernel.elements(across.axis_set());
  const int64_t width = kernel.elements(along.axis_set());
  if (std::max(height, width) <= kShortSide && !problem.forced) {
    return refuse<"the innermost axes are only {} and {} long, so a warp's accesses stay close anyway">(height, width);
  }

  Schedule schedule;
  Tiling turned;
  const int64_t shorter = std::min(height, width);
  const Reason why =
      because<"'{}' runs along {} elements, the others along {}">(crossing.accesses[0].buffer->name, height, width);
  Factors& whole = height == shorter ? across : along;
  Factors& cut = height == shorter ? along : across;
  const int lanes = interleaving_lanes(kernel, whole, cut);
  const std::string_view tile =
      decisions.choose_among<"tile", "registers", "strip", "square">(lanes > 1               ? "registers"
                                                                     : shorter <= kShortSide ? "strip"
                                                                                             : "square",
                                                                     why);
  if (tile == "registers") {
    whole.blocks = 1;
    whole.unroll = static_cast<int>(std::min<int64_t>(shorter, INT32_MAX));
    cut.vector = decisions.choose("vector width", lanes, because<"a thread takes all {} channels">(shorter));
    cut.threads = decisions.choose("threads", kSquareThreads, because<"no thread waits for another">());
    schedule.tiling = on_gpu({cut, whole});
  } else if (tile == "strip") {
    whole.blocks = 1;
    whole.threads = static_cast<int>(std::min<int64_t>(shorter, kMaxBlockThreads));
    cut.threads = shorter < 4 ? 2 * kWarp : kWarp;
    const bool loads_bytes = bytes_loaded_per_element(kernel) == 1;
    cut.unroll = decisions.choose("unroll", loads_bytes ? kMostStepsInFlight : kShortUnroll,
                                  because<"scalar accesses need several in flight">());
    schedule.tiling = on_gpu({across, along});
    turned = on_gpu({along, across});
  } else {
    const int64_t tiles = kernel.elements(kernel.all_axes()) / (kLargeSide * kLargeSide);
    // Without vectors, a thread would wait several times for its share of a large one.
    const bool pays = tiles >= kLargeTilesPerSm * problem.target.multiprocessors &&
                      crossing.accesses.size() <= kFewTiles &&
                      widest_vector(kernel, main.axes, main.accesses).lanes > 1;
    const int side =
        decisions.choose("tile side", pays ? kLargeSide : kTileSide, because<"there would be {} large tiles">(tiles));
    if (side % kTileSide != 0) fail("'tile side' cannot be {}; it is a multiple of {}", side, kTileSide);
    // A side stays small where a large one would leave more of the last tile idle.
    const auto fitted = [&](int64_t extent) {
      return extent >= kManyTiles * side || round_up(extent, side) == round_up(extent, kTileSide) ? side : kTileSide;
    };
    const int tall = fitted(height);
    const int wide = fitted(width);
    const int threads =
        decisions.choose("threads", tall * wide > 2 * kTileSide * kTileSide ? 2 * kSquareThreads : kSquareThreads,
                         because<"each thread moves 8 or 16 elements of the tile">());
    schedule.tiling = square_tiling(across, along, choose_lanes("vector width", kernel, main, crossing, decisions),
                                    threads, tall, wide);
    turned = square_tiling(along, across, choose_lanes("crossing vector width", kernel, crossing, crossing, decisions),
                           threads, wide, tall);
  }
  const Factors batch{
      .name = "batch", .axes = axes_in(kernel.all_axes() & ~across.axis_set() & ~along.axis_set()), .blocks = kOpen};
  if (!batch.axes.empty()) schedule.tiling.insert(schedule.tiling.begin(), batch.on_gpu());
  if (turned.empty()) return schedule;
  const int layout = add_tile_layout(schedule, "crossing", std::move(turned));
  for (const Access& access : crossing.accesses) {
    const Placement place = padded_tile(schedule.tiling, layout, kernel[value_of(kernel, access)]);
    access.is_store() ? schedule.tiled_stores.push_back({access.id, place})
                      : schedule.keeps.push_back({access.id, place});
  }
  return schedule;
}

}  // namespace

Scheduler transpose_scheduler() {
  return {"transpose",
          schedule_transpose,
          {"tile", "tile side", "threads", "unroll", "vector width", "crossing vector width"}};
}

}  // namespace kerf
