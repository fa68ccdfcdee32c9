#include "schedulers/scatter/rewrite.h"

#include <algorithm>
#include <utility>

#include "core/graph/index_checks.h"
#include "schedulers/scatter/homes.h"

namespace kerf {
namespace {

// No index, so a trusted scatter stores nothing there.
constexpr int kNowhere = -1;

Value converted(Value x, DType type) { return x.dtype() == type ? x : cast(x, type); }
Value differs(Value a, Value b) { return pointwise(Op::kNotEqual, {a, b}); }

Value split(Value x, int axis, const Size& outer, const Size& inner) {
  Shape shape = x.shape();
  shape[axis] = inner;
  shape.insert(shape.begin() + axis, outer);
  return reshape(x, shape);
}

// With the next axis.
Value joined(Value x, int axis) {
  Shape shape = x.shape();
  shape[axis + 1] = shape[axis] * shape[axis + 1];
  shape.erase(shape.begin() + axis);
  return reshape(x, shape);
}

// `places` at the last of each run of equal keys, and elsewhere none.
Value at_ends(Value keys, int axis, Value places) {
  return where(differs(keys, pad(keys, axis, -1, 1, kNowhere)), places, kNowhere);
}

// Within each run of equal keys.
Value running_sums(Value keys, int axis, Value terms) {
  const Value starts = expand(differs(keys, pad(keys, axis, 1, -1, kNowhere)), terms.shape());
  return {terms.graph, terms.graph->append({.op = Op::kSegmentedSum,
                                            .dtype = terms.dtype(),
                                            .shape = terms.shape(),
                                            .operands = {terms.id, starts.id},
                                            .attributes = attr::Axis{axis}})};
}

class Rewriter {
 public:
  Rewriter(const Program& old, const std::map<NodeId, ScatterForm>& forms, Program& program)
      : old_(old),
        forms_(forms),
        program_(program),
        graph_(program.graph),
        broadcasts_(find_broadcasts(old.graph)),
        whole_(computed_whole(old)),
        direct_(find_storable(old)),
        renamed_(old.uses.size()) {
    for (const auto& [id, form] : forms) {
      const Node& node = old.graph[id];
      // Each addition would round.
      const bool needs_room = node.op == Op::kScatterAdd && is_narrow(node.dtype) && count_of(node) != 1;
      direct_[id] =
          direct_[id] && (form.kind == ScatterForm::kSorted || (form.kind == ScatterForm::kInOrder && !needs_room));
    }
    homes_ = find_homes(old, direct_);
  }

  std::vector<NodeId> run() {
    graph_.nodes.clear();
    program_.checks_for.clear();
    const std::vector<NodeId> effects = std::exchange(graph_.effects, {});
    const std::vector<NodeId> late = add_early_nodes();
    std::vector<NodeId> saved(renamed_.size(), -1);
    for (const NodeId id : late) {
      const std::vector<NodeId>& operands = old_.graph[id].operands;
      for (size_t at = is_in_place(id) ? 1 : 0; at < operands.size(); ++at) save(operands[at], saved);
    }
    for (const NodeId id : late) {
      Node node = old_.graph[id];
      for (size_t at = 0; at < node.operands.size(); ++at) {
        NodeId& operand = node.operands[at];
        operand = saved[operand] < 0 || (at == 0 && is_in_place(id)) ? renamed_[operand] : saved[operand];
      }
      add(id, std::move(node));
    }

    for (Output& output : graph_.outputs) output.value = renamed_[output.value];
    for (const NodeId effect : effects) graph_.effects.push_back(renamed_[effect]);
    std::ranges::sort(graph_.effects);
    program_.count_uses();
    return std::move(renamed_);
  }

 private:
  // A scatter over the new graph.
  struct Scatter {
    NodeId old;
    Op op;
    int axis;
    Value x, index, source;
  };

  // Memory to scatter into, and the node that it holds so far.
  struct Destination {
    Value value;
    Buffer home;
  };

  const Size& count_of(const Node& node) const { return old_.graph[node.operands[1]].shape[node.axis()]; }

  bool is_in_place(NodeId id) const { return homes_.contains(id) && homes_.at(id).role == Buffer::Role::kInput; }

  // Returns the others: those that overwrite an input, or follow from that.
  std::vector<NodeId> add_early_nodes() {
    std::vector<NodeId> late;
    std::vector<bool> is_late(renamed_.size());
    std::vector<bool> is_overwritten(old_.inputs.size());
    for (const auto& [id, home] : homes_) {
      if (is_in_place(id)) is_overwritten[home.id] = true;
    }
    is_stale_.resize(renamed_.size());
    for (NodeId id = 0; id < old_.graph.size(); ++id) {
      if (old_.uses[id] == 0) continue;
      Node node = old_.graph[id];
      is_late[id] = is_in_place(id) || std::ranges::any_of(node.operands, [&](NodeId from) { return is_late[from]; });
      if (is_late[id]) {
        late.push_back(id);
        continue;
      }
      is_stale_[id] = node.op == Op::kInput && is_overwritten[node.position()];
      for (NodeId& operand : node.operands) {
        is_stale_[id] = is_stale_[id] || (is_stale_[operand] && node.op != Op::kMaterialize);
        operand = renamed_[operand];
      }
      add(id, std::move(node));
    }
    return late;
  }

  // Puts into memory a value that could not be computed again once its input is overwritten.
  void save(NodeId id, std::vector<NodeId>& saved) {
    if (!is_stale_[id] || saved[id] >= 0) return;
    Node node = old_.graph[id];
    if (node.op == Op::kExpand) {
      save(node.operands[0], saved);
      node.operands = {saved[node.operands[0]]};
      saved[id] = graph_.append(std::move(node));
    } else {
      saved[id] = materialize({&graph_, renamed_[id]}).id;
      graph_.nodes.back().name = "old " + name_of(old_.graph, id);
    }
  }

  void add(NodeId id, Node node) {
    if (!is_scatter(node.op)) {
      renamed_[id] = graph_.append(std::move(node));
      return;
    }
    const NodeId first = graph_.size();
    const auto operand = [&](int at) { return Value{&graph_, node.operands[at]}; };
    Value result = in_its_form({id, node.op, node.axis(), operand(0), operand(1), operand(2)});
    result = converted(result, is_half(node.dtype) && result.dtype() != node.dtype ? DType::kF32 : node.dtype);
    // A view rounds nothing. It also keeps the primitive from being an output, or the operand of one.
    renamed_[id] = graph_.append(
        {.op = Op::kReshape, .dtype = node.dtype, .shape = node.shape, .operands = {result.id}, .name = node.name});
    for (NodeId added = first; added < graph_.size(); ++added) graph_.nodes[added].location = node.location;
  }

  Value in_its_form(Scatter s) {
    const ScatterForm& form = forms_.at(s.old);
    const DType computed = computed_as(s.x.dtype());
    s.source = converted(converted(s.source, evaluated_as(s.x.dtype())), computed);
    if (!direct_[s.old]) s.x = converted(s.x, computed);
    switch (form.kind) {
      case ScatterForm::kSelect: return select(s);
      case ScatterForm::kWidened: return widened(s, form.parts);
      case ScatterForm::kSorted: return sorted(s, form.chunk);
      default: return primitive(s);
    }
  }

  Destination copy_of(Value x, const std::string& name, const std::optional<Buffer>& home = std::nullopt) {
    const Value copy = materialize(x);
    graph_.nodes.back().name = name + " at first";
    const Buffer own{Buffer::Role::kIntermediate, copy.id, name, x.dtype(), x.shape(), dense_strides(x.shape())};
    return {copy, program_.homes[copy.id] = home.value_or(own)};
  }

  Destination destination_of(const Scatter& s) {
    if (is_in_place(s.old)) return {s.x, homes_.at(s.old)};
    const std::string name = name_of(old_.graph, s.old);
    return homes_.contains(s.old) ? copy_of(s.x, name, homes_.at(s.old)) : copy_of(s.x, name);
  }

  Value put(Destination& to, Op op, int axis, Value index, Value source) {
    index = expand(index, source.shape());
    to.value.id = graph_.append({.op = op,
                                 .dtype = to.value.dtype(),
                                 .shape = to.value.shape(),
                                 .operands = {to.value.id, index.id, source.id},
                                 .attributes = attr::Axis{axis}});
    program_.homes[to.value.id] = to.home;
    return to.value;
  }

  Value trusted(Value value) {
    program_.trusted.insert(value.id);
    return value;
  }

  Value primitive(const Scatter& s) {
    Destination to = destination_of(s);
    return put(to, s.op, s.axis, s.index, s.source);
  }

  // The index without its repetitions along the other axes, checked, in the narrowest type that serves.
  Value checked_index(const Scatter& s) {
    const std::bitset<kMaxRank> repeats = broadcasts_[old_.graph[s.old].operands[1]];
    Value index = s.index;
    for (int axis = 0; axis < index.rank(); ++axis) {
      if (axis != s.axis && repeats[axis] && index.shape()[axis] != 1) index = slice(index, axis, 0, 1);
    }
    const Value checked = index_select(positions(s), 0, index);
    program_.checks_for[checked.id] = s.op;
    return checked;
  }

  Value positions(const Scatter& s) {
    const Size extent = s.x.shape()[s.axis];
    return iota(graph_, extent, at_most(extent, INT32_MAX) ? DType::kI32 : DType::kI64);
  }

  Value select(const Scatter& s) {
    const Value index = checked_index(s);
    if (!whole_[s.old]) graph_.effects.push_back(cast(index, DType::kBool).id);
    Shape column(s.x.rank() - s.axis, 1);
    column[0] = s.x.shape()[s.axis];
    const Value here = reshape(positions(s), column);
    Value result = converted(s.x, s.source.dtype());
    for (int64_t step = 0; step < index.shape()[s.axis].value(); ++step) {
      const Value term = slice(s.source, s.axis, step, step + 1);
      const Value is_hit = pointwise(Op::kEqual, {here, slice(index, s.axis, step, step + 1)});
      result = where(is_hit, s.op == Op::kScatterAdd ? result + term : term, result);
    }
    return result;
  }

  Value widened(Scatter s, int parts) {
    if (is_float(s.x.dtype())) s.x = converted(s.x, DType::kF64);
    // Terms that are added one by one stay narrow until then, so that a vector has twice as many.
    const bool are_slices = s.axis + 1 < s.x.rank() && broadcasts_[old_.graph[s.old].operands[1]][s.x.rank() - 1];
    if (are_slices) s.source = converted(s.source, s.x.dtype());
    if (parts == 1) return primitive(s);
    const Size count = s.index.shape()[s.axis];
    const Size covered = count / parts * parts;
    const auto in_parts = [&](Value all) {
      return split(slice(all, s.axis, 0, covered), s.axis, parts, count / parts);
    };
    Shape shape = s.x.shape();
    shape.insert(shape.begin() + s.axis, parts);
    const Value zeros = full(graph_, shape, 0, s.x.dtype());
    const Value sums = primitive({s.old, s.op, s.axis + 1, zeros, in_parts(s.index), in_parts(s.source)});
    s.x = s.x + converted(reduce(Op::kSum, sums, {s.axis}), s.x.dtype());
    if (same(covered, count)) return s.x;
    const auto rest = [&](Value all) { return unit_if_single(slice(all, s.axis, covered, count), s.axis); };
    return primitive({s.old, s.op, s.axis, s.x, rest(s.index), rest(s.source)});
  }

  // In a program, an extent of 1 is the constant 1.
  Value unit_if_single(Value x, int axis) {
    if (Size& extent = graph_.nodes[x.id].shape[axis]; extent.value() == 1) extent = 1;
    return x;
  }

  // The indices in ascending order, and where each came from.
  std::pair<Value, Value> sorted_indices(const Scatter& s) {
    const auto [entry, is_new] = sorted_.try_emplace({s.index.id, s.axis, s.x.shape()[s.axis].text()});
    if (!is_new) return entry->second;
    const Value index = checked_index(s);
    const Value keys = sort(Op::kSort, index, s.axis);
    const Value order = sort(Op::kArgSort, index, s.axis);
    // A sort has fewer than 2^31 elements.
    return entry->second = {keys, materialize(cast(order, DType::kI32))};
  }

  Value sorted(const Scatter& s, int chunk) {
    auto [keys, order] = sorted_indices(s);
    Shape shape = s.source.shape();
    if (!divides(chunk, shape[s.axis])) {
      const Size spare = ceil_div(shape[s.axis], Size(chunk)) * chunk - shape[s.axis];
      keys = pad(keys, s.axis, 0, spare, kNowhere);
      order = pad(order, s.axis, 0, spare);
      shape[s.axis] = keys.shape()[s.axis];
    }
    Value terms = broadcasts_[old_.graph[s.old].operands[2]][s.axis]
                      ? expand(slice(s.source, s.axis, 0, 1), shape)
                      : trusted(gather(s.source, s.axis, expand(order, shape)));
    Destination to = destination_of(s);
    if (s.op == Op::kScatter) return trusted(put(to, s.op, s.axis, at_ends(keys, s.axis, keys), terms));

    // A gradient starts as zeros, which need not be read back.
    const bool is_blank = broadcasts_[old_.graph[s.old].operands[0]][s.axis] && !is_in_place(s.old);
    const auto add = [&](Value places, Value sums) {
      if (is_blank) sums = converted(slice(s.x, s.axis, 0, 1), sums.dtype()) + sums;
      return trusted(put(to, is_blank ? Op::kScatter : s.op, s.axis, places, sums));
    };
    if (chunk > 1) {
      // A run within a chunk is done at once. The first and the last may go on, so they are left for the second round.
      const int inner = s.axis + 1;
      const Value own = split(keys, s.axis, shape[s.axis] / chunk, chunk);
      const Value sums = running_sums(own, inner, split(terms, s.axis, shape[s.axis] / chunk, chunk));
      const Value first = slice(own, inner, 0, 1);
      const Value last = slice(own, inner, chunk - 1, chunk);
      const Value is_inside = pointwise(Op::kAnd, {differs(own, first), differs(own, last)});
      add(joined(at_ends(own, inner, where(is_inside, own, kNowhere)), s.axis), joined(sums, s.axis));

      Shape pairs = sums.shape();
      pairs[inner] = 2;
      Destination edges = copy_of(full(graph_, pairs, 0, sums.dtype()), "edges");
      const Value edge = where(is_inside, kNowhere, cast(pointwise(Op::kEqual, {own, last}), DType::kI32));
      terms = joined(trusted(put(edges, Op::kScatter, inner, at_ends(own, inner, edge), sums)), s.axis);
      keys = joined(concat({first, last}, inner), s.axis);
    }
    return add(at_ends(keys, s.axis, keys), running_sums(keys, s.axis, terms));
  }

  const Program& old_;
  const std::map<NodeId, ScatterForm>& forms_;
  Program& program_;
  Graph& graph_;
  // These are by the old nodes.
  const Broadcasts broadcasts_;
  const std::vector<bool> whole_;
  // Whether a scatter is a primitive of its own type.
  std::vector<bool> direct_;
  std::map<NodeId, Buffer> homes_;
  // Whether an early node is computed from an input that is to be overwritten.
  std::vector<bool> is_stale_;
  std::vector<NodeId> renamed_;
  // The keys and their order, by index, axis and extent.
  std::map<std::tuple<NodeId, int, std::string>, std::pair<Value, Value>> sorted_;
};

}  // namespace

Broadcasts find_broadcasts(const Graph& graph) {
  Broadcasts broadcasts(graph.nodes.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    std::bitset<kMaxRank>& own = broadcasts[id];
    if (node.is_number || node.op == Op::kFull || is_pointwise(node.op)) {
      own.set();
      for (const NodeId operand : node.operands) own &= broadcasts[operand];
    } else if (node.op == Op::kExpand) {
      own = ~(~broadcasts[node.operands[0]] << (node.shape.size() - graph[node.operands[0]].shape.size()));
    } else if (node.op == Op::kPermute) {
      for (size_t to = 0; to < node.shape.size(); ++to) own[to] = broadcasts[node.operands[0]][node.permutation()[to]];
    }
    for (size_t axis = 0; axis < node.shape.size(); ++axis) own[axis] = own[axis] || node.shape[axis] == 1;
  }
  return broadcasts;
}

std::vector<NodeId> rewrite_scatters(Program& program, const std::map<NodeId, ScatterForm>& forms) {
  const Program old = program;
  return Rewriter(old, forms, program).run();
}

}  // namespace kerf
