#include "core/cuda/verify.h"

#include <algorithm>
#include <bit>
#include <set>

#include "core/cuda/dots/verify.h"
#include "core/cuda/exchange.h"
#include "core/cuda/prefetch.h"
#include "core/cuda/scan.h"
#include "core/cuda/sort.h"
#include "core/schedule/flat.h"
#include "core/schedule/requirements.h"
#include "core/schedule/rules.h"

namespace kerf::cuda {
namespace {

// A thread's elements are unrolled in full, and live in registers.
constexpr int64_t kMaxElementsPerThread = 512;

// Even a tile without elements takes time, and a place among the partial results.
constexpr int64_t kMaxIdleTiles = 1 << 20;

void check_vector(const Kernel& kernel, const Group& group) {
  const int64_t extent = kernel.elements(group.axis_set());
  const int vector = group.vector();
  require(std::has_single_bit(static_cast<unsigned>(vector)) && vector <= kMaxAccessBytes &&
              (group.is_peeled || extent % vector == 0),
          "the vector of '{}' is {}; it must be 1, 2, 4, 8 or 16 and divide the extent {}, unless the group is peeled",
          group.name, vector, extent);
  require(!group.is_peeled || vector > 1, "'{}' has no vector to peel", group.name);
}

void check_threads(const Kernel& kernel, const Tiling& tiling) {
  int64_t per_thread = 1;
  int64_t per_warp = 1;
  for (const Group& group : tiling) {
    require(!group.has(Binding::kTask) && !group.has(Binding::kStrip),
            "'{}' has a task or strip digit, which are only for a CPU", group.name);
    per_thread *= std::min(int64_t{group.unroll()} * group.vector(), kMaxElementsPerThread + 1);
    require(per_thread <= kMaxElementsPerThread, "unroll and vector digits may multiply to at most {}",
            kMaxElementsPerThread);
  }
  const int threads = thread_count(tiling);
  require(threads % kWarp == 0 && threads <= kMaxBlockThreads,
          "a block has {} threads; it must have a multiple of {} up to {}", threads, kWarp, kMaxBlockThreads);
  for (const Group& group : tiling) per_warp *= group.product(Binding::kThread);
  require(per_warp == threads || per_warp == kWarp,
          "beside a warp digit, the thread digits must multiply to {}, not {}", kWarp, per_warp);
  require(std::ranges::count_if(tiling, [](const Group& group) { return group.vector() > 1; }) <= 1,
          "only one group may have a vector digit");
  for (const Group& group : tiling) check_vector(kernel, group);
}

void check_covers(const Kernel& kernel, const Group& group) {
  const int64_t extent = kernel.elements(group.axis_set());
  require(group.is_open() || group.reach() - group.slack() >= extent,
          "the digits of '{}' reach {} of its {} elements; raise one, or add serial(*) or block(*)", group.name,
          group.reach() - group.slack(), extent);
  require(group.reach() / group.tile() <= std::max(extent, kMaxIdleTiles),
          "the serial and block digits of '{}' count {} tiles, but it has only {} elements", group.name,
          group.reach() / group.tile(), extent);
}

// Whether all the rows of a block start equally far into a vector, because they lie a multiple of its lanes apart.
bool has_one_head(const Kernel& kernel, const Schedule& schedule, const Group& aligned, const Sweeps& sweeps) {
  const Groups across = groups_across(schedule.tiling, sweeps.swept);
  if (across.size() != 1) return false;
  const Group& rows = schedule.tiling[across[0]];
  return rows.axes.size() == 1 && rows.digits.size() == 2 && rows.digits[0] == Digit{Binding::kSerial, kOpen} &&
         rows.digits[1].binding == Binding::kBlock && rows.reach() % aligned.vector() == 0 &&
         aligned_row_start(kernel, aligned)->digit_count() == 0;
}

// A thread's lanes stand for other elements in each row, so no register may serve two rows.
void check_alignment(const Kernel& kernel, const Schedule& schedule, const Group& group, const Sweeps& sweeps) {
  const std::optional<Index> start = aligned_row_start(kernel, group);
  require(start.has_value(), "'{}' cannot be aligned to {}: that needs a plain access which is contiguous along it",
          group.name,
          group.anchor->is_store ? fmt::format("store {}", group.anchor->id) : describe(kernel, group.anchor->id));
  const AxisSet varying = axes_of(*start);
  for (const int other : groups_along(schedule.tiling, varying)) {
    require(schedule.tiling[other].unroll() == 1, "the head of '{}' changes along '{}', so that may not be unrolled",
            group.name, schedule.tiling[other].name);
  }
  const bool is_swept = (group.axis_set() & sweeps.swept) != 0;
  const AxisSet reduced = sweeps.swept | ((group.axis_set() & sweeps.outer) == 0 ? sweeps.outer : 0);
  require(is_swept ? sweeps.outer_reductions.empty() ||
                         (schedule.finish >= 0 && has_one_head(kernel, schedule, group, sweeps))
                   : (varying & reduced) == 0,
          "the head of '{}' changes along axes that are reduced, while its lanes have accumulators of their own",
          group.name);
}

void check_flat_layout(const Kernel& kernel, const Schedule& schedule, const ThreadLayout& layout) {
  Group flat = layout.tiling[0];
  flat.is_peeled = flat.vector() > 1;
  check_threads(kernel, {flat});
  const Group& rows = schedule.tiling[0];
  int64_t outer_digits = 0;
  for (const Group& group : schedule.tiling) outer_digits += std::ranges::count_if(group.digits, &Digit::is_outer);
  require(outer_digits == 1 && !rows.digits.empty() && rows.digits[0].extent == kOpen &&
              (rows.axis_set() & swept_axes(kernel, schedule)) == 0,
          "for the flat layout '{}', a tile must be whole rows: '{}' is not swept and starts with serial(*) or "
          "block(*), and there is no other such digit",
          layout.name, rows.name);
  require(rows.tile() % flat.vector() == 0, "the vector of the layout '{}' must divide a tile's {} rows", layout.name,
          rows.tile());
  const int64_t elements = rows.tile() * row_length(kernel, schedule.tiling).value();
  require(std::ranges::none_of(flat.digits, &Digit::is_outer) && flat.tile() >= elements,
          "the layout '{}' must have no serial or block digit, and cover the tile of {} elements", layout.name,
          elements);
}

// `walked` are the axes of the loop body that the layout exchanges with, and `needed` those that it must deal out.
void check_layout(const Kernel& kernel, const Schedule& schedule, const ThreadLayout& layout, AxisSet walked,
                  AxisSet needed, const std::string& user) {
  is_flat(layout.tiling) ? check_flat_layout(kernel, schedule, layout) : check_threads(kernel, layout.tiling);
  require(thread_count(layout.tiling) == thread_count(schedule.tiling), "the layout '{}' must have the same {} threads",
          layout.name, thread_count(schedule.tiling));
  for (const Group& tiled : schedule.tiling) {
    require(!tiled.is_peeled, "'{}' is peeled, so {} cannot change its layout", tiled.name, user);
    if (is_flat(layout.tiling)) {
      require(walked == kernel.all_axes(), "the layout '{}' has axes that are reduced before {}", layout.name, user);
      continue;
    }
    const int listed = find_group(layout.tiling, tiled.name);
    if (listed < 0) {
      require(tiled.tile() == 1 || ((tiled.axis_set() & needed) == 0 && !tiled.axes.empty()),
              "the layout '{}' must deal out '{}' for {}", layout.name, tiled.name, user);
      continue;
    }
    const Group& group = layout.tiling[listed];
    require((group.axis_set() & ~walked) == 0, "the layout '{}' has '{}', which is reduced before {}", layout.name,
            group.name, user);
    require(std::ranges::none_of(group.digits, &Digit::is_outer) && group.tile() == tiled.tile(),
            "in the layout '{}', '{}' must have no serial or block digit, and cover the tile of {} elements",
            layout.name, group.name, tiled.tile());
    require(std::ranges::is_partitioned(tiled.digits, &Digit::is_outer),
            "to change its layout, '{}' needs its serial and block digits first", tiled.name);
  }
}

void check_tile(const Schedule& schedule, const Placement& placement, const std::string& user) {
  const ThreadLayout& layout = schedule.layouts[placement.layout];
  if (is_flat(layout.tiling))
    return require(placement.shared == SharedLayout(), "the tile of {} is flat, so it has no order, pad or skew", user);
  const Groups order = tile_order(schedule, placement);
  for (int at = 0; at < std::ssize(schedule.tiling); ++at) {
    const Group& group = schedule.tiling[at];
    const int most = find_group(layout.tiling, group.name) >= 0 ? 1 : 0;
    const auto times = std::ranges::count(order, at);
    require(times == most || (times == 0 && group.tile() == 1), "the tile of {} must name each group of '{}' once",
            user, layout.name);
  }
  const int64_t width = schedule.tiling[order.back()].tile();
  require(placement.shared.skew == 0 || width % placement.shared.skew == 0,
          "the skew of {} must divide its rows of {} slots", user, width);
}

// Enough of a function to find a thread's coordinates in.
loops::Function probe_for(const Schedule& schedule) {
  loops::Function probe{.names = Names([](std::string_view) { return false; })};
  probe.thread = new_variable(probe.names, "thread", thread_count(schedule.tiling));
  probe.grids.emplace_back();
  return probe;
}

void check_prefetch(const Kernel& kernel, const Schedule& schedule, const Sweeps& sweeps) {
  require(schedule.prefetch == std::ssize(sweeps.list) - 1, "on a GPU, the next row is fetched during the last sweep");
  require(schedule.layouts.size() == (schedule.finish >= 0 ? 1 : 0),
          "a prefetched row has no other layouts but 'finish'");
  const bool loops = std::ranges::any_of(groups_across(schedule.tiling, sweeps.swept),
                                         [&](int group) { return schedule.tiling[group].loops(); });
  for (const Group& group : schedule.tiling) {
    if (!group.anchor) continue;
    require(buffer_of(kernel, *group.anchor).alignment >= kMaxAccessBytes &&
                (!loops || has_one_head(kernel, schedule, group, sweeps)),
            "to be prefetched, '{}' must be peeled at an aligned tensor, with one head in all of a block's rows",
            group.name);
  }
  loops::Function probe = probe_for(schedule);
  Prefetch(kernel, schedule, Coordinates(kernel, schedule.tiling, probe));
}

void check_register_exchange(const Kernel& kernel, const Schedule& schedule, const Keep& keep,
                             const std::string& name) {
  const ThreadLayout& layout = schedule.layouts[keep.placement.layout];
  require(!is_flat(layout.tiling), "{} comes from a flat layout, so it must be in shared", name);
  for (const Group& group : layout.tiling) {
    require(group.tile() == 1 || (group.axis_set() & kernel[keep.value].axes) != 0,
            "{} does not vary along '{}', so to stay in registers its layout must leave that out", name, group.name);
  }
  require(std::ranges::none_of(kernel.stores, [&](const Store& store) { return kernel.overwrites_input(store); }),
          "the kernel overwrites an input, so {} must change its layout in shared, behind a barrier", name);
  loops::Function probe = probe_for(schedule);
  require(find_in_registers(Coordinates(kernel, schedule.tiling, probe), layout.tiling, probe.thread).distance !=
              RegisterSource::kTooFar,
          "{} cannot stay in a register: under '{}' it is in another warp, or not in the same register for all "
          "threads; keep it in shared",
          name, layout.name);
}

void check_layout_change(const Kernel& kernel, const Schedule& schedule, const Sweeps& sweeps, const Keep& keep) {
  const std::string name = describe(kernel, keep.value);
  const Scalar& value = kernel[keep.value];
  require(keep.space() != Space::kRecompute, "{} comes from another layout, so it must be in register or shared", name);
  require(!value.is_immediate(), "{} is the same in every thread, so it needs no layout", name);
  require(sweeps.swept == 0 || (sweeps.is_wide(value) && sweeps.earliest[keep.value] == 0),
          "{} cannot come from another layout: it must vary along the swept groups, and need no reduction", name);
  check_layout(kernel, schedule, schedule.layouts[keep.placement.layout], kernel.all_axes(), value.axes, name);
  keep.space() == Space::kShared ? check_tile(schedule, keep.placement, name)
                                 : check_register_exchange(kernel, schedule, keep, name);
}

void check_held(const Kernel& kernel, const Schedule& schedule, const Sweeps& sweeps, const Keep& keep) {
  const Scalar& value = kernel[keep.value];
  const std::string name = describe(kernel, keep.value);
  require(sweeps.swept != 0, "the kernel has no sweeps to keep {} between; name a layout with 'by'", name);
  const std::string& row = schedule.tiling[schedule.swept].name;
  require(sweeps.is_wide(value), "{} does not vary along '{}', so it is kept anyway", name, row);
  require(keep.space() != Space::kRegister || (value.axes & sweeps.swept) == sweeps.swept,
          "{} cannot stay in a register: it is broadcast along part of '{}', so other threads than its owner need each "
          "element; recompute it or keep it in shared",
          name, row);
  for (const int at : groups_along(schedule.tiling, sweeps.swept)) {
    const Group& group = schedule.tiling[at];
    require(keep.space() != Space::kRegister || !group.loops(),
            "{} cannot stay in a register across the serial loop of '{}'; recompute it or keep it in shared", name,
            group.name);
    require(keep.space() != Space::kShared || group.is_whole() || (sweeps.swept & ~value.axes) == 0,
            "{} cannot be kept in shared: it is broadcast, and '{}' is spread over blocks; recompute it", name,
            group.name);
  }
}

void check_placements(const Kernel& kernel, const Schedule& schedule, const Sweeps& sweeps) {
  std::set<int> used = {schedule.finish};
  for (const Keep& keep : schedule.keeps) {
    require(keep.space() != Space::kStack, "the stack is only for a CPU");
    require((keep.space() == Space::kShared && keep.changes_layout()) || keep.placement.shared == SharedLayout(),
            "only a value that is shared by a layout has an order, a pad or a skew");
    used.insert(keep.placement.layout);
    (keep.changes_layout() ? check_layout_change : check_held)(kernel, schedule, sweeps, keep);
  }
  for (const auto& [store, placement] : schedule.tiled_stores) {
    const std::string name = fmt::format("store {}", store);
    require(placement.space == Space::kShared && placement.layout >= 0, "{} must be shared by a layout", name);
    require(std::ranges::count(sweeps.outer_stores, store) == 0, "{} is written under the layout of 'finish'", name);
    const AxisSet walked = kernel.all_axes() & ~(std::ranges::count(sweeps.row_stores, store) > 0 ? sweeps.swept : 0);
    check_layout(kernel, schedule, schedule.layouts[placement.layout], walked, walked, name);
    check_tile(schedule, placement, name);
    used.insert(placement.layout);
  }
  for (int at = 0; at < std::ssize(schedule.layouts); ++at)
    require(used.contains(at), "the layout '{}' has no use; name it after 'by'", schedule.layouts[at].name);
}

void check_finish(const Kernel& kernel, const Schedule& schedule, const Sweeps& sweeps) {
  require(sweeps.reduces_columns(kernel), "only a reduction over just the rows can be finished by a layout");
  const Tiling& tiling = schedule.layouts[schedule.finish].tiling;
  require(std::ranges::equal(tiling, schedule.tiling, {}, &Group::name, &Group::name) &&
              thread_count(tiling) == thread_count(schedule.tiling),
          "the layout of 'finish' needs the same groups in the same order, with the same number of threads");
  require(cluster_size(tiling) == 1, "the layout of 'finish' may have no cluster digit");
  check_threads(kernel, tiling);
  for (const int at : groups_along(tiling, sweeps.swept)) {
    require(!schedule.tiling[at].loops() && !schedule.tiling[at].has(Binding::kCluster),
            "the threads hold an accumulator for each element of '{}', so it may have no serial or cluster digit",
            tiling[at].name);
    check_covers(kernel, tiling[at]);
  }
  // These stand for the blocks' partial results, not for their axes.
  for (const int at : groups_across(tiling, sweeps.swept)) {
    require(!tiling[at].is_open() && tiling[at].reach() == tiling[at].threads(),
            "in the layout of 'finish', '{}' may only have warp and thread digits", tiling[at].name);
  }
  require(block_count(kernel, tiling) == block_count(kernel, schedule.tiling),
          "the layout of 'finish' must have the same {} blocks", block_count(kernel, schedule.tiling));
}

// The last block to arrive finishes them, so no block may wait for another, or have rows left to do.
void check_outer_reductions(const Schedule& schedule, const Sweeps& sweeps) {
  for (const Group& group : schedule.tiling) {
    const bool is_swept = (group.axis_set() & sweeps.swept) != 0;
    const bool is_reduced = (group.axis_set() & sweeps.outer) != 0;
    require(!is_reduced || (group.axis_set() & ~sweeps.outer) == 0, "an outer reduction is over only some axes of '{}'",
            group.name);
    require(!group.loops() || (is_swept && is_reduced),
            "with a serial digit in '{}', a reduction over the rows needs a layout to be finished by", group.name);
    require(!is_swept || !group.is_on_grid(), "beside an outer reduction, '{}' may have no block digit", group.name);
  }
}

// The blocks write into each other's scratch, once, and all of them must get there.
void check_cluster(const Schedule& schedule, const Sweeps& sweeps, const Target& target) {
  const int blocks = cluster_size(schedule.tiling);
  require(blocks <= target.blocks_per_cluster(), "a cluster has {} blocks, and on this device at most {}", blocks,
          target.blocks_per_cluster());
  for (const Group& group : schedule.tiling) {
    const bool is_swept = (group.axis_set() & sweeps.swept) != 0;
    require(!group.has(Binding::kCluster) || (is_swept && group.product(Binding::kCluster) == blocks),
            "only one group may have cluster digits, and it must be swept; '{}' has one", group.name);
    require(is_swept ? !group.is_on_grid() : !group.loops(), "beside a cluster, '{}' may have no {} digit", group.name,
            is_swept ? "block" : "serial");
  }
}

void check_resources(const Kernel& kernel, const Schedule& schedule, const Sweeps& sweeps, int64_t shared,
                     const Target& target) {
  const int64_t blocks = block_count(kernel, schedule.tiling);
  require(blocks <= INT32_MAX, "the grid has over 2^31 - 1 blocks; give a group serial(*)");
  require(shared <= target.shared_per_block, "a block needs {} bytes of shared memory, and may have {}", shared,
          target.shared_per_block);
  const int most = target.resident_blocks(thread_count(schedule.tiling), shared);
  require(schedule.blocks_per_sm <= most, "blocks_per_sm is {}, but at most {} such blocks fit", schedule.blocks_per_sm,
          most);
  require(!is_cooperative(schedule, sweeps) || blocks <= int64_t{schedule.blocks_per_sm} * target.multiprocessors,
          "the {} blocks wait for each other, so all must be resident: at most blocks_per_sm ({}) times {}", blocks,
          schedule.blocks_per_sm, target.multiprocessors);
}

}  // namespace

void check(const Kernel& kernel, const Schedule& schedule, const Target& target) {
  require(!schedule.streams && schedule.splits.empty(), "split and stores streaming are only for a CPU");
  if (!kernel.has(Op::kDot)) check_threads(kernel, schedule.tiling);
  for (const Group& group : schedule.tiling) check_covers(kernel, group);
  if (kernel.has(Op::kDot)) return check_resources(kernel, schedule, {}, check_dots(kernel, schedule, target), target);
  const Sweeps sweeps = reduced_axis_sets(kernel).empty() ? Sweeps() : checked_sweeps(kernel, schedule);
  if (kernel.has(OpKind::kSort)) check_sorts(kernel, schedule);
  for (const Group& group : schedule.tiling) {
    if (group.anchor) check_alignment(kernel, schedule, group, sweeps);
  }
  if (kernel.has(OpKind::kScan)) check_scans(kernel, schedule, sweeps);
  if (cluster_size(schedule.tiling) > 1) check_cluster(schedule, sweeps, target);
  require(schedule.finish < 0 || !sweeps.outer_reductions.empty(), "there is no reduction over the rows to finish");
  if (schedule.finish >= 0) {
    check_finish(kernel, schedule, sweeps);
  } else if (!sweeps.outer_reductions.empty()) {
    check_outer_reductions(schedule, sweeps);
  }
  check_placements(kernel, schedule, sweeps);
  if (schedule.prefetch >= 0) check_prefetch(kernel, schedule, sweeps);
  check_resources(kernel, schedule, sweeps, allocate_shared_memory(kernel, schedule).bytes.value(), target);
}

}  // namespace kerf::cuda
