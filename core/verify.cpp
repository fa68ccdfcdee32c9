#include "core/verify.h"

#include <algorithm>
#include <bit>

#include "core/cpu/verify.h"
#include "core/requirements.h"
#include "core/resources.h"

namespace kerf {
namespace {

// A thread's elements are unrolled in full, and live in registers.
constexpr int64_t kMaxElementsPerThread = 512;

void check_digits(const Kernel& kernel, const Group& group, bool must_cover) {
  const int64_t extent = kernel.elements(group.axis_set());
  require(std::has_single_bit(static_cast<unsigned>(group.vector)) && group.vector <= kMaxAccessBytes &&
              extent % group.vector == 0,
          "the vector of '{}' is {}; it must be 1, 2, 4, 8 or 16 and divide the extent {}", group.name, group.vector,
          extent);
  require(!group.serial || group.blocks != kCover, "'{}' may have serial(*) or block(*), not both", group.name);
  require(!must_cover || group.serial || group.block_count(kernel) * group.tile() >= extent,
          "the digits of '{}' reach {} of its {} elements; raise one, or add serial(*) or block(*)", group.name,
          group.blocks * group.tile(), extent);
}

void check_groups(const Kernel& kernel, const Tiling& tiling) {
  std::vector<int> axes;
  for (const Group& group : tiling) {
    axes.insert(axes.end(), group.axes.begin(), group.axes.end());
    require(std::ranges::count(tiling, group.name, &Group::name) == 1, "two groups are named '{}'", group.name);
  }
  require(!tiling.empty() && std::ranges::is_permutation(axes, axes_in(kernel.all_axes())),
          "the groups must name each of the kernel's {} axes once", kernel.axes.size());
}

// `partial` is a group that stands for the blocks' partial results, not for its axes.
void check_tiling(const Kernel& kernel, const Tiling& tiling, int partial = -1) {
  check_groups(kernel, tiling);
  int64_t per_thread = 1;
  for (const Group& group : tiling) {
    per_thread *= int64_t{group.unroll} * group.vector;
    require(per_thread <= kMaxElementsPerThread, "unroll and vector digits may multiply to at most {}",
            kMaxElementsPerThread);
  }
  const int threads = thread_count(tiling);
  require(threads % kWarp == 0 && threads <= kMaxBlockThreads,
          "a block has {} threads; it must have a multiple of {} up to {}", threads, kWarp, kMaxBlockThreads);
  require(std::ranges::count_if(tiling, [](const Group& group) { return group.vector > 1; }) <= 1,
          "only one group may have a vector digit");
  for (int at = 0; at < std::ssize(tiling); ++at) check_digits(kernel, tiling[at], at != partial);
  require(block_count(kernel, tiling) <= INT32_MAX, "the grid has over 2^31 - 1 blocks; give a group serial(*)");
}

void check_staging(const Kernel& kernel, const Schedule& schedule) {
  const Tiling& tiling = schedule.tiling;
  if (schedule.retiling.empty()) {
    require(schedule.keeps.empty() && schedule.staged_stores.empty(),
            "with one sweep and one tiling there is nothing to keep or stage");
    return;
  }
  check_tiling(kernel, schedule.retiling);
  require(tiling.size() >= 2 && thread_count(tiling) == thread_count(schedule.retiling) &&
              tiling.size() == schedule.retiling.size(),
          "both tilings must have the same two or more groups, and the same number of threads");
  for (size_t at = 0; at < tiling.size(); ++at) {
    const Group& group = tiling[at];
    const auto twin = std::ranges::find(schedule.retiling, group.name, &Group::name);
    require(twin != schedule.retiling.end() && twin->axes == group.axes && twin->tile() == group.tile() &&
                twin->blocks == group.blocks && !twin->serial && !group.serial,
            "'{}' must have the same axes, blocks and tile size in both tilings, and no serial digit", group.name);
    require(at + 2 >= tiling.size() || group.tile() == 1, "only the last two groups may have a tile; '{}' has one too",
            group.name);
  }
  for (const Keep& keep : schedule.keeps) {
    require(keep.placement != Placement::kRegister,
            "{} cannot stay in a register: under the other tiling another thread needs it; keep it in shared",
            describe(kernel, keep.value));
  }
}

void check_crosswise(const Kernel& kernel, const Schedule& schedule) {
  const Group& swept = schedule.tiling[schedule.swept];
  require(
      !swept.serial && swept.blocks == 1,
      "the threads of a block hold an accumulator for each element of '{}', so it may have no serial or block digit",
      swept.name);
  require(schedule.retiling.size() == 2 && schedule.retiling[0].axes == schedule.tiling[0].axes &&
              schedule.retiling[1].axes == schedule.tiling[1].axes &&
              thread_count(schedule.retiling) == thread_count(schedule.tiling),
          "a reduction over the rows needs a retiling of the same two groups, with the same number of threads");
  check_tiling(kernel, schedule.retiling, schedule.kept());
  const Group& rows = schedule.retiling[schedule.kept()];
  require(!rows.serial && rows.blocks == 1 && rows.tile() == rows.threads,
          "in the retiling, '{}' may only have a thread digit", rows.name);
  require(block_count(kernel, schedule.retiling) == block_count(kernel, schedule.tiling),
          "the retiling must have the same {} blocks", block_count(kernel, schedule.tiling));
}

void check_keep(const Kernel& kernel, const Group& swept, const Sweeps& sweeps, const Keep& keep) {
  const Scalar& value = kernel[keep.value];
  const std::string name = describe(kernel, keep.value);
  require(sweeps.is_wide(value), "{} does not vary along '{}', so it is kept anyway", name, swept.name);
  if (keep.placement == Placement::kRegister) {
    require(
        (value.axes & sweeps.swept) == sweeps.swept,
        "{} cannot stay in a register: it is broadcast along part of '{}', so other threads than its owner need each "
        "element; recompute it or keep it in shared",
        name, swept.name);
    require(!swept.serial,
            "{} cannot stay in a register across the serial loop of '{}'; recompute it or keep it in shared", name,
            swept.name);
  }
  require(keep.placement != Placement::kShared || swept.blocks == 1,
          "{} cannot be kept in shared: '{}' is spread over blocks; recompute it", name, swept.name);
}

// Says whether the launch is cooperative.
bool check_sweeps(const Kernel& kernel, const Schedule& schedule) {
  require(schedule.swept >= 0 && schedule.tiling.size() <= 2,
          "a kernel with reductions has one or two groups, and sweeps the one that it reduces");
  const Group& swept = schedule.tiling[schedule.swept];
  require(swept.axis_set() == reduced_axis_sets(kernel).front() || swept.axis_set() == reduced_axis_sets(kernel).back(),
          "no reduction is over the axes of the swept group '{}'", swept.name);
  const OrRefusal<Sweeps> plan = plan_sweeps(kernel, swept.axis_set());
  if (const auto* refusal = std::get_if<Refusal>(&plan)) throw Refusal(*refusal);
  const auto& sweeps = std::get<Sweeps>(plan);
  require(schedule.staged_stores.empty(), "only a kernel without reductions stages its stores");
  require(schedule.retiling.empty() || !sweeps.crosswise.empty(),
          "a retiling has no use without a reduction over the rows");
  if (!sweeps.crosswise.empty()) check_crosswise(kernel, schedule);
  for (const Keep& keep : schedule.keeps) check_keep(kernel, swept, sweeps, keep);
  return is_cooperative(schedule, sweeps);
}

void check_references(const Kernel& kernel, const Schedule& schedule) {
  for (const Keep& keep : schedule.keeps) {
    require(keep.value < kernel.size(), "there is no %{}; the kernel's values end at %{}", keep.value,
            kernel.size() - 1);
    require(std::ranges::count(schedule.keeps, keep.value, &Keep::value) == 1, "%{} is kept twice", keep.value);
  }
  for (const int store : schedule.staged_stores) {
    require(store < std::ssize(kernel.stores), "there is no store {}; the kernel's end at {}", store,
            kernel.stores.size() - 1);
    require(std::ranges::count(schedule.staged_stores, store) == 1, "store {} is staged twice", store);
  }
}

void check_on_gpu(const Kernel& kernel, const Schedule& schedule, const Target& target) {
  require(!schedule.streams && schedule.prefetch < 0, "stores streaming and prefetch are only for a CPU");
  check_tiling(kernel, schedule.tiling);
  bool cooperative = false;
  if (reduced_axis_sets(kernel).empty()) {
    require(schedule.swept < 0, "the kernel has no reduction, so it sweeps no group");
    check_staging(kernel, schedule);
  } else {
    cooperative = check_sweeps(kernel, schedule);
  }
  const int threads = thread_count(schedule.tiling);
  const int64_t shared = lay_out_shared_memory(kernel, schedule).bytes.value();
  require(shared <= target.shared_per_block, "a block needs {} bytes of shared memory, and may have {}", shared,
          target.shared_per_block);
  const int most = target.resident_blocks(threads, shared);
  require(schedule.blocks_per_sm <= most, "blocks_per_sm is {}, but at most {} such blocks fit", schedule.blocks_per_sm,
          most);
  const int64_t blocks = block_count(kernel, schedule.tiling);
  require(!cooperative || blocks <= int64_t{schedule.blocks_per_sm} * target.multiprocessors,
          "the {} blocks wait for each other, so all must be resident: at most blocks_per_sm ({}) times {}", blocks,
          schedule.blocks_per_sm, target.multiprocessors);
}

}  // namespace

std::optional<Refusal> verify(const Kernel& kernel, const Schedule& schedule, const Target& target) {
  try {
    check_references(kernel, schedule);
    if (target.cpu) {
      check_groups(kernel, schedule.tiling);
      cpu::check(kernel, schedule, *target.cpu);
    } else {
      check_on_gpu(kernel, schedule, target);
    }
    require(schedule.wide_index || !needs_wide_index(kernel, schedule), "indices reach 2^31, so they must be i64");
  } catch (const Refusal& refusal) {
    return refusal;
  }
  return std::nullopt;
}

bool needs_wide_index(const Kernel& kernel, const Schedule& schedule) {
  int64_t bound = kernel.index_bound();
  for (const Tiling* tiling : {&schedule.tiling, &schedule.retiling}) {
    for (const Group& group : *tiling) {
      const int64_t step = std::max<int64_t>(group.blocks, 1) * group.tile();
      bound = std::max(bound, kernel.elements(group.axis_set()) + step);
    }
  }
  // Each block of a group leaves a partial result for every element of the other.
  for (int at = 0; at < 2 && schedule.kept() >= 0 && bound <= INT32_MAX; ++at) {
    bound =
        std::max(bound, schedule.tiling[at].block_count(kernel) * kernel.elements(schedule.tiling[1 - at].axis_set()));
  }
  return bound > INT32_MAX;
}

}  // namespace kerf
