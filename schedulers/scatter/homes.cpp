#include "schedulers/scatter/homes.h"

#include <algorithm>

#include "core/kernel/space.h"

namespace kerf {
namespace {

using Strides = std::vector<Size>;
using Homes = std::map<NodeId, Buffer>;

// Whether each element of the first operand goes to one place of the node, and keeps its type.
bool passes_on(const Graph& graph, const Node& node) {
  return (node.op == Op::kReshape || node.op == Op::kPermute || node.op == Op::kCast || is_scatter(node.op)) &&
         graph[node.operands[0]].dtype == node.dtype;
}

std::optional<Strides> reshaped(const Shape& from, const Strides& strides, const Shape& to) {
  Strides result(to.size());
  for (const AxisRuns& runs : match_reshape(from, to)) {
    std::optional<Size> step, next;
    for (int axis = runs.first_end; axis-- > runs.first_begin;) {
      if (from[axis] == 1) continue;
      if (next && !same(*next, strides[axis])) return std::nullopt;
      step = step.value_or(strides[axis]);
      next = strides[axis] * from[axis];
    }
    Size stride = step.value_or(0);
    for (int axis = runs.second_end; axis-- > runs.second_begin; stride = stride * to[axis]) result[axis] = stride;
  }
  return result;
}

// Where the first operand's elements would have to lie, for the node's to lie at `strides`.
std::optional<Strides> strides_of_operand(const Graph& graph, const Node& node, const Strides& strides) {
  if (!passes_on(graph, node)) return std::nullopt;
  if (node.op == Op::kReshape) return reshaped(node.shape, strides, graph[node.operands[0]].shape);
  Strides result = strides;
  for (size_t to = 0; node.op == Op::kPermute && to < strides.size(); ++to)
    result[node.permutation()[to]] = strides[to];
  return result;
}

bool lie_alike(const Buffer& a, const Buffer& b) {
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] != 1 && !same(a.strides[axis], b.strides[axis])) return false;
  }
  return true;
}

// Follows a result back from its memory `view`.
Homes homes_behind(const Program& program, const std::vector<bool>& eligible, NodeId id, Buffer view) {
  const Graph& graph = program.graph;
  const bool updates = view.role == Buffer::Role::kInput;
  Homes homes;
  // Whether a value that the scatters found so far overwrite has other readers.
  bool is_shared = false;
  for (;; id = graph[id].operands[0]) {
    const Node& node = graph[id];
    view.shape = node.shape;
    is_shared = is_shared || (!homes.empty() && program.uses[id] > 1);
    if (node.op == Op::kInput)
      return updates && node.position() == view.id && lie_alike(view, program.inputs[view.id]) ? homes : Homes();
    if (is_scatter(node.op)) {
      if (!eligible[id] || is_shared) return {};
      homes.emplace(id, view);
      if (!updates) return homes;
    }
    std::optional<Strides> strides = strides_of_operand(graph, node, view.strides);
    if (!strides) return {};
    view.strides = std::move(*strides);
  }
}

}  // namespace

std::vector<bool> find_storable(const Program& program) {
  const Graph& graph = program.graph;
  std::vector<bool> is_seen_unrounded(graph.nodes.size());
  std::vector<bool> storable(graph.nodes.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    if (program.uses[id] == 0) continue;
    const bool hides =
        passes_on(graph, node) && node.op != Op::kScatterAdd && (node.op == Op::kCast || !is_seen_unrounded[id]);
    for (size_t at = hides ? 1 : 0; at < node.operands.size(); ++at) is_seen_unrounded[node.operands[at]] = true;
    if (!is_scatter(node.op)) continue;
    const auto is_exact = [&](int at) { return program.storage_type(node.operands[at]) == node.dtype; };
    storable[id] =
        !is_half(node.dtype) || (node.op == Op::kScatterAdd ? !is_seen_unrounded[id] && is_exact(0)
                                                            : !is_seen_unrounded[id] || (is_exact(0) && is_exact(2)));
  }
  return storable;
}

Homes find_homes(const Program& program, const std::vector<bool>& eligible) {
  const Graph& graph = program.graph;
  Homes homes;
  for (const Output& output : graph.outputs) {
    if (output.updates >= 0) homes.merge(homes_behind(program, eligible, output.value, program.inputs[output.updates]));
  }
  for (int position = 0; position < std::ssize(graph.outputs); ++position) {
    const Output& output = graph.outputs[position];
    const Node& value = graph[output.value];
    if (output.updates >= 0) continue;
    homes.merge(homes_behind(
        program, eligible, output.value,
        {Buffer::Role::kOutput, position, output.name, value.dtype, value.shape, dense_strides(value.shape)}));
  }
  return homes;
}

}  // namespace kerf
