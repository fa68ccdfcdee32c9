#include "core/loops/body.h"

#include <algorithm>
#include <utility>

#include "core/loops/branches.h"
#include "core/loops/realign.h"
#include "core/loops/reorder.h"

namespace kerf {
namespace {

using loops::Block;
using loops::Expression;
using Form = VectorAccess::Form;

// Unnamed values with one use are written where they are used, as long as the line stays readable.
constexpr int kMaxInlinedOps = 5;

Expression variable(DType dtype, loops::Variable from) {
  return {.dtype = dtype, .name = std::move(from.name), .at = std::move(from.at)};
}

// Those that a scatter's place is computed from.
std::vector<ScalarId> scalars_of(const Place& place) {
  std::vector<ScalarId> ids;
  const auto note = [&](const Variable& variable) {
    if (variable.role == Variable::Role::kScalar) ids.push_back(variable.id);
  };
  place.offset.for_each_variable(note);
  for (const Condition& condition : place.mask) condition.index.for_each_variable(note);
  return ids;
}

// A step has four parts:
//
//   first      the loads that depend on nothing in it
//   before     what all lanes share
//   per_lane
//   after      vector stores
class BodyLowering {
 public:
  BodyLowering(const Kernel& kernel, const Coordinates& coordinates, const Body& body, Scope& scope, Names& names)
      : kernel_(kernel),
        coordinates_(coordinates),
        body_(body),
        scope_(scope),
        names_(names),
        lane_(coordinates.lane(body.groups)),
        whole_vectors_(coordinates.has_whole_vectors()) {}

  BodyCode lower() {
    const std::vector<ScalarId> cone = cone_of(kernel_, scope_, body_);
    count_uses(cone);
    for (const ScalarId id : cone) evaluate(id);
    for (const ScalarId id : body_.reductions) {
      per_lane_.push_back({loops::Accumulate{scope_.registers.at(id).at(coordinates_),
                                             operands_of(kernel_[id], kernel_[id].operands.size())}});
    }
    for (const auto& [id, place] : body_.writes) write(id, place);
    for (const Fill& into : body_.fills) fill(into);

    append(first_, std::move(before_));
    append(first_,
           whole_vectors_ ? std::move(per_lane_) : coordinates_.for_elements(body_.groups, std::move(per_lane_)));
    append(first_, std::move(after_));
    return {std::move(declarations_), std::move(first_)};
  }

 private:
  struct Local {
    Expression expression;
    int inlined_ops = 0;
    int uses = 0;
    bool held = false;
    bool varies = false;  // from lane to lane
    std::string index_name;
  };

  Block& block_for(const Local& local) { return local.varies ? per_lane_ : before_; }
  int lanes() const { return static_cast<int>(lane_.max()) + 1; }

  void count_uses(const std::vector<ScalarId>& cone) {
    const auto use_operands = [&](ScalarId id) {
      for (const ScalarId operand : kernel_[id].operands) ++locals_[operand].uses;
    };
    for (const ScalarId id : cone) {
      if (!scope_.has(id)) use_operands(id);
    }
    std::ranges::for_each(body_.reductions, use_operands);
    for (const auto& write : body_.writes) ++locals_[write.first].uses;
    for (const Fill& fill : body_.fills) ++locals_[fill.value].uses;
    for (const ScalarId id : body_.holds) locals_[id].held = true;
  }

  std::string name_for(ScalarId id, std::string_view suffix = "") {
    return names_.claim(kernel_[id].name.empty() ? "t" : kernel_[id].name + std::string(suffix));
  }

  // Moves the expression of a value that has no other use.
  Expression take(ScalarId id) {
    Local& local = locals_[id];
    return local.inlined_ops > 0 ? std::move(local.expression) : local.expression;
  }

  std::vector<Expression> operands_of(const Scalar& scalar, size_t count) {
    std::vector<Expression> operands;
    operands.reserve(count);
    for (size_t at = 0; at < count; ++at) operands.push_back(take(scalar.operands[at]));
    return operands;
  }

  Index placed(const Index& index) {
    return coordinates_.flattening().apply(index.substitute([&](const Variable& scalar) -> std::optional<Index> {
      if (scalar.role != Variable::Role::kScalar) return std::nullopt;
      Local& local = locals_[scalar.id];
      const bool is_new = local.index_name.empty();
      if (is_new) local.index_name = names_.claim("at");
      Index name(Variable{.name = local.index_name, .extent = scalar.extent});
      local.expression.per_lane = local.varies;
      if (is_new) block_for(local).push_back({loops::Let{name, local.expression}});
      return name;
    }));
  }

  Mask placed(Mask mask) {
    for (Condition& condition : mask) condition.index = placed(condition.index);
    return mask;
  }

  void evaluate(ScalarId id) {
    const Scalar& scalar = kernel_[id];
    Local& local = locals_[id];
    if (const auto registers = scope_.registers.find(id); registers != scope_.registers.end()) {
      local.expression = variable(scalar.dtype, registers->second.at(coordinates_));
      if (is_reduction(scalar.op)) local.expression.op = scalar.op;
      local.varies = registers->second.per_lane;
      return;
    }
    if (const auto shared = scope_.shared.find(id); shared != scope_.shared.end())
      return read(id, shared->second, false);
    if (scalar.is_immediate()) {
      local.expression = {.op = scalar.op, .dtype = scalar.dtype, .constant = scalar.constant};
      if (scalar.op == Op::kScalar) local.expression.name = scope_.number_names.at(id);
      return;
    }
    if (is_scan(scalar.op)) return scan(id);
    local.varies = std::ranges::any_of(scalar.operands, [&](ScalarId operand) { return locals_[operand].varies; });
    if (scalar.op == Op::kLoad) {
      const Buffer& buffer = kernel_.buffers[scalar.source];
      // What lacks an axis is found in a cache, and fetching it early would only take registers.
      // But a general kernel or a loop's tile guards each step, and would wait for it in each.
      const bool is_guarded = std::ranges::any_of(coordinates_.spanned_by(scalar.axes, body_.groups), [&](int at) {
        const Coordinates::Digits& digits = coordinates_[at];
        return digits.group.unroll() > 1 &&
               (has_any_blocks(coordinates_.tiling()) || (digits.group.loops() && !digits.guard.empty()));
      });
      const bool streams = body_.has_spare_registers && (scalar.axes == kernel_.all_axes() || is_guarded) &&
                           !coordinates_.array_extents(body_.groups).empty();
      const Place place{scope_.buffer_names[scalar.source], buffer.dtype, buffer.alignment, placed(scalar.index),
                        placed(scalar.mask)};
      const bool early = scalar.operands.empty() && (streams || local.held) && !whole_vectors_;
      if (!read_realigned(id, place, early)) read(id, place, early);
      return;
    }
    compute(id);
  }

  void scan(ScalarId id) {
    const Scalar& scalar = kernel_[id];
    Local& local = locals_[id];
    const loops::Variable running = scope_.running.at(id).at(coordinates_);
    local.varies = lane_ != 0;
    block_for(local).push_back({loops::Accumulate{running, operands_of(scalar, scalar.operands.size())}});
    local.expression = variable(scalar.dtype, running);
    local.expression.op = scalar.op;
    local.held ? hold(id) : name(id);
  }

  bool read_realigned(ScalarId id, Place place, bool early) {
    Local& local = locals_[id];
    if (whole_vectors_ || local.varies || !coordinates_.lane_mask(body_.groups).empty()) return false;
    const std::vector<AlignedVector> vectors =
        realign(kernel_.buffers[kernel_[id].source], place.offset, place.mask, lane_);
    if (vectors.empty()) return false;
    const bool held = std::exchange(local.held, false);
    Expression choice{.op = Op::kWhere, .dtype = kernel_[id].dtype};
    choice.operands.push_back({.op = Op::kTest, .dtype = DType::kBool, .mask = {{lane_, lanes() - vectors[0].shift}}});
    for (const AlignedVector& vector : vectors) {
      place.offset = vector.offset;
      place.mask = vector.mask;
      local.varies = false;
      read(id, place, early);
      local.expression.at.back() = (lane_ + Index(vector.shift + lanes())) % lanes();
      name(id);
      choice.operands.push_back(local.expression);
    }
    local.held = held;
    if (vectors.size() > 1) local.expression = std::move(choice);
    if (held) hold(id);
    if (!held && vectors.size() > 1) name(id);
    return true;
  }

  void compute(ScalarId id) {
    const Scalar& scalar = kernel_[id];
    Local& local = locals_[id];
    Expression expression{.op = scalar.op, .dtype = scalar.dtype, .stored = scalar.storage_type()};
    if (!is_pointwise(scalar.op)) {
      expression.index = placed(scalar.index);
      expression.mask = placed(scalar.mask);
      const std::optional<Mask> common = shared_by_lanes(expression.mask, lane_);
      local.varies = local.varies || expression.index.uses(lane_) || !common;
      if (!local.varies) expression.mask = *common;
      expression.per_lane = local.varies;
    }
    if (scalar.op == Op::kCheckedIndex) {
      expression.name = scope_.fault_name;
      expression.constant.integer = scalar.source;
    }
    // A choice between two lanes would become one between their addresses, and put both packs on the stack.
    const auto is_lane = [&](int at) { return !whole_vectors_ && !locals_[scalar.operands[at]].expression.at.empty(); };
    if (scalar.op == Op::kWhere && is_lane(1) && (is_lane(2) || kernel_[scalar.operands[2]].op == Op::kWhere))
      name(scalar.operands[1]);
    int ops = 1;
    for (int at = 0; at < info(scalar.op).arity; ++at) {
      // Inlined into the lanes' loop, a shared value would be computed for each.
      Local& operand = locals_[scalar.operands[at]];
      if (operand.inlined_ops > 0 && (operand.varies != local.varies || ops + operand.inlined_ops > kMaxInlinedOps))
        name(scalar.operands[at]);
      ops += operand.inlined_ops;
    }
    expression.operands = operands_of(scalar, info(scalar.op).arity);
    define(id, std::move(expression), ops);
  }

  void name(ScalarId id) {
    Local& local = locals_[id];
    const loops::Variable to{name_for(id, kernel_[id].op == Op::kLoad ? "_in" : "")};
    block_for(local).push_back(
        {loops::Assign{to, std::exchange(local.expression, variable(kernel_[id].dtype, to)), true}});
    local.inlined_ops = 0;
  }

  void define(ScalarId id, Expression expression, int ops) {
    const Scalar& scalar = kernel_[id];
    Local& local = locals_[id];
    local.expression = std::move(expression);
    local.inlined_ops = ops;
    const bool exactly_typed = is_float(scalar.dtype) || scalar.op == Op::kIota || scalar.op == Op::kTest;
    if (local.held) {
      hold(id);
    } else if (local.uses != 1 || !scalar.name.empty() || !exactly_typed) {
      name(id);
    }
  }

  // Halves and loaded vectors stay as they lie in memory, until they are used.
  Registers declare(ScalarId id, DType stored, bool packed) {
    const bool per_lane = locals_[id].varies;
    Registers registers{name_for(id, kernel_[id].op == Op::kLoad ? "_in" : ""),
                        coordinates_.spanned_by(kernel_[id].axes, body_.groups), per_lane, packed, body_.slot};
    declarations_.push_back({registers.declaration(coordinates_, packed ? stored : kernel_[id].dtype)});
    return registers;
  }

  void hold(ScalarId id) {
    const Scalar& scalar = kernel_[id];
    Local& local = locals_[id];
    const bool unscoped =
        body_.guard.empty() && std::ranges::all_of(body_.groups, [&](int group) {
          return !whole_vectors_ && coordinates_[group].guard.empty() && coordinates_[group].group.unroll() == 1;
        });
    if (unscoped && !local.varies) {
      name(id);
      scope_.registers[id] = {local.expression.name};
    } else if (local.varies && is_narrow(scalar.storage_type()) && body_.packs_holds) {
      name(id);
      const Registers& registers = scope_.registers[id] = declare(id, scalar.storage_type(), true);
      after_.push_back({loops::Call{.helper = "pack",
                                    .template_arguments = {std::string(name_of(scalar.storage_type()))},
                                    .arguments = {loops::Variable{gather_lanes(id)}},
                                    .result = registers.entry(coordinates_)}});
    } else {
      const loops::Variable to = (scope_.registers[id] = declare(id, scalar.dtype, false)).at(coordinates_);
      block_for(local).push_back(
          {loops::Assign{to, std::exchange(local.expression, variable(scalar.dtype, to)), false}});
      local.inlined_ops = 0;
    }
  }

  // An array with the value of each lane.
  std::string gather_lanes(ScalarId id) {
    std::string array = name_for(id, "_out");
    before_.push_back({loops::Declare{array, {kernel_[id].dtype}, {lanes()}}});
    per_lane_.push_back({loops::Assign{{array, {lane_}}, take(id), false}});
    return array;
  }

  VectorAccess access_to(const Place& place) const {
    return vectorize(place.offset, place.mask, lane_, place.dtype, place.alignment,
                     coordinates_.aligned_offset(place.memory));
  }

  loops::Address address_of(const Place& place, const VectorAccess& access) const {
    if (access.form != Form::kContiguous) return {place.memory, place.dtype, access.offset, access.mask};
    return {place.memory, place.dtype,  access.offset, access.mask,
            lanes(),      access.width, place.streams, coordinates_.lane_mask(body_.groups),
            lane_};
  }

  void read(ScalarId id, const Place& place, bool early) {
    const DType dtype = kernel_[id].dtype;
    Local& local = locals_[id];
    const std::optional<Reordering> order = local.varies ? std::nullopt : reorder(coordinates_, body_.groups, place);
    const VectorAccess access = local.varies ? VectorAccess{Form::kScattered, 1, place.offset, place.mask}
                                : order      ? order->access
                                             : access_to(place);
    local.varies = access.form != Form::kSame;
    loops::Address address = address_of(place, access);
    if (order) address.lanes = order->length();
    Expression element{.op = Op::kLoad,
                       .dtype = dtype,
                       .stored = place.dtype,
                       .name = place.memory,
                       .index = access.offset,
                       .mask = access.mask,
                       .per_lane = local.varies};

    // Steps that share a run all load it, and the compiler keeps the first load.
    if (early && access.form != Form::kScattered && address.lanes <= lanes()) {
      // Converting a half here would wait for it.
      Registers registers = declare(id, place.dtype, local.varies || place.dtype != dtype || dtype == DType::kBool);
      const loops::Variable to = registers.entry(coordinates_);
      first_.push_back(registers.packed ? loops::Statement{loops::Load{to, address, false, true}}
                                        : loops::Statement{loops::Assign{to, std::move(element), false, true}});
      if (order) before_.push_back({loops::Call{.helper = "reversed", .arguments = {to}, .result = to}});
      local.expression = variable(dtype, registers.at(coordinates_));
      if (local.held && is_narrow(place.dtype) && !body_.packs_holds) {
        hold(id);
      } else if (local.held) {
        scope_.registers[id] = std::move(registers);
      }
    } else if (access.form == Form::kContiguous) {
      const std::string pack = name_for(id, "_in");
      before_.push_back({loops::Load{{pack}, address, true}});
      local.expression = variable(dtype, {pack});
      if (!whole_vectors_) local.expression.at = {order ? order->slot : lane_};
      if (local.held) hold(id);
    } else {
      // Always named: a store in between must not overtake it.
      local.expression = std::move(element);
      local.held ? hold(id) : name(id);
    }
  }

  void write_reordered(ScalarId id, const Place& place, const Reordering& order) {
    const std::string array = name_for(id, "_out");
    (order.last_step.empty() ? before_ : declarations_)
        .push_back({loops::Declare{array, {kernel_[id].dtype}, {order.length()}}});
    per_lane_.push_back({loops::Assign{{array, {order.slot}}, take(id), false}});
    loops::Address address = address_of(place, order.access);
    address.lanes = order.length();
    address.mask.insert(address.mask.end(), order.last_step.begin(), order.last_step.end());
    after_.push_back({loops::Store{std::move(address), variable(kernel_[id].dtype, {array})}});
  }

  void scatter(ScalarId id, Place place) {
    const bool varies = std::ranges::any_of(scalars_of(place), [&](ScalarId used) { return locals_[used].varies; });
    place.offset = placed(place.offset);
    place.mask = placed(place.mask);
    place.streams = false;
    VectorAccess access = access_to(place);
    const DType dtype = computed_as(place.dtype);
    // Also lanes that all go to one place take their turns, and so do those that are added to a wider type.
    if (varies || dtype != kernel_[id].dtype || (access.form == Form::kSame && lane_ != 0)) {
      if (whole_vectors_ && !place.offset.uses(lane_)) place.mask.push_back({lane_, lanes()});
      access = {Form::kScattered, 1, place.offset, place.mask};
    }
    if (!place.adds) return write(id, place, access);

    Expression old{
        .op = Op::kLoad, .dtype = dtype, .stored = place.dtype, .name = place.memory, .index = access.offset};
    if (access.form == Form::kContiguous) {
      const std::string pack = names_.claim(place.memory + "_in");
      before_.push_back({loops::Load{{pack}, address_of(place, access), true}});
      old = variable(dtype, whole_vectors_ ? loops::Variable{pack} : loops::Variable{pack, {lane_}});
    } else if (whole_vectors_ && access.form == Form::kScattered) {
      old.mask = access.mask;
      old.per_lane = true;
    }
    Expression sum{.op = Op::kAdd, .dtype = dtype, .stored = dtype, .operands = {std::move(old), take(id)}};
    std::swap(locals_[id].expression, sum);
    write(id, place, access);
    std::swap(locals_[id].expression, sum);
  }

  void write(ScalarId id, const Place& place) {
    if (place.adds || !scalars_of(place).empty()) return scatter(id, place);
    if (const std::optional<Reordering> order = reorder(coordinates_, body_.groups, place))
      return write_reordered(id, place, *order);
    write(id, place, access_to(place));
  }

  void write(ScalarId id, const Place& place, const VectorAccess& access) {
    loops::Address address = address_of(place, access);
    if (access.form != Form::kContiguous) {
      const bool per_lane = access.form == Form::kScattered || locals_[id].varies;
      (per_lane ? per_lane_ : after_).push_back({loops::Store{std::move(address), take(id)}});
      return;
    }
    after_.push_back({loops::Store{std::move(address),
                                   whole_vectors_ ? take(id) : variable(kernel_[id].dtype, {gather_lanes(id)})}});
  }

  void fill(const Fill& fill) {
    const loops::Variable to = fill.into.at(coordinates_);
    const DType dtype = kernel_[fill.value].dtype;
    Expression value = take(fill.value);
    if (!fill.lanes.empty()) {
      const Expression test{.op = Op::kTest, .dtype = DType::kBool, .mask = fill.lanes, .per_lane = true};
      value = {.op = Op::kWhere, .dtype = dtype, .operands = {test, value, variable(dtype, to)}};
    }
    per_lane_.push_back({loops::Assign{to, std::move(value), false}});
  }

  const Kernel& kernel_;
  const Coordinates& coordinates_;
  const Body& body_;
  Scope& scope_;
  Names& names_;
  const Index lane_;
  const bool whole_vectors_;
  std::unordered_map<ScalarId, Local> locals_;
  Block declarations_, first_, before_, per_lane_, after_;
};

}  // namespace

loops::Declare Registers::declaration(const Coordinates& coordinates, DType stored) const {
  const int lanes = per_lane ? static_cast<int>(coordinates.lane(coordinates.all_groups()).max()) + 1 : 1;
  std::vector<int> extents = slot ? std::vector{static_cast<int>(slot->max()) + 1} : coordinates.array_extents(groups);
  if (per_lane && !packed && !coordinates.has_whole_vectors()) extents.push_back(lanes);
  return {name, {stored, packed ? lanes : 0}, std::move(extents)};
}

loops::Variable Registers::entry(const Coordinates& coordinates) const {
  return {name, slot ? std::vector{*slot} : coordinates.array_subscripts(groups)};
}

loops::Variable Registers::at(const Coordinates& coordinates) const {
  loops::Variable element = entry(coordinates);
  if ((per_lane || packed) && !coordinates.has_whole_vectors())
    element.at.push_back(per_lane ? coordinates.lane(coordinates.all_groups()) : 0);
  return element;
}

std::vector<ScalarId> cone_of(const Kernel& kernel, const Scope& scope, const Body& body) {
  std::vector<bool> needed(kernel.scalars.size());
  const auto need_operands = [&](ScalarId id) {
    for (const ScalarId operand : needs_of(kernel, scope, id)) needed[operand] = true;
  };
  std::ranges::for_each(body.reductions, need_operands);
  for (const auto& [value, place] : body.writes) {
    needed[value] = true;
    for (const ScalarId id : scalars_of(place)) needed[id] = true;
  }
  for (const ScalarId id : body.holds) needed[id] = true;
  for (const Fill& fill : body.fills) needed[fill.value] = true;
  std::vector<ScalarId> cone;
  for (ScalarId id = kernel.size() - 1; id >= 0; --id) {
    if (!needed[id]) continue;
    cone.push_back(id);
    if (!scope.has(id)) need_operands(id);
  }
  std::ranges::reverse(cone);
  return cone;
}

std::vector<ScalarId> invariants_of(const Kernel& kernel, const Scope& scope, const Body& body, AxisSet axes) {
  const auto varies = [&](ScalarId id) { return (kernel[id].axes & axes) != 0; };
  std::vector<ScalarId> users = cone_of(kernel, scope, body);
  std::erase_if(users, [&](ScalarId id) { return !varies(id) || scope.has(id); });
  users.insert(users.end(), body.reductions.begin(), body.reductions.end());

  std::vector<ScalarId> used;
  used.reserve(body.writes.size());
  for (const auto& [value, place] : body.writes) {
    used.push_back(value);
    std::ranges::copy(scalars_of(place), std::back_inserter(used));
  }
  for (const ScalarId id : users) std::ranges::copy(needs_of(kernel, scope, id), std::back_inserter(used));
  std::erase_if(used, [&](ScalarId id) { return varies(id) || scope.has(id) || kernel[id].is_immediate(); });
  return used;
}

Mask first_position(const Kernel& kernel, const Coordinates& coordinates, AxisSet lacking) {
  Mask mask;
  for (const int axis : axes_in(lacking)) mask.push_back({kernel.axis(axis), 1});
  return coordinates.flattening().apply(std::move(mask));
}

void add_stores(const Kernel& kernel, const Coordinates& coordinates, const Scope& scope,
                const std::vector<int>& stores, Body& body) {
  for (const int id : stores) {
    const Store& store = kernel.stores[id];
    const Buffer& buffer = kernel.buffers[store.buffer];
    Mask mask = first_position(kernel, coordinates, coordinates.axes_of(body.groups) & ~store.axes);
    std::ranges::copy(coordinates.flattening().apply(store.mask), std::back_inserter(mask));
    body.writes.emplace_back(store.value,
                             Place{scope.buffer_names[store.buffer], buffer.dtype, buffer.alignment,
                                   coordinates.flattening().apply(store.offset), std::move(mask), false, store.adds});
  }
}

BodyCode lower_body(const Kernel& kernel, const Coordinates& coordinates, const Body& body, Scope& scope,
                    Names& names) {
  std::vector<ScalarId> lent;
  BodyCode code = lower_branches(kernel, coordinates, body, scope, names, lent);
  BodyCode rest = BodyLowering(kernel, coordinates, body, scope, names).lower();
  append(code.declarations, std::move(rest.declarations));
  append(code.step, std::move(rest.step));
  for (const ScalarId id : lent) {
    if (std::ranges::count(body.holds, id) == 0) scope.registers.erase(id);
  }
  return code;
}

}  // namespace kerf
