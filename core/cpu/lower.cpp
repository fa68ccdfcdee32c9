#include "core/cpu/lower.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "core/cpu/nest.h"
#include "core/cpu/stages.h"
#include "core/resources.h"
#include "core/signature.h"
#include "core/vectorize.h"

namespace kerf::cpu {
namespace {

using loops::Block;

// A float accumulator is emptied into a second one after about this many steps. Adding n equal values in f32 is off by
// up to n / 4 units of the last place, and the tolerance of a result is 160 of them.
constexpr int64_t kMaxChain = 256;
// The vectors of columns that one task finishes.
constexpr int kFinishingSteps = 16;
constexpr int kWorkspaceAlignment = 64;

Groups joined(Groups first, const Groups& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Lowering {
 public:
  Lowering(const Kernel& kernel, const Schedule& schedule, loops::Function& function)
      : kernel_(kernel),
        schedule_(schedule),
        function_(function),
        names_(function.names),
        nest_(kernel, schedule),
        parameters_(declare_parameters(kernel, function)) {}

  void lower() {
    if (schedule_.swept < 0) return add_tasks("tiles", schedule_.tiling, [&] { return without_reductions(); });
    sweeps_ = std::get<Sweeps>(plan_sweeps(kernel_, nest_.swept_axes));
    if (nest_.parts > 1) return split_rows();

    std::vector<bool> held(kernel_.scalars.size());
    for (const Keep& keep : schedule_.keeps) held[keep.value] = keep.placement == Placement::kShared;
    lifetimes_ = trace_lifetimes(kernel_, sweeps_, held);
    if (sweeps_.crosswise.empty()) return add_tasks("rows", schedule_.tiling, [&] { return whole_rows(); });
    with_crosswise();
  }

 private:
  const Coordinates::Digits& digits(int group) const {
    return staged_ && group + 1 == std::ssize(schedule_.tiling) ? *staged_ : (*coordinates_)[group];
  }

  // A pass in stages walks the last group in tiles of its own.
  void prepare_stages(const Pass& pass) {
    if (stages_of(kernel_, schedule_, scope_, pass).empty()) return;
    Coordinates::Digits last = digits(pass.groups.back());
    last.group.unroll = kStageSteps;
    last.unroll = new_variable(names_, "s", kStageSteps);
    last.tile_start = new_variable(names_, last.group.name + "_run", last.extent.value(), last.group.tile());
    staged_ = std::move(last);
  }

  Block run_in_stages(Pass pass, Block per_tile) {
    Block block;
    std::vector<Block> stages;
    for (std::vector<ScalarId>& holds : stages_of(kernel_, schedule_, scope_, pass)) {
      const Pass stage{.groups = pass.groups, .holds = std::move(holds), .slot = staged_->unroll};
      PassCode code = lower_pass(kernel_, *coordinates_, stage, scope_, names_);
      append(block, std::move(code.declarations));
      stages.push_back(std::move(code.body));
    }
    // A streaming store should fill its cache lines before the next one starts any.
    const auto is_at_hand_to_stream = [&](const auto& write) {
      return write.second.streams && scope_.has(write.first);
    };
    for (const auto& write : pass.writes) {
      if (is_at_hand_to_stream(write)) stages.push_back(run({.groups = pass.groups, .writes = {write}}));
    }
    std::erase_if(pass.writes, is_at_hand_to_stream);
    if (Block rest = run(pass); !rest.empty()) stages.push_back(std::move(rest));
    append(block, walk_in_stages(*staged_, names_, stages, std::move(per_tile)));
    staged_.reset();
    return block;
  }

  // Each parallel loop starts from the parameters alone, with names of its own.
  template <class MakeBody>
  void add_tasks(const std::string& name, const Tiling& tiling, MakeBody make_body) {
    if (!shared_names_) shared_names_ = names_;
    const Names earlier = std::exchange(names_, *shared_names_);
    const int64_t count = block_count(kernel_, tiling);
    function_.launch.blocks = std::max(function_.launch.blocks, count);
    function_.block = new_variable(names_, "block", count);
    coordinates_.emplace(kernel_, tiling, function_);
    scope_ = parameters_;
    Block body = make_body();
    function_.body.push_back({loops::Tasks{name, function_.block, count == 1 ? 1 : Size::symbol(name + ".tasks", count),
                                           coordinates_->lane(coordinates_->all_groups()), std::move(body)}});
    names_.claim_all_of(earlier);
  }

  Block walk_all(const Groups& groups, Block body) {
    for (auto group = groups.rbegin(); group != groups.rend(); ++group) body = walk(digits(*group), names_, body);
    return body;
  }

  // The pass, in loops over `walked`. The loops over its other groups are already open.
  Block run(const Pass& pass, const Groups& walked = {}) {
    PassCode code = lower_pass(kernel_, *coordinates_, pass, scope_, names_);
    append(code.declarations, walk_all(walked, std::move(code.body)));
    return std::move(code.declarations);
  }

  Block hoist(const Pass& pass, AxisSet axes, const Groups& walked = {}) {
    return run({.groups = walked, .holds = invariants_of(kernel_, scope_, pass, axes)}, walked);
  }

  // The same, with every value outside the loops along which it does not vary.
  Block descend(const Pass& pass, const Groups& groups, std::map<int, Block> per_tile = {}) {
    if (groups.empty()) return run(pass);
    Block block = hoist(pass, coordinates_->axes_of(groups));
    if (!nest_.strip.empty() && groups.front() == nest_.swept.front())
      append(block, hoist(pass, nest_.swept_axes, nest_.strip));
    const auto visible = scope_.registers;
    Block own = std::move(per_tile[groups.front()]);
    if (staged_ && groups.size() == 1) {
      append(block, run_in_stages(pass, std::move(own)));
    } else if (groups.size() == 2 && !nest_.strip.empty() && digits(groups[0]).group.unroll > 1) {
      // Several rows are added while an accumulator is in a register.
      append(block, walk(digits(groups[0]), names_, run(pass), std::move(own), &digits(groups[1])));
    } else {
      const Block body = descend(pass, {groups.begin() + 1, groups.end()}, std::move(per_tile));
      append(block, walk(digits(groups.front()), names_, body, std::move(own)));
    }
    scope_.registers = visible;
    return block;
  }

  Pass pass_with(Groups groups, const std::vector<int>& stores) const {
    Pass pass{std::move(groups)};
    add_stores(kernel_, *coordinates_, scope_, stores, pass);
    for (size_t at = 0; at < stores.size(); ++at) {
      const Store& store = kernel_.stores[stores[at]];
      pass.writes[at].second.streams =
          schedule_.streams && store.axes == kernel_.all_axes() && !kernel_.overwrites_input(store);
    }
    return pass;
  }

  Place declare_scratch(ScalarId id, std::string_view suffix, DType dtype, Index offset, Block& block) {
    const std::string name = names_.claim(name_of_value(kernel_[id]) + std::string(suffix));
    block.push_back({loops::Declare{name, {dtype}, {static_cast<int>(scratch_elements(kernel_, schedule_))}, true}});
    return {name, dtype, kMaxAccessBytes, std::move(offset)};
  }

  Block without_reductions() {
    std::vector<int> direct;
    for (int id = 0; id < std::ssize(kernel_.stores); ++id) {
      if (std::ranges::count(schedule_.staged_stores, id) == 0) direct.push_back(id);
    }
    Pass pass = pass_with(nest_.outer, direct);
    prepare_stages(pass);
    if (!transposes(schedule_)) return descend(pass, nest_.outer);
    const auto tile = nest_.outer.end() - 2;
    return walk_all({nest_.outer.begin(), tile}, with_transposes(std::move(pass), tile[0], tile[1]));
  }

  // What runs across the tile is transposed into scratch before the pass, or out of it afterwards.
  Block with_transposes(Pass pass, int across, int along) {
    Block block;
    const auto length_of = [&](const Coordinates::Digits& side) {
      Index length = new_variable(names_, side.group.name + "_length", side.group.tile() + 1);
      block.push_back({loops::Clip{length, side.extent + side.tile_start * -1, side.group.tile()}});
      return length;
    };
    const Index height = length_of(digits(across));
    const Index width = length_of(digits(along));
    const Size pitch = digits(along).group.tile();
    const Index in_tile = coordinates_->in_tile(across) * pitch + coordinates_->in_tile(along);
    const auto stride_of = [&](const Index& offset) {
      return *crossing_stride(kernel_, offset, digits(across).group.axes[0], digits(along).group.axes[0]);
    };
    const auto corner_of = [&](int buffer, const Index& offset) {
      Index corner = coordinates_->flattening().apply(offset).substitute(coordinates_->lane({along}), 0);
      for (const int side : {across, along}) corner = corner.substitute(digits(side).position, digits(side).tile_start);
      return loops::Address{scope_.buffer_names[buffer], kernel_.buffers[buffer].dtype, corner};
    };

    for (const Keep& keep : schedule_.keeps) {
      const Scalar& load = kernel_[keep.value];
      const Place& tile = scope_.shared[keep.value] =
          declare_scratch(keep.value, "_tile", load.storage_type(), in_tile, block);
      block.push_back({loops::Transpose{
          {tile.memory, tile.dtype}, pitch, corner_of(load.source, load.index), stride_of(load.index), width, height}});
    }
    Block exits;
    for (const int id : schedule_.staged_stores) {
      const Store& store = kernel_.stores[id];
      const Place tile = declare_scratch(store.value, "_tile", kernel_.buffers[store.buffer].dtype, in_tile, block);
      pass.writes.emplace_back(store.value, tile);
      exits.push_back({loops::Transpose{corner_of(store.buffer, store.offset),
                                        stride_of(store.offset),
                                        {tile.memory, tile.dtype},
                                        pitch,
                                        height,
                                        width}});
    }
    append(block, descend(pass, {across, along}));
    append(block, std::move(exits));
    return block;
  }

  Block whole_rows() {
    Block row;
    for (int sweep = 0; sweep < std::ssize(sweeps_.passes); ++sweep) {
      append(row, lower_sweep(sweep));
      append(row, merge_lanes(reductions_of(sweep)));
    }
    append(row, store_results(sweeps_.row_stores));
    return walk_all(nest_.outer, std::move(row));
  }

  Block store_results(const std::vector<int>& stores) {
    return run(pass_with(joined(nest_.outer, nest_.strip), stores), nest_.strip);
  }

  // Without the crosswise ones.
  std::vector<ScalarId> reductions_of(int sweep) const {
    std::vector<ScalarId> reductions = sweeps_.passes[sweep].reductions;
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

  template <class Make>
  Block for_accumulators(const std::vector<ScalarId>& reductions, const Groups& slots, Make make) const {
    Block block;
    for (const ScalarId id : reductions) block.push_back({make(id, scope_.registers.at(id).at(*coordinates_))});
    return coordinates_->for_slots(slots, std::move(block));
  }

  Block merge_lanes(const std::vector<ScalarId>& reductions) const {
    if (!nest_.strip.empty()) return {};
    return for_accumulators(reductions, {}, [&](ScalarId, auto own) {
      return loops::Shuffle{own, 1, function_.lanes};
    });
  }

  // The swept group in whose loop the accumulators must be emptied, and at which of its tiles.
  std::optional<std::pair<int, Mask>> chain_break(const std::vector<ScalarId>& reductions) const {
    const auto rounds = [&](ScalarId id) {
      return is_float(kernel_[id].dtype) && kernel_[id].op != Op::kMax && kernel_[id].op != Op::kMin;
    };
    if (std::ranges::none_of(reductions, rounds)) return std::nullopt;
    int64_t inner_steps = 1;
    for (auto group = nest_.swept.rbegin(); group != nest_.swept.rend(); ++group) {
      const Coordinates::Digits& level = digits(*group);
      const int64_t steps = ceil_div(level.extent.value(), level.group.blocks * level.group.tile());
      if (staged_ && group == nest_.swept.rbegin())
        inner_steps = std::min<int64_t>(ceil_div(level.extent.value(), function_.lanes), kStageSteps);
      if (!nest_.strip.empty()) inner_steps *= level.group.unroll;
      if (steps > kMaxChain / inner_steps) {
        const auto period = static_cast<int64_t>(std::bit_floor<uint64_t>(kMaxChain / inner_steps));
        return std::pair(*group, period == 1 ? Mask() : Mask{{start_of_tile(level) / level.group.tile() % period, 1}});
      }
      inner_steps *= steps;
    }
    return std::nullopt;
  }

  // Leaves the lanes of its accumulators unmerged.
  Block lower_sweep(int sweep) {
    Pass pass = pass_with(coordinates_->all_groups(), sweeps_.passes[sweep].stores);
    pass.reductions = sweeps_.passes[sweep].reductions;
    const std::vector<ScalarId> reductions = reductions_of(sweep);
    Block block = declare_accumulators(reductions);
    const auto totals = scope_.registers;
    const std::vector<std::pair<ScalarId, Place>> kept = declare_keeps(sweep, block);
    pass.writes.insert(pass.writes.end(), kept.begin(), kept.end());

    prepare_stages(pass);

    // Unrolled steps get accumulators of their own, so that none waits for another.
    const int last = pass.groups.back();
    const Groups slots = staged_ ? Groups() : Groups{last};
    const Index slot = staged_ ? 0 : digits(last).unroll;
    const auto interruption = chain_break(reductions);
    Block drain;
    if (interruption || (nest_.strip.empty() && slot != 0)) {
      for (const ScalarId id : reductions) {
        const Registers& own =
            scope_.registers[id] = {.name = names_.claim(name_of_value(kernel_[id]) + "_part"), .slot = slot};
        block.push_back({loops::Declare{own.name, accumulator_type(kernel_, id), {static_cast<int>(slot.max()) + 1}}});
        drain.push_back({loops::Merge{totals.at(id).at(*coordinates_), own.name, slot, false}});
      }
    }
    std::map<int, Block> per_tile;
    if (sweep == schedule_.prefetch) per_tile[last] = prefetch_next_row(last);
    if (interruption) {
      Block restart = drain;
      append(restart, for_accumulators(reductions, {}, [](ScalarId, auto own) { return loops::Reset{own}; }));
      append(per_tile[interruption->first],
             loops::guarded(interruption->second, coordinates_->for_slots(slots, std::move(restart))));
    }

    append(block, descend(pass, joined(nest_.swept, nest_.strip), std::move(per_tile)));
    append(block, coordinates_->for_slots(slots, std::move(drain)));
    for (const ScalarId id : reductions) scope_.registers[id] = totals.at(id);
    scope_.shared.insert(kept.begin(), kept.end());
    return block;
  }

  std::vector<std::pair<ScalarId, Place>> declare_keeps(int sweep, Block& block) {
    Index offset;
    for (const int group : nest_.swept)
      offset = offset * digits(group).extent + digits(group).position + coordinates_->lane({group});
    for (const int group : nest_.strip) offset = offset * digits(group).group.tile() + coordinates_->in_tile(group);
    std::vector<std::pair<ScalarId, Place>> kept;
    for (const auto& [id, placement] : schedule_.keeps) {
      if (placement == Placement::kShared && lifetimes_[id].first == sweep && lifetimes_[id].crosses_sweeps())
        kept.emplace_back(id, declare_scratch(id, "_kept", kernel_[id].dtype, offset, block));
    }
    return kept;
  }

  // Memory would idle during a sweep that finds its row in the cache.
  Block prefetch_next_row(int last) const {
    const Coordinates::Digits& columns = digits(last);
    const Index& row = digits(nest_.outer.back()).position;
    Block block;
    for (const Scalar& load : kernel_.scalars) {
      if (load.op != Op::kLoad || load.axes != kernel_.all_axes() || !load.operands.empty()) continue;
      const VectorAccess access =
          vectorize(coordinates_->flattening().apply(load.index), {}, coordinates_->lane({last}), load.dtype, 1);
      if (access.form != VectorAccess::Form::kContiguous) continue;
      const Index next = access.offset.substitute(row, row + 1).substitute(columns.position, start_of_tile(columns));
      block.push_back({loops::Prefetch{
          {scope_.buffer_names[load.source], load.storage_type(), next, {}, static_cast<int>(columns.group.tile())}}});
    }
    return block;
  }

  void declare_partials(const std::vector<ScalarId>& reductions, int64_t entries) {
    int64_t& workspace = function_.launch.workspace_bytes;
    for (const ScalarId id : reductions) {
      partials_[id] = add_parameter(function_, name_of_value(kernel_[id]) + "_partials", accumulator_type(kernel_, id),
                                    true, {.kind = loops::Argument::Kind::kWorkspace, .offset = workspace});
      // A bound: some accumulators have a field more than on a GPU, and fields of unequal widths are padded.
      const int bytes = 2 * accumulator_bytes(kernel_, kernel_[id]);
      workspace += round_up(entries * bytes * function_.lanes, kWorkspaceAlignment);
    }
  }

  // Among the partial results.
  Index slot_of(Index part) const {
    for (const int group : nest_.outer) part = part * digits(group).extent + digits(group).position;
    for (const int group : nest_.strip) {
      const Coordinates::Digits& strip = digits(group);
      part = (part * strip.blocks + strip.block) * strip.group.unroll + strip.unroll;
    }
    return part;
  }

  Block publish(const std::vector<ScalarId>& reductions, const Index& part) const {
    return for_accumulators(reductions, nest_.strip, [&](ScalarId id, auto own) {
      return loops::Publish{own, partials_.at(id), slot_of(part)};
    });
  }

  // Always in the same order, whichever threads made them.
  Block merge_partials(const std::vector<ScalarId>& reductions, int64_t parts) {
    Block block = declare_accumulators(reductions);
    const Index part = parts == 1 ? 0 : new_variable(names_, "part", parts);
    Block merges = for_accumulators(reductions, nest_.strip, [&](ScalarId id, auto own) {
      return loops::Merge{own, partials_.at(id), slot_of(part), true};
    });
    if (parts > 1)
      merges = loops::only({loops::For{part, 0, Size::symbol("parts", parts), 1, false, std::move(merges)}});
    append(block, std::move(merges));
    return block;
  }

  // Each sweep leaves partial results. A second loop merges them into the first part's, where later sweeps find them.
  void split_rows() {
    Tiling unsplit = schedule_.tiling;
    for (const int group : nest_.swept) unsplit[group].blocks = 1;
    int64_t entries = nest_.parts;
    for (const int group : nest_.outer) entries *= kernel_.elements(unsplit[group].axis_set());
    for (const int group : nest_.strip) entries *= unsplit[group].block_count(kernel_) * unsplit[group].unroll;
    const int sweeps = static_cast<int>(sweeps_.passes.size());
    for (int sweep = 0; sweep < sweeps; ++sweep) declare_partials(reductions_of(sweep), entries);

    std::vector<ScalarId> known;
    for (int sweep = 0; sweep < sweeps; ++sweep) {
      const std::vector<ScalarId> reductions = reductions_of(sweep);
      add_tasks(fmt::format("sweep{}", sweep), schedule_.tiling, [&] {
        Index part;
        for (const int group : nest_.swept) part = part * digits(group).blocks + digits(group).block;
        Block row = merge_partials(known, 1);
        append(row, lower_sweep(sweep));
        append(row, publish(reductions, part));
        return walk_all(nest_.outer, std::move(row));
      });
      if (reductions.empty()) continue;
      const bool is_last = sweep + 1 == sweeps || reductions_of(sweep + 1).empty();
      add_tasks(fmt::format("merge{}", sweep), unsplit, [&] {
        Block row = merge_partials(reductions, nest_.parts);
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
  void with_crosswise() {
    Tiling finishing = schedule_.tiling;
    const int64_t parts = std::exchange(finishing[0].blocks, 1);
    Group& columns = finishing[1];
    columns = {columns.name, columns.axes, false, kCover, kFinishingSteps, 1, columns.vector};
    const Size slots = Size::symbol("slots", columns.block_count(kernel_) * columns.unroll);
    declare_partials(sweeps_.crosswise, parts * slots.value());

    add_tasks("rows", schedule_.tiling, [&] {
      const Index first = digits(0).block * slots;
      const Index slot = new_variable(names_, "slot", slots.value());
      Block resets;
      for (const ScalarId id : sweeps_.crosswise) {
        resets.push_back({loops::Reset{{partials_.at(id), {first + slot}}}});
        scope_.registers[id] = {.name = partials_.at(id), .slot = first + digits(1).position / function_.lanes};
      }
      Block block = loops::only({loops::For{slot, 0, slots, 1, false, std::move(resets)}});
      append(block, whole_rows());
      return block;
    });
    nest_.strip = std::exchange(nest_.swept, std::exchange(nest_.outer, {}));
    add_tasks("columns", finishing, [&] {
      Block block = merge_partials(sweeps_.crosswise, parts);
      append(block, store_results(sweeps_.crosswise_stores));
      return block;
    });
  }

  const Kernel& kernel_;
  const Schedule& schedule_;
  loops::Function& function_;
  Names& names_;
  Nest nest_;
  const Scope parameters_;
  std::optional<Names> shared_names_;
  Sweeps sweeps_;
  std::vector<Lifetime> lifetimes_;
  std::map<ScalarId, std::string> partials_;
  // Of the parallel loop that is being lowered.
  std::optional<Coordinates> coordinates_;
  std::optional<Coordinates::Digits> staged_;
  Scope scope_;
};

}  // namespace

loops::Function lower(const Kernel& kernel, const Schedule& schedule, std::string_view name,
                      Names::IsReserved is_reserved) {
  loops::Function function{
      .names = Names(is_reserved), .wide_index = schedule.wide_index, .lanes = schedule.tiling.back().vector};
  function.name = function.names.claim(name);
  Lowering(kernel, schedule, function).lower();
  return function;
}

}  // namespace kerf::cpu
