#include "core/cuda/dots/lower.h"

#include <algorithm>
#include <numeric>

#include "core/cuda/combine.h"
#include "core/cuda/dots/scores.h"
#include "core/cuda/exchange.h"
#include "core/cuda/expressions.h"
#include "core/loops/signature.h"

namespace kerf::cuda {
namespace {

using loops::Block;
using loops::Call;
using loops::Expression;
using loops::For;

// A turn's number is never so small that the code may rely on it.
constexpr int64_t kAnyTurns = int64_t{1} << 30;
// The words of partial sums that a thread of the last block has in flight.
constexpr int64_t kPartialsInFlight = 96;
// The registers of a multiprocessor, and those of a thread that the stores need beside the sums and what is loaded
// ahead.
constexpr int kAllRegisters = 1 << 16;
constexpr int kStoreRegisters = 40;

// The instructions leave each thread pairs of columns, whatever vector the stores have.
Tiling layout_of_sums(const DotPlan& plan, Tiling tiling) {
  const Group& columns = tiling[plan.columns];
  const int pairs = std::max(columns.unroll() * columns.vector() / kPair, 1);
  for (Group& group : tiling) std::erase_if(group.digits, std::mem_fn(&Digit::is_outer));
  tiling[plan.columns].digits = {{Binding::kWarp, columns.product(Binding::kWarp)},
                                 {Binding::kUnroll, pairs},
                                 {Binding::kThread, kQuad},
                                 {Binding::kVector, kPair}};
  return tiling;
}

Index first_block(const Kernel& kernel, const Schedule& schedule, const DotPlan& plan, loops::Function& function,
                  Block& block) {
  loops::Launch& launch = function.launch;
  launch = {block_count(kernel, schedule.tiling), thread_count(schedule.tiling), plan.shared_bytes};
  function.thread = new_variable(function.names, "thread", launch.threads);
  const Size blocks = Size::symbol("blocks", launch.blocks);
  Index launched = new_variable(function.names, "block", blocks);
  function.grids.push_back({.block = launched, .blocks = blocks});
  if (schedule.band == 1) return launched;
  const auto count = [&](int group) { return schedule.tiling[group].block_count(kernel); };
  const Index& place = function.grids.back().block = new_variable(function.names, "place", blocks);
  block.push_back({loops::Declare{place.text(), {function.wide_index ? DType::kI64 : DType::kI32}}});
  block.push_back({Call{"in_bands",
                        {std::to_string(schedule.band)},
                        {launched, Index(Size::symbol("tiles_down", count(plan.rows))),
                         Index(Size::symbol("tiles_across", count(plan.swept) * count(plan.columns)))},
                        Call::kNone,
                        loops::Variable{place.text()}}});
  return launched;
}

class DotLowering {
 public:
  DotLowering(const Kernel& kernel, const Schedule& schedule, const DotPlan& plan, Scope parameters,
              loops::Function& function)
      : kernel_(kernel),
        schedule_(schedule),
        plan_(plan),
        dots_(plan.dots),
        function_(function),
        names_(function.names),
        parameters_(std::move(parameters)),
        scope_(parameters_),
        main_(kernel, schedule.tiling, function, kernel.all_axes()),
        sums_(kernel, layout_of_sums(plan, schedule.tiling), function, main_),
        results_{plan.batch, plan.rows, plan.columns},
        splits_(schedule.tiling[plan.swept].product(Binding::kBlock)) {}

  Block lower() {
    Block block;
    for (const Dot& dot : dots_.outer) reductions_.push_back(dot.id);
    reductions_.insert(reductions_.end(), dots_.statistics.begin(), dots_.statistics.end());
    for (const ScalarId id : reductions_) scope_.registers[id] = declare_like(sums_, id, "_acc", block);
    append(block, sweep());
    append(block, merge_quads());
    append(block, merge_warps());
    append(block, splits_ > 1 ? merge_splits() : weigh_by_last_maximum());
    append(block,
           loops::commented("Store the results.", loops::guarded(first_thread(sums_.joint({plan_.swept})), store())));
    return main_.for_tiles(results_, std::move(block));
  }

 private:
  Groups groups_of(ScalarId id) const {
    return kernel_[id].op == Op::kDot ? Groups{plan_.rows, plan_.columns} : Groups{plan_.rows};
  }

  Registers declare_like(const Coordinates& coordinates, ScalarId id, const char* suffix, Block& block) {
    return declare_accumulator(coordinates, names_.claim(name_of_value(kernel_[id]) + suffix),
                               accumulator_type(kernel_, id), groups_of(id), coordinates.lane(groups_of(id)), block);
  }

  Block for_entries(ScalarId id, loops::Statement statement) const {
    return sums_.for_slots(groups_of(id), sums_.for_lanes(groups_of(id), loops::only(std::move(statement))));
  }

  Expression result_of(ScalarId id, const Registers& registers) const {
    const loops::Variable entry = registers.at(sums_);
    return {.op = kernel_[id].op, .dtype = kernel_[id].dtype, .name = entry.name, .at = entry.at};
  }

  Block sweep() {
    const Coordinates::Digits& swept = main_[plan_.swept];
    const int64_t tile = swept.group.tile();
    const Index turn = new_variable(names_, "turn", kAnyTurns);
    Staging staging(kernel_, schedule_, plan_, main_, parameters_, turn, function_);
    std::optional<Scores> scores;
    if (!dots_.inner.empty()) scores.emplace(kernel_, plan_, main_, scope_, function_);

    Block block = staging.before_sweep();
    Index begin;
    Index end = swept.extent;
    if (scores) scores->narrow_to_visible(begin, end, block);
    if (begin != 0) end = name_clamped(names_, "end", end, begin, end, block);
    begin = begin + swept.block * tile;
    const Size step = splits_ * tile;
    const Index turns = new_variable(names_, "turns", ceil_div(swept.extent, step) + 2);
    block.push_back({loops::Let{turns, (end + begin * -1 + (step - 1)) / step}});
    const loops::Statement place = {loops::Let{swept.tile_start, begin + turn * step}};
    For loop{turn, 0, turns, 1, For::kSerial, staging.start_turn(place, block)};
    block.push_back({loops::Comment{"Sweep the terms."}});
    if (scores) {
      append(block, scores->before_sweep());
      shift_ = scores->shift();
    }
    if (schedule_.has_tensor_copies && scores)
      block.push_back({Call{"await_arrival", {}, {loops::Pointer{staging.pipeline().arrivals, schedule_.stages}, 0}}});

    loop.pipeline = staging.pipeline();
    std::vector<TileProduct> outer;
    outer.reserve(dots_.outer.size());
    for (const Dot& dot : dots_.outer) outer.push_back({dot, scope_.registers.at(dot.id)});
    if (scores) {
      const std::vector<TileProduct> inner = scores->declare_inner_dots(loop.body);
      append(loop.body, multiply(schedule_, plan_, staging, scores->coordinates(), plan_.swept, inner, function_));
      append(loop.body, scores->compute(outer));
    }
    append(loop.body, multiply(schedule_, plan_, staging, sums_, plan_.columns, outer, function_));
    block.push_back({std::move(loop)});

    // A block without a turn has still started the copies of the tiles that stay.
    if (scores && !schedule_.has_tensor_copies) block.push_back({Call{"await_copies"}});
    if (plan_.lag > 0) {
      Call wait{"await_wgmma_but", {"0"}};
      for (const TileProduct& product : outer) wait.arguments.emplace_back(loops::Variable{product.sums.name});
      block.push_back({std::move(wait)});
    }
    return block;
  }

  Block merge_quads() const {
    Block block;
    for (const ScalarId id : dots_.statistics)
      append(block, for_entries(id, {Call{"warp_merge", {"4", "1"}, {scope_.registers.at(id).at(sums_)}}}));
    return block;
  }

  Block merge_warps() {
    std::vector<Accumulator> accumulators;
    for (size_t at = 0; at < plan_.scratch.size(); ++at) {
      const ScalarId id = dots_.outer[at].id;
      const Registers& sums = scope_.registers.at(id);
      const loops::Type type = accumulator_type(kernel_, id);
      function_.shared.push_back({names_.claim(sums.name + "_scratch"), type, plan_.scratch[at]});
      accumulators.push_back({sums, type, function_.shared.back().name});
    }
    if (accumulators.empty()) return {};
    return Combiner(sums_, {plan_.swept}, std::move(accumulators), function_).within_block(/*for_all=*/false);
  }

  // exp(of - maximum). It is NaN where all scores of a row are -inf, as the formula has it.
  loops::Statement name_weight(const loops::Variable& name, const Registers& of) const {
    const ScalarId id = dots_.maximum->id;
    const DType type = kernel_[id].dtype;
    const Expression below{
        .op = Op::kSub, .dtype = type, .operands = {result_of(id, of), result_of(id, scope_.registers.at(id))}};
    return {loops::Assign{name, {.op = Op::kExp, .dtype = type, .operands = {below}}, true}};
  }

  Block weigh_by_last_maximum() {
    if (!dots_.maximum) return {};
    const loops::Variable weight{names_.claim("weight")};
    Block row = loops::only(name_weight(weight, shift_));
    append(row, scale_weighed(*dots_.maximum, scope_, sums_, plan_.rows, weight));
    return sums_.for_slots({plan_.rows}, std::move(row));
  }

  // Each block leaves its sums as its threads have them, and the last to arrive adds them up in the order of the
  // splits.
  Block merge_splits() {
    const Coordinates::Joint tiles = main_.joint(results_);
    int64_t words = 0;
    const std::string threads = std::to_string(function_.launch.threads);
    const auto share_of = [&](ScalarId id, const std::string& memory, const Index& split) {
      const int64_t own = sums_.joint(groups_of(id)).slot.max() + 1;
      return loops::Pointer{memory, (tiles.block * splits_ + split) * (own * function_.launch.threads)};
    };
    Block block;
    const auto publish = [&](ScalarId id, const Registers& registers) {
      int64_t& workspace = function_.launch.workspace_bytes;
      std::string memory = add_parameter(function_, registers.name + "_partials", accumulator_type(kernel_, id), true,
                                         {.kind = loops::Argument::Kind::kWorkspace, .offset = workspace});
      const int64_t own = sums_.joint(groups_of(id)).slot.max() + 1;
      workspace += function_.launch.blocks * function_.launch.threads * own * accumulator_bytes(kernel_, kernel_[id]);
      words += own * accumulator_bytes(kernel_, kernel_[id]) / 4;
      block.push_back({Call{"publish_sums",
                            {threads},
                            {share_of(id, memory, main_[plan_.swept].block), loops::Variable{registers.name}}}});
      return memory;
    };
    std::map<ScalarId, std::string> partials;
    Block resets;
    for (const ScalarId id : reductions_) {
      partials[id] = publish(id, scope_.registers.at(id));
      append(resets, for_entries(id, {loops::Reset{scope_.registers.at(id).at(sums_)}}));
    }
    const std::string shifts = dots_.maximum ? publish(dots_.maximum->id, shift_) : "";
    const loops::Pointer counter{add_counters(function_, "counters", tiles.blocks.value()), tiles.block};
    block.push_back({Call{"is_last_block", {}, {counter, Index(splits_)}, Call::kBarrierOrExit}});
    append(block, std::move(resets));

    int64_t at_once = std::clamp<int64_t>(kPartialsInFlight / words, 1, splits_);
    while (splits_ % at_once != 0) --at_once;
    const Index first = new_variable(names_, "first_split", splits_, at_once);
    const Index within = at_once > 1 ? new_variable(names_, "split", at_once) : 0;
    const auto for_splits = [&](Block body) {
      if (at_once > 1) body = loops::only({For{within, 0, at_once, 1, For::kUnrolled, std::move(body)}});
      return loops::only({For{first, 0, splits_, at_once, For::kSerial, std::move(body)}});
    };
    const auto merge = [&](ScalarId id, const Registers& into) {
      return loops::only(
          {Call{"merge_sums", {threads}, {share_of(id, partials[id], first + within), loops::Variable{into.name}}}});
    };
    const std::vector<ScalarId> scaled = dots_.maximum ? dots_.maximum->scaled : std::vector<ScalarId>();
    Block plain;
    for (const ScalarId id : reductions_) {
      if (std::ranges::count(scaled, id) == 0) append(plain, merge(id, scope_.registers.at(id)));
    }
    append(block, for_splits(std::move(plain)));
    if (scaled.empty()) return loops::commented("Merge the splits.", std::move(block));

    partials[dots_.maximum->id] = shifts;
    Block weighed;
    std::map<ScalarId, Registers> parts;
    for (const ScalarId id : reductions_) {
      if (id == dots_.maximum->id || std::ranges::count(scaled, id) > 0)
        append(weighed, merge(id, parts[id] = declare_like(sums_, id, "_part", weighed)));
    }
    const loops::Variable weight{names_.claim("weight")};
    Block row = loops::only(name_weight(weight, parts[dots_.maximum->id]));
    for (const ScalarId id : scaled) {
      const Groups across = kernel_[id].op == Op::kDot ? Groups{plan_.columns} : Groups();
      const loops::Accumulate add{scope_.registers.at(id).at(sums_),
                                  {result_of(id, parts[id]), {.dtype = kernel_[id].dtype, .name = weight.name}}};
      append(row, sums_.for_slots(across, sums_.for_lanes(across, loops::only({add}))));
    }
    append(weighed, sums_.for_slots({plan_.rows}, std::move(row)));
    append(block, for_splits(std::move(weighed)));
    return loops::commented("Merge the splits.", std::move(block));
  }

  // Under guards, each step would wait for its own loads. The small ones go first, and then what else has room.
  std::vector<ScalarId> loads_ahead(const Body& body) const {
    std::vector<ScalarId> loads = cone_of(kernel_, scope_, body);
    const auto bytes = [&](ScalarId id) {
      return (main_.joint(main_.spanned_by(kernel_[id].axes, results_)).slot.max() + 1) *
             size_of(kernel_[id].storage_type());
    };
    std::erase_if(loads, [&](ScalarId id) { return kernel_[id].op != Op::kLoad || !kernel_[id].operands.empty(); });
    std::ranges::stable_sort(loads, {}, bytes);
    const int threads = function_.launch.threads * std::max(schedule_.blocks_per_sm, 1);
    int64_t room = int64_t{std::min(kAllRegisters / threads, kMaxThreadRegisters) - kStoreRegisters} * 4;
    for (const Dot& dot : dots_.outer) room -= bytes(dot.id);
    std::erase_if(loads, [&](ScalarId id) { return (room -= bytes(id)) < 0; });
    return loads;
  }

  Block store() {
    Body body{results_};
    std::vector<int> stores(kernel_.stores.size());
    std::iota(stores.begin(), stores.end(), 0);
    add_stores(kernel_, main_, scope_, stores, body);
    Block block;
    std::map<Groups, Body> ahead;
    for (const ScalarId id : loads_ahead(body)) {
      // What is overwritten is read only by its writer, although many threads have a single row or column.
      const bool is_overwritten = std::ranges::count(kernel_.stores, kernel_[id].source, &Store::buffer) > 0;
      Groups groups = {plan_.rows, plan_.columns};
      if (!is_overwritten) groups = main_.spanned_by(kernel_[id].axes, groups);
      groups.insert(groups.begin(), plan_.batch);
      ahead.try_emplace(groups, Body{.groups = groups, .packs_holds = true}).first->second.holds.push_back(id);
    }
    for (const auto& [groups, loads] : ahead) append(block, run(kernel_, main_, loads, scope_, names_));
    for (const Dot& dot : dots_.outer) {
      if (main_[plan_.columns].group.vector() == kPair) break;
      const loops::Variable pairs{scope_.registers.at(dot.id).name};
      const loops::Variable wide{(scope_.registers[dot.id] = declare_like(main_, dot.id, "_wide", block)).name};
      block.push_back({Call{"transpose_quads", {std::string(spelled(kernel_[dot.id].dtype))}, {wide, pairs}}});
    }
    // What a whole row shares, such as a reciprocal.
    const Body of_rows{.groups = {plan_.batch, plan_.rows},
                       .holds = invariants_of(kernel_, scope_, body, dots_.columns)};
    if (dots_.columns != 0) append(block, run(kernel_, main_, of_rows, scope_, names_));
    append(block, run(kernel_, main_, body, scope_, names_));
    return block;
  }

  const Kernel& kernel_;
  const Schedule& schedule_;
  const DotPlan& plan_;
  const Dots& dots_;
  loops::Function& function_;
  Names& names_;
  const Scope parameters_;
  Scope scope_;
  const Coordinates main_;
  const Coordinates sums_;
  // The groups of the stores.
  const Groups results_;
  const int64_t splits_;
  // Those over the swept group.
  std::vector<ScalarId> reductions_;
  Registers shift_;
};

}  // namespace

void lower_dots(const Kernel& kernel, const Schedule& schedule, loops::Function& function) {
  const DotPlan plan = plan_dots(kernel, schedule);
  Scope parameters = declare_parameters(kernel, function);
  Block block;
  const Index launched = first_block(kernel, schedule, plan, function, block);
  append(block, DotLowering(kernel, schedule, plan, std::move(parameters), function).lower());
  function.grids.front().block = launched;
  function.grids.front().body = std::move(block);
}

}  // namespace kerf::cuda
