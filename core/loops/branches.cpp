#include "core/loops/branches.h"

#include <algorithm>
#include <set>

#include "core/kernel/branches.h"

namespace kerf {
namespace {

using loops::Block;

bool never_falls(const Index& index, const Index& lane) {
  return std::ranges::all_of(index.terms(), [&](const Index::Term& term) {
    return !Index(term).uses(lane) ||
           (at_most(0, term.coefficient) && !term.atom->modulus && never_falls(term.atom->dividend, lane));
  });
}

// Holds wherever the condition does in some lane, and perhaps elsewhere.
Mask in_some_lane(Condition condition, const Index& lane) {
  if (!never_falls(condition.index, lane)) return {};
  condition.index = condition.index.substitute(lane, condition.below ? 0 : lane.max());
  return {condition};
}

class BranchLowering {
 public:
  BranchLowering(const Kernel& kernel, const Coordinates& coordinates, const Body& body, Scope& scope, Names& names)
      : kernel_(kernel),
        coordinates_(coordinates),
        body_(body),
        scope_(scope),
        names_(names),
        lane_(coordinates.lane(body.groups)),
        // A CPU's values last only for their step, unless the body says where they are held.
        slot_(coordinates.has_whole_vectors() && body.holds.empty() ? Index() : body.slot) {}

  BodyCode lower(std::vector<ScalarId>& lent) {
    const std::vector<ScalarId> cone = cone_of(kernel_, scope_, body_);
    for (const ScalarId id : cone) {
      if (scope_.has(id) || !is_branch(kernel_, id)) continue;
      if (lent.empty()) is_around_steps_ = all_steps_agree();
      const std::vector<ScalarId> ahead = hold_ahead(id, cone);
      lent.insert(lent.end(), ahead.begin(), ahead.end());
      lower_branch(id);
      lent.push_back(id);
    }
    return std::move(code_);
  }

 private:
  // Then one branch serves all of a thread's unrolled steps, whose loads can be in flight together.
  bool all_steps_agree() const {
    if (coordinates_.has_whole_vectors() || !coordinates_.lane_mask(body_.groups).empty()) return false;
    AxisSet unrolled = 0;
    for (const int group : body_.groups)
      unrolled |= coordinates_[group].group.unroll() > 1 ? coordinates_.axes_of({group}) : 0;
    for (ScalarId id = 0; id < kernel_.size(); ++id) {
      if (is_branch(kernel_, id) && (kernel_[kernel_[id].operands[0]].axes & unrolled) != 0) return false;
    }
    return unrolled != 0;
  }

  Block in_each_step(Block step) const {
    return is_around_steps_ ? coordinates_.for_vectors(body_.groups, std::move(step), body_.guard) : std::move(step);
  }

  void add(Block block) { append(is_around_steps_ ? code_.declarations : code_.step, std::move(block)); }

  // What the branch needs, and the body's large loads, which should not wait behind it.
  std::vector<ScalarId> hold_ahead(ScalarId branch, const std::vector<ScalarId>& cone) {
    Body ahead{.groups = body_.groups,
               .guard = body_.guard,
               .holds = needs_of(kernel_, scope_, branch),
               .slot = slot_,
               .packs_holds = !coordinates_.has_whole_vectors()};
    std::ranges::copy_if(cone, std::back_inserter(ahead.holds), [&](ScalarId id) {
      return body_.has_spare_registers && kernel_[id].op == Op::kLoad && kernel_[id].operands.empty() &&
             kernel_[id].axes == kernel_.all_axes();
    });
    std::erase_if(ahead.holds, [&](ScalarId id) { return scope_.has(id) || kernel_[id].is_immediate(); });
    BodyCode code = lower_body(kernel_, coordinates_, ahead, scope_, names_);
    append(code_.declarations, std::move(code.declarations));
    add(in_each_step(std::move(code.step)));
    return ahead.holds;
  }

  void lower_branch(ScalarId id) {
    const Scalar& value = kernel_[id];
    result_ = {.name = names_.claim(value.name.empty() ? "part" : value.name + "_part"),
               .groups = coordinates_.spanned_by(value.axes, body_.groups),
               .per_lane = lane_ != 0,
               .slot = slot_};
    code_.declarations.push_back({result_.declaration(coordinates_, value.dtype)});
    merges_lanes_ = false;
    Block parts = fill(id, {});
    if (merges_lanes_) {
      Block clear = loops::only({loops::Assign{result_.at(coordinates_), {Op::kLiteral, value.dtype}, false}});
      add(in_each_step(coordinates_.has_whole_vectors() ? clear : coordinates_.for_lanes(body_.groups, clear)));
    }
    add(std::move(parts));
    scope_.registers[id] = result_;
  }

  // Puts the value into those lanes of the result for which the mask holds.
  Block fill(ScalarId id, Mask lanes) {
    if (scope_.has(id) || !is_branch(kernel_, id)) {
      const Body part{.groups = body_.groups,
                      .guard = body_.guard,
                      .has_spare_registers = is_around_steps_ && body_.has_spare_registers,
                      .fills = {{id, result_, std::move(lanes)}}};
      BodyCode code = lower_body(kernel_, coordinates_, part, scope_, names_);
      append(code.declarations, in_each_step(std::move(code.step)));
      return std::move(code.declarations);
    }
    const std::vector<ScalarId>& operands = kernel_[id].operands;
    const Condition test = coordinates_.flattening().apply(kernel_[operands[0]].mask).front();
    if (const std::optional<Mask> common = shared_by_lanes({test}, lane_))
      return loops::only({loops::If{*common, fill(operands[1], lanes), {}, fill(operands[2], lanes)}});
    // A vector may lie across the border. The second part then fills too many lanes, and the first overwrites them.
    merges_lanes_ = true;
    Block block = loops::guarded(in_some_lane({test.index, test.bound, !test.below}, lane_), fill(operands[2], lanes));
    std::erase_if(lanes, [&](const Condition& outer) {
      return outer.index == test.index && outer.below && test.below && at_most(test.bound, outer.bound);
    });
    lanes.push_back(test);
    append(block, loops::guarded(in_some_lane(test, lane_), fill(operands[1], std::move(lanes))));
    return block;
  }

  const Kernel& kernel_;
  const Coordinates& coordinates_;
  const Body& body_;
  Scope& scope_;
  Names& names_;
  const Index lane_;
  const std::optional<Index> slot_;
  bool is_around_steps_ = false;
  BodyCode code_;
  // Of the current branch.
  Registers result_;
  bool merges_lanes_ = false;
};

}  // namespace

std::vector<ScalarId> needs_of(const Kernel& kernel, const Scope& scope, ScalarId id) {
  if (!is_branch(kernel, id)) return kernel[id].operands;
  std::vector<ScalarId> needs;
  for (std::set<ScalarId> pending = {id}; !pending.empty();) {
    const ScalarId next = pending.extract(*pending.rbegin()).value();
    const std::vector<ScalarId>& operands = kernel[next].operands;
    if (next != id && (scope.has(next) || kernel[next].depth <= kernel[id].depth)) {
      needs.push_back(next);
    } else {
      // A branch tests its mask itself.
      pending.insert(operands.begin() + is_branch(kernel, next), operands.end());
    }
  }
  return needs;
}

BodyCode lower_branches(const Kernel& kernel, const Coordinates& coordinates, const Body& body, Scope& scope,
                        Names& names, std::vector<ScalarId>& lent) {
  return BranchLowering(kernel, coordinates, body, scope, names).lower(lent);
}

}  // namespace kerf
