#include "core/kernel/builder.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <set>

#include "core/kernel/axis_order.h"
#include "core/kernel/branches.h"
#include "core/kernel/dots.h"
#include "core/kernel/in_place.h"
#include "core/kernel/parameters.h"
#include "core/kernel/scatter.h"
#include "core/kernel/sorts.h"
#include "core/kernel/space.h"
#include "core/support/hash.h"
#include "core/symbolic/identity.h"

namespace kerf {
namespace {

// A value read at several positions is computed at each, and a chain of such reads doubles with every link.
constexpr size_t kSpareInstances = 512;
constexpr size_t kInstancesPerNode = 4;
// More gain nothing, and their pointers would crowd out the other parameters.
constexpr size_t kMaxBuffers = 256;
// A position with more digits is computed once and named, or a chain of reshapes would double its text.
constexpr int kMaxDigits = 4;

// Coordinates in a tensor, and where they are valid. Elsewhere the value is not used, and nothing may be read.
struct Position {
  std::vector<Index> at;
  Mask mask;

  bool operator==(const Position& other) const { return at == other.at && is_identical(mask, other.mask); }
};

// A node at a position.
using Instance = std::pair<NodeId, int>;

template <class T>
std::vector<T> part_of(const std::vector<T>& all, size_t begin, size_t end) {
  return {all.begin() + begin, all.begin() + end};
}

// Narrows a mask to where `index` is in [begin, end). Of two bounds on one index only the tighter stays, so that a
// chain of pads does not pile them up.
Mask within(const Index& index, const Size& begin, const Size& end, Mask mask = {}) {
  const Index varying = index + index.offset() * -1;
  for (const Condition& added :
       {Condition{varying, begin - index.offset(), false}, {varying, end - index.offset(), true}}) {
    if (added.always_holds()) continue;
    const auto implies = [](const Condition& a, const Condition& b) {
      return a.below == b.below && a.index == b.index &&
             (a.below ? at_most(a.bound, b.bound) : at_most(b.bound, a.bound));
    };
    if (std::ranges::any_of(mask, [&](const Condition& old) { return implies(old, added); })) continue;
    const auto looser = std::ranges::find_if(mask, [&](const Condition& old) { return implies(added, old); });
    if (looser == mask.end()) {
      mask.push_back(added);
    } else {
      *looser = added;
    }
  }
  return mask;
}

bool uses_scalars(const Index& index) {
  bool found = false;
  index.for_each_variable([&](const Variable& variable) { found |= variable.role == Variable::Role::kScalar; });
  return found;
}

// Whether the op gives a narrow integer of such operands without being wrapped.
bool stays_in_range(Op op) {
  using enum Op;
  constexpr std::array kOps = {kAnd, kOr, kXor, kShiftRight, kMod, kFmod, kMaximum, kMinimum, kRelu, kSign, kWhere};
  return std::ranges::count(kOps, op) > 0;
}

class KernelBuilder {
 public:
  KernelBuilder(const Program& program, const Segment& segment, Space space)
      : program_(program), graph_(program.graph), segment_(segment), space_(std::move(space)), writer_(kernel_) {
    kernel_.axes = space_.axes;
    for (const auto& store : segment.stores) {
      if (!is_scatter(graph_[store.first].op)) stored_.insert(store.first);
    }
  }

  // Throws Refusal.
  Kernel build() {
    if (!program_.is_general) find_windows();
    const std::map<NodeId, Position> covers = find_covers();
    for (const auto& [node, buffer] : segment_.stores) {
      if (is_scatter(graph_[node].op)) {
        kernel_.stores.push_back(scatter(node));
        continue;
      }
      const auto& [at, mask] = covers.at(node);
      ScalarId value = pull({node, intern({at, mask})});
      // The store rounds by itself.
      if (const Scalar& cast = kernel_[value];
          cast.op == Op::kCast && cast.stored == buffer.dtype && kernel_[cast.operands[0]].dtype == cast.dtype) {
        value = cast.operands[0];
      }
      const Index offset = dot(at, buffer.strides);
      AxisSet axes = axes_of(offset);
      for (const Condition& condition : mask) axes |= axes_of(condition.index);
      kernel_.stores.push_back({value, buffer_id(buffer), offset, axes, mask});
    }
    return pruned(kernel_);
  }

 private:
  Store scatter(NodeId id) {
    const Node& node = graph_[id];
    if (!space_.coordinates.contains(node.operands[2])) throw misfit(graph_, node.operands[2], space_.lender);
    const std::vector<Index>& at = space_.coordinates.at(node.operands[2]);
    const auto operand = [&](int which) {
      check_fusible(node.operands[which]);
      return pull({node.operands[which], intern({at})});
    };
    const ScalarId index = operand(1);
    Store store = scattered_store(program_, id, at, index, operand(2), kernel_, writer_);
    store.buffer = buffer_id(program_.homes.at(id));
    return store;
  }

  void check_fusible(NodeId id) const {
    if (graph_[id].op == Op::kMaterialize && !is_leaf(id)) throw refuse<"'{}' is materialized">(name_of(graph_, id));
  }

  // What is made of a slice of a sort lies where that does in the sorted row.
  void find_windows() {
    for (const NodeId id : segment_.nodes) {
      const Node& node = graph_[id];
      if (is_sort(node.op) && space_.coordinates.contains(node.operands[0]))
        windows_[id] = {space_.coordinates.at(node.operands[0])};
      for (const NodeId operand : std::span(node.operands).subspan(node.op == Op::kGather ? 1 : 0)) {
        if (!windows_.contains(operand)) continue;
        const auto position = node.op == Op::kGather ? windows_[operand] : result_position(node, windows_[operand]);
        if (position && !position->mask.empty()) windows_.emplace(id, *position);
      }
    }
    std::erase_if(windows_, [](const auto& window) { return window.second.mask.empty(); });
  }

  // Where the operand of a reduction, a scan or a sort lies. Only the first may be over a window, which starts the row.
  Position domain_of(const Node& node) const {
    const NodeId operand = node.operands[0];
    const auto window = windows_.find(operand);
    if (window == windows_.end() && space_.coordinates.contains(operand)) return {space_.coordinates.at(operand)};
    if (window != windows_.end() && is_reduction(node.op) && node.reduced_axes().size() == 1) {
      const auto& [at, mask] = window->second;
      if (mask.size() == 1 && mask[0].below && mask[0].index == at[node.reduced_axes()[0]]) return window->second;
    }
    throw misfit(graph_, operand, space_.lender);
  }

  // For each stored node, a position that meets each of its elements once. One that does not fit the space's axes
  // takes it from those that do, by way of a tensor that both are made of. So they read that at the same place.
  std::map<NodeId, Position> find_covers() {
    std::map<NodeId, Position> covers = windows_;
    for (const auto& [node, at] : space_.coordinates) covers.emplace(node, Position{at});
    const auto is_covered = [&](NodeId id) { return covers.contains(id); };
    const auto cover = [&](NodeId id, const Position& position) {
      const auto& [at, mask] = position;
      if (std::ranges::none_of(at, uses_scalars) && std::ranges::none_of(mask, uses_scalars, &Condition::index))
        covers.emplace(id, position);
    };
    if (program_.fuses_by_cost && !program_.is_general && !std::ranges::all_of(stored_, is_covered)) {
      for (auto id = segment_.nodes.rbegin(); id != segment_.nodes.rend(); ++id) {
        const Node& node = graph_[*id];
        if (!is_covered(*id) || !holds_its_operands(node)) continue;
        for (size_t which = 0; which < node.operands.size(); ++which) {
          if (!graph_[node.operands[which]].is_number)
            cover(node.operands[which], positions_[operand_position({*id, intern(covers[*id])}, which, {})]);
        }
      }
      for (const NodeId id : segment_.nodes) {
        const auto operand = std::ranges::find_if(graph_[id].operands, is_covered);
        if (is_covered(id) || operand == graph_[id].operands.end()) continue;
        if (const std::optional<Position> position = result_position(graph_[id], covers[*operand]))
          cover(id, *position);
      }
    }
    if (const auto left = std::ranges::find_if_not(stored_, is_covered); left != stored_.end())
      throw misfit(graph_, *left, space_.lender);
    return covers;
  }

  // Whether each element of its operands goes to exactly one of its own.
  static bool holds_its_operands(const Node& node) {
    if (node.op == Op::kPad) return at_most(0, node.pad().before) && at_most(0, node.pad().after);
    return is_pointwise(node.op) || node.op == Op::kReshape || node.op == Op::kPermute || node.op == Op::kConcat;
  }

  // The reverse of operand_position, for ops that make no element of their own and keep the order.
  std::optional<Position> result_position(const Node& node, Position position) {
    if (node.op == Op::kReshape) {
      position.at = reshaped(position.at, graph_[node.operands[0]].shape, node.shape);
    } else if (node.op == Op::kSlice && same(node.slice().step, 1)) {
      const attr::Slice& slice = node.slice();
      Index& at = position.at[slice.axis];
      position.mask = within(at, slice.start, slice.start + node.shape[slice.axis], std::move(position.mask));
      at = node.shape[slice.axis] == 1 ? 0 : at + slice.start * -1;
    } else if (!is_pointwise(node.op) && !is_scan(node.op) && !is_sort(node.op)) {
      return std::nullopt;
    }
    return position;
  }

  int intern(Position position) {
    const uint64_t hash = hash_parts(hash_each(position.at, hash_index), hash_mask(position.mask));
    for (auto [known, end] = position_ids_.equal_range(hash); known != end; ++known) {
      if (positions_[known->second] == position) return known->second;
    }
    positions_.push_back(std::move(position));
    return position_ids_.emplace(hash, positions_.size() - 1)->second;
  }

  int buffer_id(const Buffer& buffer) {
    const auto known = std::ranges::find_if(kernel_.buffers, [&](const Buffer& other) { return other.is(buffer); });
    if (known != kernel_.buffers.end()) return static_cast<int>(known - kernel_.buffers.begin());
    kernel_.buffers.push_back(buffer);
    return static_cast<int>(kernel_.buffers.size()) - 1;
  }

  // With a stack of its own, since a chain of ops can be longer than the machine's allows.
  ScalarId pull(Instance root) {
    for (std::vector<Instance> stack = {root}; !stack.empty();) {
      const Instance instance = stack.back();
      if (built_.contains(instance)) {
        stack.pop_back();
        continue;
      }
      const std::vector<Instance> needs = operands_of(instance);
      const size_t depth = stack.size();
      std::copy_if(needs.rbegin(), needs.rend(), std::back_inserter(stack),
                   [&](Instance need) { return !built_.contains(need); });
      if (stack.size() > depth) continue;
      const ScalarId id = built_[instance] = compute(instance, needs);
      if (kernel_[id].name.empty() && !kernel_[id].is_immediate())
        kernel_.scalars[id].name = graph_[instance.first].name;
      if (!graph_[instance.first].is_number &&
          ++instances_ > kSpareInstances + kInstancesPerNode * segment_.nodes.size()) {
        throw refuse<"values such as '{}' would be computed at too many positions">(name_of(graph_, instance.first));
      }
    }
    return built_.at(root);
  }

  bool is_leaf(NodeId id) const { return graph_[id].is_number || segment_.loads.contains(id); }

  // The operand of an add or a sum that is a product with no other use, or -1. Deciding this on the whole program
  // makes every kernel and sweep that computes a value round it alike. Two products are both rounded, so that equal
  // ones cancel.
  int fused_product(const Node& node) const {
    if ((node.op != Op::kAdd && node.op != Op::kSub && node.op != Op::kSum) || !is_float(node.dtype)) return -1;
    if (node.op != Op::kSum && program_.products[node.operands[0]] && program_.products[node.operands[1]]) return -1;
    for (int position = 0; position < std::ssize(node.operands); ++position) {
      const NodeId id = node.operands[position];
      if (graph_[id].op == Op::kMul && program_.uses[id] == 1 &&
          computed_as(graph_[id].dtype) == computed_as(node.dtype) && !is_leaf(id) && !stored_.contains(id)) {
        return position;
      }
    }
    return -1;
  }

  std::vector<Instance> operands_of(Instance instance) {
    if (is_leaf(instance.first)) return {};
    const Node& node = graph_[instance.first];
    if (is_scatter(node.op))
      throw refuse<"'{}' is complete only when all its indices are done">(program_.homes.at(instance.first).name);
    std::vector<NodeId> operands = node.operands;
    if (const int product = fused_product(node); product >= 0) {
      const std::vector<NodeId>& factors = graph_[operands[product]].operands;
      operands.erase(operands.begin() + product);
      operands.insert(operands.begin(), factors.begin(), factors.end());
    }
    std::vector<Instance> needs(operands.size());
    // Backward, because the position in a looked-up tensor depends on the index, which is its second operand.
    for (size_t which = operands.size(); which-- > 0;) {
      const NodeId id = operands[which];
      check_fusible(id);
      needs[which] = {id, graph_[id].is_number ? 0 : operand_position(instance, which, needs.back())};
      if (node.op == Op::kPad && which == 0 && program_.fuses_by_cost) forget_the_way(needs[0]);
      if (is_lookup(node.op) && which == 1 && !built_.contains(needs[1])) return {needs[1]};
    }
    return needs;
  }

  // Leaves in the mask only the tensor's own bounds, so that the steps of a stencil share the points that they meet at.
  void forget_the_way(Instance& instance) {
    Position position{positions_[instance.second].at};
    for (size_t axis = 0; axis < position.at.size(); ++axis) {
      const Index& at = position.at[axis];
      if (at.digit_count() > 0 || uses_scalars(at)) return;
      position.mask = within(at, 0, graph_[instance.first].shape[axis], std::move(position.mask));
    }
    instance.second = intern(std::move(position));
  }

  int operand_position(Instance instance, size_t which, Instance index) {
    const Node& node = graph_[instance.first];
    if (is_pointwise(node.op) || node.op == Op::kMaterialize) return instance.second;
    if (spans_rows(node.op)) return intern(domain_of(node));

    Position position = positions_[instance.second];
    std::vector<Index>& at = position.at;
    const Shape& shape = graph_[node.operands[which]].shape;
    if (node.op == Op::kReshape) {
      at = reshaped(at, node.shape, shape);
    } else if (node.op == Op::kPermute) {
      for (size_t to = 0; to < at.size(); ++to) at[node.permutation()[to]] = positions_[instance.second].at[to];
    } else if (node.op == Op::kExpand) {
      at = part_of(at, at.size() - shape.size(), at.size());
    } else if (node.op == Op::kSlice) {
      const attr::Slice& slice = node.slice();
      at[slice.axis] = at[slice.axis] * slice.step + slice.start;
    } else if (node.op == Op::kFlip) {
      at[node.axis()] = at[node.axis()] * -1 + (shape[node.axis()] - 1);
    } else if (info(node.op).kind == OpKind::kJoin) {
      const int axis = node.axis();
      const Size start = start_of_part(node, which);
      position.mask = within(at[axis], start, start + shape[axis], std::move(position.mask));
      at[axis] = at[axis] + start * -1;
    } else {
      const int axis = node.axis();
      const size_t end = axis + (node.op == Op::kGather ? 1 : graph_[node.operands[1]].shape.size());
      if (which == 0) {
        const Index picked = KernelWriter::as_index(checked_index(instance, built_.at(index)), shape[axis]);
        at.insert(at.erase(at.begin() + axis, at.begin() + end), picked);
      } else if (node.op == Op::kIndexSelect) {
        at = part_of(at, axis, end);
      }
    }
    for (size_t unit = 0; unit < shape.size(); ++unit) at[unit] = shape[unit] == 1 ? 0 : at[unit];
    return intern(std::move(position));
  }

  Size start_of_part(const Node& node, size_t which) const {
    Size start = node.op == Op::kPad ? node.pad().before : 0;
    for (size_t part = 0; part < which; ++part) start = start + graph_[node.operands[part]].shape[node.axis()];
    return start;
  }

  std::vector<Index> reshaped(const std::vector<Index>& at, const Shape& from, const Shape& to) {
    std::vector<Index> result(to.size());
    for (const AxisRuns& runs : match_reshape(from, to)) {
      const Shape extents = part_of(to, runs.second_begin, runs.second_end);
      Index flat =
          flatten(part_of(at, runs.first_begin, runs.first_end), part_of(from, runs.first_begin, runs.first_end));
      if (flat.digit_count() > kMaxDigits) flat = KernelWriter::as_index(index_value(flat), product(extents));
      std::ranges::copy(unflatten(flat, extents), result.begin() + runs.second_begin);
    }
    return result;
  }

  ScalarId checked_index(Instance lookup, ScalarId index) {
    const Node& node = graph_[lookup.first];
    if (program_.trusted.contains(lookup.first))
      return confined(kernel_, writer_, index, graph_[node.operands[0]].shape[node.axis()]);
    return writer_.add({.op = Op::kCheckedIndex,
                        .dtype = kernel_[index].dtype,
                        .operands = {index},
                        .index = graph_[node.operands[0]].shape[node.axis()],
                        .mask = positions_[lookup.second].mask,
                        .source = lookup.first});
  }

  ScalarId index_value(const Index& index) {
    return writer_.add({.op = Op::kIota, .dtype = DType::kI64, .index = index});
  }

  ScalarId cast_to(DType type, ScalarId id) {
    Scalar value = kernel_[id];
    // An e5m2 that was loaded may be infinite, and is yet to saturate.
    if (value.dtype == type || (value.stored == type && (type != DType::kF8E5M2 || value.op == Op::kCast))) return id;
    if (value.op == Op::kLiteral)
      return writer_.add({.dtype = computed_as(type), .constant = convert(value.constant, value.dtype, type)});
    // The host does a number's first conversion.
    if (value.op == Op::kScalar && value.dtype == graph_[value.source].dtype && !is_narrow(type)) {
      value.dtype = type;
      return writer_.add(std::move(value));
    }
    // Two bytes hold whatever one does.
    const DType from = value.storage_type();
    if (is_narrow(from) && size_of(from) < size_of(type) && size_of(type) == 2 && kind_of(from) <= kind_of(type))
      return cast_to(computed_as(type), id);
    if (type == DType::kF8E5M2) id = saturated(type, cast_to(DType::kF32, id));
    return writer_.add({.op = Op::kCast, .dtype = computed_as(type), .stored = type, .operands = {id}});
  }

  // Rounding keeps an infinity, as a store must. A cast does not.
  ScalarId saturated(DType type, ScalarId id) {
    for (const auto& [op, end] : {std::pair(Op::kMaximum, Op::kMax), {Op::kMinimum, Op::kMin}})
      id = writer_.add({.op = op, .operands = {id, writer_.add({.constant = identity_of(end, type)})}});
    return id;
  }

  // An operand of a node, in the type in which the node takes it.
  ScalarId taken_as(DType type, NodeId operand, ScalarId id) {
    return cast_to(graph_[operand].dtype == type ? computed_as(type) : evaluated_as(type), id);
  }

  ScalarId number(NodeId id) {
    const Node& node = graph_[id];
    if (node.op == Op::kLiteral) return writer_.add({.dtype = node.dtype, .constant = node.literal()});
    if (node.op == Op::kSize) return index_value(node.extent());
    return writer_.add(
        {.op = Op::kScalar, .dtype = node.dtype, .source = id, .name = node.name.empty() ? "number" : node.name});
  }

  ScalarId compute(Instance instance, const std::vector<Instance>& needs) {
    const Node& node = graph_[instance.first];
    if (node.is_number) return number(instance.first);
    const Position& position = positions_[instance.second];
    const DType type = computed_as(node.dtype);
    if (const auto load = segment_.loads.find(instance.first); load != segment_.loads.end()) {
      const Buffer& buffer = load->second;
      return writer_.add({.op = Op::kLoad,
                          .dtype = type,
                          .stored = buffer.dtype,
                          .index = dot(position.at, buffer.strides),
                          .mask = position.mask,
                          .source = buffer_id(buffer),
                          .name = buffer.name});
    }
    std::vector<ScalarId> operands(needs.size());
    std::ranges::transform(needs, operands.begin(), [&](Instance need) { return built_.at(need); });
    if (is_reduction(node.op)) return reduction(instance, std::move(operands));
    if (spans_rows(node.op)) return scan_or_sort(instance, std::move(operands));
    switch (node.op) {
      case Op::kIota: return cast_to(evaluated_as(node.dtype), index_value(position.at[0]));
      case Op::kRand:
        return writer_.add({.op = Op::kRand, .operands = operands, .index = flatten(position.at, node.shape)});
      case Op::kFull:
      case Op::kCast: return cast_to(node.dtype, operands[0]);
      case Op::kPad:
      case Op::kConcat: return choice(node, position.at[node.axis()], operands);
      case Op::kGather:
      case Op::kIndexSelect: return looked_up(instance, operands);
      default:
        return is_pointwise(node.op) ? arithmetic(node, std::move(operands))
                                     : taken_as(node.dtype, node.operands[0], operands[0]);
    }
  }

  // A value that does not vary along the axis would drop the index, and with it the check: a choice between the
  // value and itself keeps both.
  ScalarId looked_up(Instance lookup, const std::vector<ScalarId>& operands) {
    const ScalarId value = operands[0];
    const Node& node = graph_[lookup.first];
    const ScalarId checked = checked_index(lookup, operands[1]);
    if (kernel_[value].op == Op::kLoad && std::ranges::count(kernel_[value].operands, checked) > 0) return value;
    const ScalarId picked = cast_to(DType::kBool, checked);
    return writer_.add({.op = Op::kWhere, .dtype = computed_as(node.dtype), .operands = {picked, value, value}});
  }

  ScalarId arithmetic(const Node& node, std::vector<ScalarId> operands) {
    const DType result = computed_as(node.dtype);
    const DType common = info(node.op).typing == Typing::kPredicate ? operand_type(graph_, node) : node.dtype;
    const DType type = computed_as(common);
    const int product = fused_product(node);
    for (size_t at = node.op == Op::kWhere ? 1 : 0; at < operands.size(); ++at)
      operands[at] = product >= 0 ? cast_to(type, operands[at]) : taken_as(common, node.operands[at], operands[at]);
    if (product >= 0 && node.op == Op::kSub) {
      // Of two factors, the one with fewer axes is negated less often.
      const bool first_is_narrower =
          std::popcount(kernel_[operands[0]].axes) < std::popcount(kernel_[operands[1]].axes);
      ScalarId& subtracted = operands[product == 0 ? 2 : first_is_narrower ? 0 : 1];
      subtracted = writer_.add({.op = Op::kNeg, .dtype = type, .operands = {subtracted}});
    }
    const ScalarId id =
        writer_.add({.op = product >= 0 ? Op::kFma : node.op, .dtype = result, .operands = std::move(operands)});
    return is_float(result) || stays_in_range(node.op) ? id : cast_to(node.dtype, id);
  }

  // The part of a pad or concat in which `index` lies.
  ScalarId choice(const Node& node, const Index& index, const std::vector<ScalarId>& parts) {
    const DType type = computed_as(node.dtype);
    ScalarId value = taken_as(node.dtype, node.operands.back(), parts.back());
    for (size_t part = parts.size() - 1; part-- > 0;) {
      const Size start = start_of_part(node, part);
      Mask mask = within(index, start, start + graph_[node.operands[part]].shape[node.axis()]);
      if (node.op == Op::kConcat) std::erase_if(mask, [](const Condition& condition) { return !condition.below; });
      const ScalarId inside = taken_as(node.dtype, node.operands[part], parts[part]);
      const ScalarId test = mask.empty() ? 0 : writer_.add({.op = Op::kTest, .dtype = DType::kBool, .mask = mask});
      value = mask.empty() ? inside : writer_.add({.op = Op::kWhere, .dtype = type, .operands = {test, inside, value}});
    }
    return value;
  }

  ScalarId reduction(Instance instance, std::vector<ScalarId> operands) {
    const Node& node = graph_[instance.first];
    const auto [domain, window] = domain_of(node);
    Scalar scalar{.op = node.op, .dtype = computed_as(node.dtype)};
    std::vector<Index> kept;
    for (int axis = 0; axis < std::ssize(domain); ++axis) {
      const bool is_reduced = std::ranges::binary_search(node.reduced_axes(), axis);
      (is_reduced ? scalar.reduced : scalar.axes) |= axes_of(domain[axis]);
      if (!is_reduced || domain.size() == node.shape.size()) kept.push_back(is_reduced ? 0 : domain[axis]);
    }
    if (kept != positions_[instance.second].at) {
      throw refuse<"'{}' is read elsewhere than where it is reduced">(name_of(graph_, instance.first));
    }
    if (finds_position(node.op)) {
      operands.push_back(index_value(domain[node.reduced_axes()[0]]));
    } else {
      for (ScalarId& operand : operands) operand = cast_to(scalar.dtype, operand);
    }
    for (ScalarId& term : std::span(operands).first(window.empty()            ? 0
                                                    : finds_position(node.op) ? 1
                                                                              : operands.size())) {
      const DType type = kernel_[term].dtype;
      const ScalarId test = writer_.add({.op = Op::kTest, .dtype = DType::kBool, .mask = window});
      const ScalarId neutral = writer_.add({.dtype = type, .constant = neutral_term(node.op, type)});
      term = writer_.add({.op = Op::kWhere, .dtype = type, .operands = {test, term, neutral}});
    }
    scalar.operands = std::move(operands);
    return writer_.add(std::move(scalar));
  }

  ScalarId scan_or_sort(Instance instance, std::vector<ScalarId> operands) {
    const Node& node = graph_[instance.first];
    const std::vector<Index>& domain = space_.coordinates.at(node.operands[0]);
    auto [at, mask] = positions_[instance.second];
    // A window of one element has lost its axis, but its mask says where it is.
    if (Index& along = at[node.axis()]; is_sort(node.op) && along.terms().empty() && !mask.empty() &&
                                        mask == within(domain[node.axis()], along.offset(), along.offset() + 1))
      along = domain[node.axis()];
    if (domain != at) throw refuse<"'{}' is read elsewhere than where it is computed">(name_of(graph_, instance.first));
    Scalar scalar{.op = node.op, .dtype = computed_as(node.dtype), .index = domain[node.axis()]};
    scalar.reduced = axes_of(scalar.index);
    for (const Index& coordinate : domain) scalar.axes |= axes_of(coordinate);
    if (is_sort(node.op)) return sort(instance, std::move(scalar), operands[0]);
    operands[0] = cast_to(scalar.dtype, operands[0]);
    scalar.operands = std::move(operands);
    return writer_.add(std::move(scalar));
  }

  ScalarId sort(Instance instance, Scalar scalar, ScalarId operand) {
    const Node& node = graph_[instance.first];
    scalar.operands = {operand};
    scalar.constant.integer = node.is_descending();
    const Mask& mask = positions_[instance.second].mask;
    if (const auto window = window_of(mask, scalar.index, node.shape[node.axis()].value());
        window && !program_.is_general)
      scalar.mask = {{scalar.index, *window}};
    // Positions are sorted as i32.
    if (node.op == Op::kArgSort) scalar.dtype = DType::kI32;
    return cast_to(computed_as(node.dtype), writer_.add(std::move(scalar)));
  }

  const Program& program_;
  const Graph& graph_;
  const Segment& segment_;
  Space space_;
  std::set<NodeId> stored_;
  std::map<NodeId, Position> windows_;
  Kernel kernel_;
  KernelWriter writer_;
  std::deque<Position> positions_;
  std::unordered_multimap<uint64_t, int> position_ids_;
  std::map<Instance, ScalarId> built_;
  size_t instances_ = 0;
};

}  // namespace

OrRefusal<Kernel> build_kernel(const Program& program, const Segment& segment, bool is_for_cpu) {
  if (const size_t buffers = segment.loads.size() + segment.stores.size(); buffers > kMaxBuffers) {
    return refuse<"the kernel would touch {} tensors, and the limit is {}">(buffers, kMaxBuffers);
  }
  OrRefusal<Space> space = find_space(program, segment);
  if (const auto* refusal = std::get_if<Refusal>(&space)) return *refusal;
  try {
    Kernel kernel = KernelBuilder(program, segment, std::get<Space>(std::move(space))).build();
    settle_dots(kernel, program.is_general, is_for_cpu);
    // Strides that are not known say nothing of the order.
    program.is_general ? merge_axes(kernel) : order_and_merge_axes(kernel);
    if (const int64_t bytes = parameter_bytes_bound(kernel); bytes > kMaxParameterBytes)
      return refuse<"the kernel's parameters may take {} bytes, and the limit is {}">(bytes, kMaxParameterBytes);
    if (std::optional<Refusal> race = find_scatter_race(kernel)) return *race;
    if (std::optional<Refusal> race = find_update_race(kernel)) return *race;
    find_branches(kernel);
    return kernel;
  } catch (const Refusal& refusal) {
    return refusal;
  }
}

}  // namespace kerf
