// Kernels with reductions: accumulators, what is kept between sweeps, and partial results across tasks.
#include <algorithm>
#include <utility>

#include "core/cpu/sort.h"
#include "core/cpu/tasks.h"
#include "core/kernel/accumulators.h"
#include "core/kernel/sweeps.h"
#include "core/loops/passes.h"
#include "core/loops/signature.h"
#include "core/schedule/factors.h"

namespace kerf::cpu {
namespace {

using loops::Block;

// The vectors of columns that one task finishes.
constexpr int kFinishingSteps = 16;
constexpr int kWorkspaceAlignment = 64;
// On Zen 3, one and two runs of 2 KB do equally well; shorter runs need the distance.
constexpr int kRunsAhead = 2;

Groups joined(Groups first, const Groups& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Each step of a strip has accumulators of its own, even for a reduction that is the same in all. So its result, and
// whatever is made of that, must be computed in the strip's loop.
Kernel varying_along(Kernel kernel, AxisSet strip) {
  for (Scalar& scalar : kernel.scalars) {
    if (accumulates(scalar.op)) scalar.axes |= strip;
    for (const ScalarId operand : scalar.operands) scalar.axes |= kernel[operand].axes & strip;
  }
  return kernel;
}

class SweepLowering : TaskLowering {
 public:
  using TaskLowering::TaskLowering;

  void lower() {
    sweeps_ = std::get<Sweeps>(plan_sweeps(kernel_, nest_.swept_axes));
    if (nest_.is_split) return split_rows();

    std::vector<bool> held(kernel_.scalars.size());
    for (const Keep& keep : schedule_.keeps) held[keep.value] = keep.space() == Space::kStack;
    lifetimes_ = trace_lifetimes(kernel_, sweeps_, held);
    if (sweeps_.outer_reductions.empty()) return add_grid("rows", schedule_.tiling, [&] { return whole_rows(); });
    with_outer_reductions();
  }

 private:
  Block whole_rows() {
    Block row;
    for (int sweep = 0; sweep < std::ssize(sweeps_.list); ++sweep) {
      if (const std::optional<Size> window = window_of(kernel_, sweeps_, sweep))
        coordinates_ = coordinates_->up_to(schedule_.swept, *window);
      append(row, lower_sweep(sweep));
      append(row, merge_lanes(reductions_of(sweep)));
    }
    append(row, store_results(sweeps_.row_stores));
    return walk_all(nest_.outer, std::move(row));
  }

  Block store_results(const std::vector<int>& stores) {
    return loops::commented("Store the results.",
                            run(body_with(joined(nest_.outer, nest_.strip), stores), nest_.strip));
  }

  // Without the outer ones.
  std::vector<ScalarId> reductions_of(int sweep) const {
    std::vector<ScalarId> reductions = sweeps_.list[sweep].reductions;
    std::erase_if(reductions, [&](ScalarId id) { return kernel_[id].reduced != sweeps_.swept; });
    return reductions;
  }

  // One for each step of the strip.
  Block declare_accumulators(const std::vector<ScalarId>& reductions) {
    Block block;
    for (const ScalarId id : reductions) {
      const Registers& registers =
          scope_.registers[id] = {names_.claim(name_of_value(kernel_[id]) + "_acc"), nest_.strip, !nest_.strip.empty()};
      block.push_back(
          {loops::Declare{registers.name, accumulator_type(kernel_, id), coordinates_->array_extents(nest_.strip)}});
    }
    return block;
  }

  // Without a strip, the lanes are those of one row.
  Block declare_scans(const Body& body) {
    Block block;
    for (const ScalarId id : cone_of(kernel_, scope_, body)) {
      if (!is_scan(kernel_[id].op) || scope_.has(id)) continue;
      loops::Type type = accumulator_type(kernel_, id);
      type.lanes = nest_.strip.empty() ? function_.lanes : 0;
      const Registers& running =
          scope_.running[id] = {names_.claim(name_of_value(kernel_[id]) + "_running"), nest_.strip};
      block.push_back({loops::Declare{running.name, type, coordinates_->array_extents(nest_.strip)}});
    }
    return block;
  }

  template <class Make>
  Block for_accumulators(const std::vector<ScalarId>& reductions, const Groups& slots, Make make) const {
    Block block;
    for (const ScalarId id : reductions) block.push_back({make(id, scope_.registers.at(id).at(*coordinates_))});
    return coordinates_->for_slots(slots, std::move(block));
  }

  Block merge_lanes(const std::vector<ScalarId>& reductions) const {
    if (!nest_.strip.empty()) return {};
    return for_accumulators(reductions, {}, [&](ScalarId, auto own) {
      return loops::Call{"merge_lanes", {}, {std::move(own)}};
    });
  }

  // Leaves the lanes of its accumulators unmerged.
  Block lower_sweep(int sweep) {
    Body body = body_with(coordinates_->all_groups(), sweeps_.list[sweep].stores);
    body.reductions = sweeps_.list[sweep].reductions;
    const std::vector<ScalarId> reductions = reductions_of(sweep);
    Block block = declare_accumulators(reductions);
    const auto totals = scope_.registers;
    const std::vector<std::pair<ScalarId, Place>> kept = declare_keeps(sweep, block);
    body.writes.insert(body.writes.end(), kept.begin(), kept.end());
    Block sorts = lower_sorts(kernel_, *coordinates_, function_, sweeps_, sweep, scope_, body);

    append(block, declare_scans(body));
    prepare_fission(body);

    // Unrolled steps get accumulators of their own, so that none waits for another.
    const int last = body.groups.back();
    const Groups slots = split_ ? Groups() : Groups{last};
    const Index slot = split_ ? 0 : digits(last).unroll;
    Block drain;
    if (nest_.strip.empty() && slot != 0) {
      for (const ScalarId id : reductions) {
        const Registers& own =
            scope_.registers[id] = {.name = names_.claim(name_of_value(kernel_[id]) + "_part"), .slot = slot};
        block.push_back(
            {loops::Declare{own.name, accumulator_type(kernel_, id), {static_cast<int>(slot.max()) + 1}, false, true}});
        drain.push_back({loops::Merge{totals.at(id).at(*coordinates_), own.name, slot, false}});
      }
    }
    std::map<int, Block> per_tile;
    if (schedule_.prefetch >= 0) per_tile[last] = prefetch_in(sweep);

    append(block, descend(body, joined(nest_.swept, nest_.strip), std::move(per_tile)));
    append(block, coordinates_->for_slots(slots, std::move(drain)));
    append(block, std::move(sorts));
    for (const ScalarId id : reductions) scope_.registers[id] = totals.at(id);
    scope_.shared.insert(kept.begin(), kept.end());
    return loops::commented(describe_sweep(kernel_, sweeps_, sweep), std::move(block));
  }

  std::vector<std::pair<ScalarId, Place>> declare_keeps(int sweep, Block& block) {
    Index offset;
    for (const int group : nest_.swept)
      offset = offset * digits(group).extent + digits(group).position + coordinates_->lane({group});
    for (const int group : nest_.strip) offset = offset * digits(group).group.tile() + coordinates_->in_tile(group);
    std::vector<std::pair<ScalarId, Place>> kept;
    for (const auto& [id, placement] : schedule_.keeps) {
      if (placement.space == Space::kStack && lifetimes_[id].first == sweep && lifetimes_[id].crosses_sweeps())
        kept.emplace_back(id, declare_scratch(id, "_kept", kernel_[id].dtype, offset, block));
    }
    return kept;
  }

  // Memory would idle during a sweep that finds its row in the cache. And the hardware cannot foresee where a row that
  // lies in runs goes on, nor do the caches keep runs whose distance is a power of two.
  Block prefetch_in(int sweep) const {
    Block block;
    const bool has_runs = nest_.swept.size() > 1;
    if (has_runs) block = prefetch_along(nest_.swept.end()[-2], kRunsAhead, /*only_gaps=*/true);
    if (sweep == schedule_.prefetch && (sweep > 0 || !has_runs)) append(block, prefetch_along(nest_.outer.back(), 1));
    return block;
  }

  void declare_partials(const std::vector<ScalarId>& reductions, int64_t entries) {
    int64_t& workspace = function_.launch.workspace_bytes;
    for (const ScalarId id : reductions) {
      partials_[id] = add_parameter(function_, name_of_value(kernel_[id]) + "_partials", accumulator_type(kernel_, id),
                                    true, {.kind = loops::Argument::Kind::kWorkspace, .offset = workspace});
      const int bytes = kCpuAccumulatorGrowth * accumulator_bytes(kernel_, kernel_[id]);
      workspace += round_up(entries * bytes * function_.lanes, kWorkspaceAlignment);
    }
  }

  // Among the partial results.
  Index slot_of(Index part) const {
    for (const int group : nest_.outer) part = part * digits(group).extent + digits(group).position;
    for (const int group : nest_.strip) {
      const Coordinates::Digits& strip = digits(group);
      part = (part * strip.blocks + strip.block) * strip.group.unroll() + strip.unroll;
    }
    return part;
  }

  Block publish(const std::vector<ScalarId>& reductions, const Index& part) const {
    return for_accumulators(reductions, nest_.strip, [&](ScalarId id, auto own) {
      return loops::Publish{std::move(own), partials_.at(id), slot_of(part)};
    });
  }

  // Always in the same order, whichever threads made them.
  Block merge_partials(const std::vector<ScalarId>& reductions, const Size& parts) {
    Block block = declare_accumulators(reductions);
    const Index part = parts == 1 ? 0 : new_variable(names_, "part", parts);
    Block merges = for_accumulators(reductions, nest_.strip, [&](ScalarId id, auto own) {
      return loops::Merge{std::move(own), partials_.at(id), slot_of(part), true};
    });
    if (parts != 1)
      merges = loops::only(
          {loops::For{part, 0, parts, 1, loops::For::kSerial, std::move(merges), loops::trips_of_merge(parts)}});
    append(block, std::move(merges));
    return block;
  }

  // Each sweep leaves partial results. A second loop merges them into the first part's, where later sweeps find them.
  void split_rows() {
    Tiling unsplit = schedule_.tiling;
    for (const int group : nest_.swept) {
      std::erase_if(unsplit[group].digits, std::mem_fn(&Digit::picks_block));
      unsplit[group].any_blocks = false;
    }
    int64_t entries = nest_.parts;
    for (const int group : nest_.outer) entries *= kernel_.elements(unsplit[group].axis_set());
    for (const int group : nest_.strip) entries *= unsplit[group].block_count(kernel_) * unsplit[group].unroll();
    const int sweeps = static_cast<int>(sweeps_.list.size());
    for (int sweep = 0; sweep < sweeps; ++sweep) declare_partials(reductions_of(sweep), entries);

    std::vector<ScalarId> known;
    for (int sweep = 0; sweep < sweeps; ++sweep) {
      const std::vector<ScalarId> reductions = reductions_of(sweep);
      add_grid(fmt::format("sweep{}", sweep), schedule_.tiling, [&] {
        Index part;
        for (const int group : nest_.swept) part = part * digits(group).blocks + digits(group).block;
        Block row = merge_partials(known, 1);
        append(row, lower_sweep(sweep));
        append(row, publish(reductions, part));
        return walk_all(nest_.outer, std::move(row));
      });
      if (reductions.empty()) continue;
      const bool is_last = sweep + 1 == sweeps || reductions_of(sweep + 1).empty();
      add_grid(fmt::format("merge{}", sweep), unsplit, [&] {
        Block row = merge_partials(reductions, Size::symbol("parts", nest_.parts, has_any_blocks(schedule_.tiling)));
        append(row, merge_lanes(reductions));
        if (sweep + 1 < sweeps) append(row, publish(reductions, 0));
        if (is_last && !sweeps_.row_stores.empty()) {
          append(row, merge_partials(known, 1));
          append(row, store_results(sweeps_.row_stores));
        }
        return walk_all(nest_.outer, std::move(row));
      });
      known.insert(known.end(), reductions.begin(), reductions.end());
    }
  }

  // Each task adds its rows into partial results of its own, which a second loop finishes column by column.
  void with_outer_reductions() {
    Factors rows = factors_of(schedule_.tiling[0]);
    // These accumulators are in memory, where the pass that bounds chains does not look.
    rows.blocks = std::max(rows.blocks, ceil_div(kernel_.elements(rows.axis_set()), loops::kMaxChain));
    const Tiling by_rows = {rows.on_cpu(), schedule_.tiling[1]};
    const int64_t parts = std::exchange(rows.blocks, 1);
    const Factors columns{.name = by_rows[1].name,
                          .axes = by_rows[1].axes,
                          .blocks = kOpen,
                          .unroll = kFinishingSteps,
                          .vector = function_.lanes};
    const Size slots = Size::symbol("slots", columns.block_count(kernel_) * columns.unroll);
    declare_partials(sweeps_.outer_reductions, parts * slots.value());

    add_grid("rows", by_rows, [&] {
      const Index first = digits(0).block * slots;
      const Index slot = new_variable(names_, "slot", slots.value());
      Block resets;
      for (const ScalarId id : sweeps_.outer_reductions) {
        resets.push_back({loops::Reset{{partials_.at(id), {first + slot}}}});
        scope_.registers[id] = {.name = partials_.at(id), .slot = first + digits(1).position / function_.lanes};
      }
      Block block = loops::only({loops::For{slot, 0, slots, 1, loops::For::kSerial, std::move(resets)}});
      append(block, whole_rows());
      return block;
    });
    nest_.strip = std::exchange(nest_.swept, std::exchange(nest_.outer, {}));
    add_grid("columns", on_cpu({rows, columns}), [&] {
      Block block = merge_partials(sweeps_.outer_reductions, parts == 1 ? 1 : Size::symbol("parts", parts));
      append(block, store_results(sweeps_.outer_stores));
      return block;
    });
  }

  Sweeps sweeps_;
  std::vector<Lifetime> lifetimes_;
  std::map<ScalarId, std::string> partials_;
};

}  // namespace

void lower_sweeps(const Kernel& kernel, const Schedule& schedule, loops::Function& function) {
  const bool has_strip = !Nest(kernel, schedule).strip.empty();
  SweepLowering(varying_along(kernel, has_strip ? schedule.tiling.back().axis_set() : 0), schedule, function).lower();
}

}  // namespace kerf::cpu
