#include "core/cpu/tasks.h"

#include <algorithm>
#include <utility>

#include "core/cpu/fission.h"
#include "core/loops/signature.h"
#include "core/loops/vectorize.h"
#include "core/schedule/factors.h"

namespace kerf::cpu {

using loops::Block;

TaskLowering::TaskLowering(const Kernel& kernel, const Schedule& schedule, loops::Function& function)
    : kernel_(kernel),
      schedule_(schedule),
      function_(function),
      names_(function.names),
      nest_(kernel, schedule),
      parameters_(declare_parameters(kernel, function)) {}

const Coordinates::Digits& TaskLowering::digits(int group) const {
  return split_ && group + 1 == std::ssize(schedule_.tiling) ? *split_ : (*coordinates_)[group];
}

void TaskLowering::prepare_fission(const Body& body) {
  if (split_loops(kernel_, schedule_, scope_, body).empty()) return;
  Coordinates::Digits last = digits(body.groups.back());
  Factors factors = factors_of(last.group);
  factors.unroll = kFissionSteps;
  last.group = factors.on_cpu();
  last.unroll = new_variable(names_, "s", kFissionSteps);
  last.tile_start = new_variable(names_, last.group.name + "_run", last.extent, last.group.tile());
  split_ = std::move(last);
}

Block TaskLowering::run_split(Body body, Block per_tile) {
  Block block;
  std::vector<Block> parts;
  for (std::vector<ScalarId>& holds : split_loops(kernel_, schedule_, scope_, body)) {
    const Body part{.groups = body.groups, .holds = std::move(holds), .slot = split_->unroll};
    BodyCode code = lower_body(kernel_, *coordinates_, part, scope_, names_);
    append(block, std::move(code.declarations));
    parts.push_back(std::move(code.step));
  }
  // A streaming store should fill its cache lines before the next one starts any.
  const auto is_at_hand_to_stream = [&](const auto& write) { return write.second.streams && scope_.has(write.first); };
  for (const auto& write : body.writes) {
    if (is_at_hand_to_stream(write)) parts.push_back(run({.groups = body.groups, .writes = {write}}));
  }
  std::erase_if(body.writes, is_at_hand_to_stream);
  if (Block rest = run(body); !rest.empty()) parts.push_back(std::move(rest));
  append(block, walk_split(*split_, names_, parts, std::move(per_tile)));
  split_.reset();
  return block;
}

void TaskLowering::add_grid(const std::string& name, const Tiling& tiling, const std::function<Block()>& make_body) {
  if (!shared_names_) shared_names_ = names_;
  const Names earlier = std::exchange(names_, *shared_names_);
  const int64_t count = block_count(kernel_, tiling);
  function_.launch.blocks = std::max(function_.launch.blocks, count);
  const bool is_dynamic = has_any_blocks(tiling);
  const Size tasks = count == 1 && !is_dynamic ? 1 : Size::symbol(name + ".tasks", count, is_dynamic);
  loops::Grid& grid = function_.grids.emplace_back(loops::Grid{name, new_variable(names_, "block", tasks), tasks});
  coordinates_.emplace(kernel_, tiling, function_);
  scope_ = parameters_;
  grid.lane = coordinates_->lane(coordinates_->all_groups());
  grid.body = make_body();
  names_.claim_all_of(earlier);
}

Block TaskLowering::walk_all(const Groups& groups, Block body) {
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) body = walk(digits(*group), names_, body);
  return body;
}

Block TaskLowering::run(const Body& body, const Groups& walked) {
  BodyCode code = lower_body(kernel_, *coordinates_, body, scope_, names_);
  append(code.declarations, walk_all(walked, std::move(code.step)));
  return std::move(code.declarations);
}

Block TaskLowering::hoist(const Body& body, AxisSet axes, const Groups& walked) {
  return run({.groups = walked, .holds = invariants_of(kernel_, scope_, body, axes)}, walked);
}

Block TaskLowering::descend(const Body& body, const Groups& groups, std::map<int, Block> per_tile) {
  if (groups.empty()) return run(body);
  Block block = hoist(body, coordinates_->axes_of(groups));
  if (!nest_.strip.empty() && groups.front() == nest_.swept.front())
    append(block, hoist(body, nest_.swept_axes, nest_.strip));
  const auto visible = scope_.registers;
  Block own = std::move(per_tile[groups.front()]);
  if (split_ && groups.size() == 1) {
    append(block, run_split(body, std::move(own)));
  } else if (groups.size() == 2 && !nest_.strip.empty() && digits(groups[0]).group.unroll() > 1) {
    // Several rows are added while an accumulator is in a register.
    append(block, walk(digits(groups[0]), names_, run(body), std::move(own), &digits(groups[1])));
  } else {
    const Block inner = descend(body, {groups.begin() + 1, groups.end()}, std::move(per_tile));
    append(block, walk(digits(groups.front()), names_, inner, std::move(own)));
  }
  scope_.registers = visible;
  return block;
}

Block TaskLowering::prefetch_along(int group, int steps, bool only_gaps) const {
  const int last = static_cast<int>(schedule_.tiling.size()) - 1;
  const Coordinates::Digits& columns = digits(last);
  const Index& row = digits(group).position;
  Block block;
  for (const Scalar& load : kernel_.scalars) {
    if (load.op != Op::kLoad || load.axes != kernel_.all_axes() || !load.operands.empty()) continue;
    const VectorAccess access =
        vectorize(coordinates_->flattening().apply(load.index), {}, coordinates_->lane({last}), load.dtype, 1);
    if (access.form != VectorAccess::Form::kContiguous) continue;
    if (only_gaps && same(access.offset.coefficient_of(row), columns.extent)) continue;
    const Index next = access.offset.substitute(row, row + steps).substitute(columns.position, start_of_tile(columns));
    block.push_back({loops::Call{
        "prefetch", {std::to_string(columns.group.tile())}, {loops::Pointer{scope_.buffer_names[load.source], next}}}});
  }
  return block;
}

Body TaskLowering::body_with(Groups groups, const std::vector<int>& stores) const {
  Body body{std::move(groups)};
  add_stores(kernel_, *coordinates_, scope_, stores, body);
  for (size_t at = 0; at < stores.size(); ++at) {
    const Store& store = kernel_.stores[stores[at]];
    body.writes[at].second.streams =
        schedule_.streams && store.axes == kernel_.all_axes() && !kernel_.overwrites_input(store);
  }
  return body;
}

Place TaskLowering::declare_scratch(ScalarId id, std::string_view suffix, DType dtype, Index offset, Block& block) {
  const std::string name = names_.claim(name_of_value(kernel_[id]) + std::string(suffix));
  block.push_back({loops::Declare{name, {dtype}, {static_cast<int>(scratch_elements(kernel_, schedule_))}, true}});
  return {name, dtype, kMaxAccessBytes, std::move(offset)};
}

void lower(const Kernel& kernel, const Schedule& schedule, loops::Function& function) {
  function.lanes = schedule.tiling.back().vector();
  (kernel.has(Op::kDot) ? lower_dots : schedule.swept < 0 ? lower_tiles : lower_sweeps)(kernel, schedule, function);
}

}  // namespace kerf::cpu
