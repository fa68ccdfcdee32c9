#include "core/cuda/lower.h"

#include <algorithm>
#include <numeric>

#include "core/cuda/combine.h"
#include "core/cuda/dots/lower.h"
#include "core/cuda/exchange.h"
#include "core/cuda/prefetch.h"
#include "core/cuda/scan.h"
#include "core/cuda/sort.h"
#include "core/loops/signature.h"

namespace kerf::cuda {
namespace {

using loops::Argument;
using loops::Block;

// Up to this many held elements a thread, halves are held as f32, which saves converting them in every sweep.
constexpr int kRoomyElements = 32;

class Lowering {
 public:
  Lowering(const Kernel& kernel, const Schedule& schedule, loops::Function& function)
      : kernel_(kernel),
        schedule_(schedule),
        function_(function),
        names_(function.names),
        context_{kernel, schedule, function, allocate_shared_memory(kernel, schedule),
                 declare_parameters(kernel, function)},
        scope_(context_.parameters) {
    loops::Launch& launch = function.launch;
    launch = {block_count(kernel, schedule.tiling), thread_count(schedule.tiling), context_.memory.bytes.value()};
    function.blocks_per_cluster = cluster_size(schedule.tiling);
    function.thread = new_variable(names_, "thread", launch.threads);
    const Size blocks = Size::symbol("blocks", launch.blocks, has_any_blocks(schedule.tiling));
    function.grids.push_back({.block = new_variable(names_, "block", blocks), .blocks = blocks});
  }

  Block lower() {
    const AxisSet swept = swept_axes(kernel_, schedule_);
    Index& place = function_.grids.front().block;
    const Index launched = place;
    Block block = context_.memory.turn ? take_turn(context_, place) : Block();
    const Coordinates coordinates(kernel_, schedule_.tiling, function_, swept);
    place = launched;
    append(block, coordinates.prologue());
    append(block, swept == 0 ? without_reductions(coordinates) : with_reductions(coordinates, swept));
    return block;
  }

 private:
  Block run(const Coordinates& coordinates, const Body& body) {
    return cuda::run(kernel_, coordinates, body, scope_, names_);
  }

  Block without_reductions(const Coordinates& main) {
    Body body{main.all_groups()};
    std::vector<int> stores(kernel_.stores.size());
    std::iota(stores.begin(), stores.end(), 0);
    Exchanges exchanges(context_, main, scope_, stores, body);
    Block block;
    if (schedule_.layouts.empty() && schedule_.tiling.size() > 1 && schedule_.tiling[0].unroll() > 1) {
      // The large loads go first, or they would wait for the shared operands.
      Body fetch{.groups = body.groups, .packs_holds = true};
      for (const ScalarId id : cone_of(kernel_, scope_, body)) {
        if (kernel_[id].op == Op::kLoad && kernel_[id].axes == kernel_.all_axes() && kernel_[id].operands.empty())
          fetch.holds.push_back(id);
      }
      block = run(main, fetch);
      append(block, hoist_out_of(main, body, {0}));
    }
    append(block, run(main, body));
    return main.for_tiles(body.groups, exchanges.around(std::move(block)));
  }

  Block with_reductions(const Coordinates& coordinates, AxisSet swept) {
    sweeps_ = std::get<Sweeps>(plan_sweeps(kernel_, swept));
    swept_ = groups_along(schedule_.tiling, swept);
    rows_ = groups_across(schedule_.tiling, swept);
    function_.launch.cooperative = is_cooperative(schedule_, sweeps_);
    find_lifetimes();

    Block block;
    if (in_cluster()) block.push_back({loops::Call{"announce_start"}});
    const Groups columns = groups_along(schedule_.tiling, kernel_.all_axes() & ~sweeps_.outer);
    const std::vector<Accumulator> outer = declare_accumulators(coordinates, sweeps_.outer_reductions, columns, block);
    Block row;
    if (schedule_.prefetch >= 0) {
      Block fetch = fetch_row(coordinates);
      append(prefetch_->loops_over_rows() ? block : row, std::move(fetch));
      row.push_back({loops::Call{"await_copies"}});
    }
    for (int sweep = 0; sweep < std::ssize(sweeps_.list); ++sweep) {
      const std::optional<Size> window = window_of(kernel_, sweeps_, sweep);
      append(row, window ? lower_sweep(coordinates.up_to(schedule_.swept, *window), sweep)
                         : lower_sweep(coordinates, sweep));
    }
    append(row, store_row_results(coordinates));
    if (!outer.empty() && schedule_.finish < 0) append(row, finish_in_last_block(coordinates, columns, outer));

    append(block, coordinates.for_tiles(rows_, std::move(row)));
    if (schedule_.finish >= 0) append(block, finish_outer_reductions(coordinates, outer));
    // A thread's place along a swept group is the same throughout, unless each sweep is a loop over it.
    return coordinates.for_tiles(swept_groups(/*looping=*/false), std::move(block));
  }

  // Ahead of a loop over the rows, the first of them, and the weights that all share.
  Block fetch_row(const Coordinates& coordinates) {
    for (const ScalarId load : prefetch_.emplace(kernel_, schedule_, coordinates).loads())
      scope_.shared[load] = row_buffer(coordinates, load, false);
    const Groups looping = swept_groups(/*looping=*/true);
    Block fetch =
        coordinates.for_tiles(looping, coordinates.for_vectors(coordinates.all_groups(), prefetch_->this_row(scope_)));
    if (!prefetch_->loops_over_rows()) return loops::commented("Fetch the row.", std::move(fetch));
    Body weights{coordinates.all_groups()};
    for (const ScalarId load : prefetch_->weights())
      weights.writes.emplace_back(load, row_buffer(coordinates, load, false));
    if (!weights.writes.empty()) append(fetch, coordinates.for_tiles(looping, run(coordinates, weights)));
    scope_.shared.insert(weights.writes.begin(), weights.writes.end());
    const Coordinates::Digits& rows = coordinates[rows_[0]];
    return loops::commented("Fetch the first row.",
                            in_first_row(rows, loops::guarded({{rows.position, rows.extent}}, std::move(fetch))));
  }

  // For code outside the loop over the rows.
  static Block in_first_row(const Coordinates::Digits& rows, Block code) {
    code.insert(code.begin(), {loops::Let{rows.position, rows.loops[0].begin + rows.from_tile_start}});
    return loops::only({loops::If{.body = std::move(code)}});
  }

  void find_lifetimes() {
    std::vector<bool> held(kernel_.scalars.size());
    for (const Keep& keep : schedule_.keeps) {
      if (keep.space() == Space::kRecompute || keep.changes_layout()) continue;
      held[keep.value] = true;
      held_.push_back(keep);
    }
    lifetimes_ = trace_lifetimes(kernel_, sweeps_, held);
    // A kept load, such as a weight's, goes out with the first ones, so no sweep waits for it behind a barrier.
    for (const Keep& keep : held_) {
      const Scalar& value = kernel_[keep.value];
      if (keep.space() == Space::kRegister && value.op == Op::kLoad && value.operands.empty())
        lifetimes_[keep.value].first = std::min(lifetimes_[keep.value].first, 0);
    }
  }

  Groups swept_groups(bool looping) const {
    Groups groups = swept_;
    std::erase_if(groups, [&](int group) { return schedule_.tiling[group].loops() != looping; });
    return groups;
  }

  bool in_cluster() const { return function_.blocks_per_cluster > 1; }

  Block store_row_results(const Coordinates& coordinates) {
    if (sweeps_.row_stores.empty()) return {};
    // After a grid sync, either one block is left, or all know the results.
    const Coordinates::Joint swept = coordinates.joint(swept_);
    const bool all_know = in_cluster() || (function_.launch.cooperative && swept.block != 0);
    const Mask first_block = all_know ? Mask{{swept.block, 1}} : Mask();
    Body results{rows_, first_thread(swept)};
    results.guard.insert(results.guard.end(), first_block.begin(), first_block.end());
    Exchanges exchanges(context_, coordinates, scope_, sweeps_.row_stores, results);
    return loops::commented("Store the results.", exchanges.around(run(coordinates, results), first_block));
  }

  Block lower_sweep(const Coordinates& coordinates, int sweep) {
    Body body{.groups = coordinates.all_groups(), .reductions = sweeps_.list[sweep].reductions};
    std::vector<std::pair<ScalarId, Place>> now_shared;
    bool is_broadcast = false;
    for (const Keep& keep : held_) {
      if (lifetimes_[keep.value].first != sweep || !lifetimes_[keep.value].crosses_sweeps() ||
          scope_.shared.contains(keep.value))
        continue;
      if (keep.space() == Space::kRegister) {
        body.holds.push_back(keep.value);
        continue;
      }
      Mask writers = first_position(kernel_, coordinates, sweeps_.swept & ~kernel_[keep.value].axes);
      is_broadcast = is_broadcast || !writers.empty();
      now_shared.emplace_back(keep.value, row_buffer(coordinates, keep.value, !writers.empty()));
      body.writes.emplace_back(now_shared.back()).second.mask = std::move(writers);
    }
    SortCode sorts = lower_sorts(context_, coordinates, sweeps_, sweep, scope_, body,
                                 [&] { return grid_sync(coordinates.joint(rows_).block, coordinates.joint(swept_)); });
    Exchanges exchanges(context_, coordinates, scope_, sweeps_.list[sweep].stores, body);

    const Groups looping = swept_groups(/*looping=*/true);
    // A row that is unrolled and yet kept in shared memory is one that the registers have no room for.
    body.has_spare_registers = !looping.empty() || (now_shared.empty() && !prefetch_) || is_broadcast;
    body.packs_holds = is_short_of_registers();

    Block block = hoist_out_of(coordinates, body, swept_);
    if (body.packs_holds) append(block, hide_held_packs(coordinates, sweep));
    std::vector<ScalarId> reductions = body.reductions;
    std::erase_if(reductions, [&](ScalarId id) { return kernel_[id].reduced != sweeps_.swept; });
    std::vector<Accumulator> accumulators = declare_accumulators(coordinates, reductions, rows_, block);
    const Block refill = sweep == schedule_.prefetch ? prefetch_->next_row(scope_) : Block();
    ScanCode scans = lower_scans(context_, coordinates, body, scope_);
    Block tile = std::move(scans.ahead);
    append(tile, exchanges.around(cuda::run(kernel_, coordinates, body, scope_, names_, refill)));
    append(tile, std::move(sorts.per_tile));
    append(block, std::move(scans.carries));
    append(block, std::move(sorts.before));
    if (!tile.empty()) append(block, coordinates.for_tiles(looping, std::move(tile)));
    append(block, std::move(sorts.after));
    for (const ScalarId id : scans.lent) scope_.registers.erase(id);
    scope_.shared.insert(now_shared.begin(), now_shared.end());

    // Another block's shared memory exists only once that block runs.
    if (in_cluster() && sweep == 0) block.push_back({loops::Call{"await_starts"}});
    const bool for_all = sweep + 1 < std::ssize(sweeps_.list);
    if (!reductions.empty()) {
      append(block, in_cluster() ? Combiner(coordinates, swept_, accumulators, function_, function_.blocks_per_cluster)
                                       .within_block(for_all)
                                 : merge_along(coordinates, swept_, rows_, reductions, accumulators, for_all));
    }
    return loops::commented(describe_sweep(kernel_, sweeps_, sweep), std::move(block));
  }

  // Across the threads of a block, and then across the grid.
  Block merge_along(const Coordinates& coordinates, const Groups& reduced, const Groups& kept,
                    const std::vector<ScalarId>& reductions, std::vector<Accumulator> accumulators, bool for_all) {
    if (std::ranges::all_of(reduced, [&](int group) { return schedule_.tiling[group].is_whole(); }))
      return Combiner(coordinates, reduced, std::move(accumulators), function_).within_block(for_all);
    const Coordinates::Joint along = coordinates.joint(reduced);
    add_partials(accumulators, reductions, along.blocks.value() * kernel_.elements(coordinates.axes_of(kept)));
    const Combiner combiner(coordinates, reduced, std::move(accumulators), function_);
    Block block = combiner.within_block(false);
    append(block, combiner.publish_partials());
    block.push_back(grid_sync(coordinates.joint(kept).block, along));
    append(block, combiner.merge_partials(along.blocks));
    append(block, combiner.within_block(for_all));
    return block;
  }

  // Whether a thread holds so much at once that halves must stay packed.
  bool is_short_of_registers() const {
    int most = 0;
    for (int sweep = 0; sweep < std::ssize(sweeps_.list); ++sweep) {
      most = std::max<int>(most, std::ranges::count_if(held_, [&](const Keep& keep) {
                             return keep.space() == Space::kRegister && lifetimes_[keep.value].first <= sweep &&
                                    sweep < lifetimes_[keep.value].last;
                           }));
    }
    for (const Group& group : schedule_.tiling) most *= group.unroll() * group.vector();
    return most > kRoomyElements;
  }

  // The compiler would otherwise keep what it computed from a pack, instead of the pack.
  Block hide_held_packs(const Coordinates& coordinates, int sweep) const {
    Block block;
    for (const Keep& keep : held_) {
      const auto held = scope_.registers.find(keep.value);
      if (held == scope_.registers.end() || !held->second.packed || lifetimes_[keep.value].last < sweep) continue;
      block.push_back({loops::Call{.helper = "optimization_barrier", .arguments = {held->second.entry(coordinates)}}});
    }
    return coordinates.for_slots(coordinates.all_groups(), std::move(block));
  }

  // Computes, ahead of a body, what it needs that does not vary along some of its groups.
  Block hoist_out_of(const Coordinates& coordinates, const Body& body, const Groups& groups) {
    Body ahead{.groups = body.groups, .holds = invariants_of(kernel_, scope_, body, coordinates.axes_of(groups))};
    for (const int group : groups) std::erase(ahead.groups, group);
    return run(coordinates, ahead);
  }

  // A slot for each of the value's own elements, for each of the block's rows. Neighbouring threads get neighbouring
  // slots.
  Place row_buffer(const Coordinates& coordinates, ScalarId id, bool is_broadcast) {
    const Scalar& value = kernel_[id];
    Index offset;
    for (const int group : coordinates.all_groups()) {
      if (std::ranges::count(rows_, group) > 0) {
        offset = offset * schedule_.tiling[group].tile() + coordinates.in_tile(group);
        continue;
      }
      const Group& swept = schedule_.tiling[group];
      if (has_slots_by_position(swept, value, sweeps_.swept)) {
        offset = offset * row_slots(kernel_, swept, value, sweeps_.swept) + coordinates.in_block(group);
        continue;
      }
      for (const int axis : swept.axes) {
        if ((value.axes & axis_bit(axis)) != 0) offset = offset * kernel_.axes[axis] + kernel_.axis(axis);
      }
    }
    return {context_.add_shared(name_of_value(value) + "_kept", {value.storage_type()}, context_.memory.scalars.at(id),
                                is_broadcast),
            value.storage_type(), kMaxAccessBytes, coordinates.flattening().apply(offset)};
  }

  Registers declare_accumulator(const Coordinates& coordinates, ScalarId id, const Groups& others, Block& block) {
    return scope_.registers[id] =
               cuda::declare_accumulator(coordinates, names_.claim(name_of_value(kernel_[id]) + "_acc"),
                                         accumulator_type(kernel_, id), others, coordinates.lane(others), block);
  }

  std::vector<Accumulator> declare_accumulators(const Coordinates& coordinates, const std::vector<ScalarId>& reductions,
                                                const Groups& others, Block& block) {
    std::vector<Accumulator> accumulators;
    for (const ScalarId id : reductions) {
      const loops::Type type = accumulator_type(kernel_, id);
      const auto shared = [&](const std::map<ScalarId, Size>& offsets, const char* suffix) {
        return offsets.contains(id) ? context_.add_shared(name_of_value(kernel_[id]) + suffix, type, offsets.at(id))
                                    : "";
      };
      const SharedMemory& memory = context_.memory;
      accumulators.push_back({declare_accumulator(coordinates, id, others, block), type,
                              shared(memory.scalars, "_scratch"), shared(memory.results, "_results"),
                              shared(memory.inboxes, "_inbox")});
    }
    return accumulators;
  }

  void add_partials(std::vector<Accumulator>& accumulators, const std::vector<ScalarId>& reductions, int64_t entries) {
    int64_t& workspace = function_.launch.workspace_bytes;
    for (size_t at = 0; at < reductions.size(); ++at) {
      const ScalarId id = reductions[at];
      accumulators[at].partials =
          add_parameter(function_, name_of_value(kernel_[id]) + "_partials", accumulator_type(kernel_, id), true,
                        {.kind = Argument::Kind::kWorkspace, .offset = workspace});
      workspace += round_up(entries * accumulator_bytes(kernel_, kernel_[id]), kMaxAccessBytes);
    }
  }

  // Of the blocks along some groups; there is a counter for each such set. Either all wait for the last, or only the
  // last goes on.
  loops::Statement grid_sync(const Index& counter, const Coordinates::Joint& along) {
    if (counters_.empty())
      counters_ = add_counters(function_, "counters", function_.launch.blocks / along.blocks.value());
    const loops::Pointer own{counters_, counter};
    if (function_.launch.cooperative)
      return {loops::Call{"grid_sync", {}, {own, along.block, Index(along.blocks)}, loops::Call::kBarrier}};
    return {loops::Call{"is_last_block", {}, {own, Index(along.blocks)}, loops::Call::kBarrierOrExit}};
  }

  // Without a layout for it, the outer reductions end as a single sweep does.
  Block finish_in_last_block(const Coordinates& main, const Groups& columns, std::vector<Accumulator> accumulators) {
    const Groups reduced = groups_across(schedule_.tiling, main.axes_of(columns));
    scope_ = context_.parameters;
    for (size_t at = 0; at < accumulators.size(); ++at)
      scope_.registers[sweeps_.outer_reductions[at]] = accumulators[at].registers;
    Block block = merge_along(main, reduced, columns, sweeps_.outer_reductions, std::move(accumulators), false);
    Body results{columns, first_thread(main.joint(reduced))};
    add_stores(kernel_, main, scope_, sweeps_.outer_stores, results);
    append(block, loops::commented("Store the results.", run(main, results)));
    return loops::commented("Finish the outer reductions.", std::move(block));
  }

  // Every block publishes what its rows added up to. The columns are then dealt out anew, so that all blocks share
  // the work of finishing them.
  Block finish_outer_reductions(const Coordinates& main, std::vector<Accumulator> accumulators) {
    const Coordinates::Joint rows = main.joint(rows_);
    add_partials(accumulators, sweeps_.outer_reductions, rows.blocks.value() * kernel_.elements(sweeps_.swept));
    const Combiner own(main, rows_, accumulators, function_);
    Block block = own.within_block(false);
    const bool has_heads =
        std::ranges::any_of(schedule_.tiling, [](const Group& group) { return group.anchor.has_value(); });
    append(block, has_heads ? in_first_row(main[rows_[0]], own.publish_partials()) : own.publish_partials());
    // Its counter comes after those of the blocks that share a row.
    const int64_t counter = function_.launch.counters;
    block.push_back(grid_sync(counter, main.joint(main.all_groups())));
    function_.launch.counters = counter + 1;

    const Coordinates dealt(kernel_, schedule_.layouts[schedule_.finish].tiling, function_, sweeps_.swept);
    scope_ = context_.parameters;
    Block tile;
    for (size_t at = 0; at < accumulators.size(); ++at)
      accumulators[at].registers = declare_accumulator(dealt, sweeps_.outer_reductions[at], swept_, tile);
    const Combiner all(dealt, rows_, std::move(accumulators), function_);
    append(tile, all.merge_partials(rows.blocks));
    append(tile, all.within_block(false));
    Body results{swept_, first_thread(dealt.joint(rows_))};
    add_stores(kernel_, dealt, scope_, sweeps_.outer_stores, results);
    append(tile, loops::commented("Store the results.", run(dealt, results)));
    append(block, loops::commented("Finish the outer reductions.", dealt.for_tiles(swept_, std::move(tile))));
    return block;
  }

  const Kernel& kernel_;
  const Schedule& schedule_;
  loops::Function& function_;
  Names& names_;
  ExchangeContext context_;
  Scope scope_;
  Sweeps sweeps_;
  // The groups that the sweeps reduce, and the others.
  Groups swept_;
  Groups rows_;
  // What lasts from one sweep to the next.
  std::vector<Keep> held_;
  std::vector<Lifetime> lifetimes_;
  std::string counters_;
  std::optional<Prefetch> prefetch_;
};

}  // namespace

void lower(const Kernel& kernel, const Schedule& schedule, loops::Function& function) {
  if (kernel.has(Op::kDot)) return lower_dots(kernel, schedule, function);
  Block body = Lowering(kernel, schedule, function).lower();
  function.grids.front().body = std::move(body);
}

}  // namespace kerf::cuda
