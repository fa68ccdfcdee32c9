#include "core/graph/index_checks.h"

#include <algorithm>

namespace kerf {
namespace {

bool reads_all_of(const Node& node, size_t operand) {
  switch (node.op) {
    case Op::kSlice: return false;
    case Op::kPad: return at_most(0, node.pad().before) && at_most(0, node.pad().after);
    default: return !is_lookup(node.op) || operand == 1;
  }
}

}  // namespace

std::vector<bool> computed_whole(const Program& program) {
  const Graph& graph = program.graph;
  std::vector<bool> whole(graph.nodes.size());
  if (program.is_general) return whole;
  for (const Output& output : graph.outputs) whole[output.value] = true;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    for (size_t at = 0; whole[id] && at < graph[id].operands.size(); ++at) {
      if (reads_all_of(graph[id], at)) whole[graph[id].operands[at]] = true;
    }
  }
  return whole;
}

void add_index_checks(Program& program, std::span<const Lookup> lookups) {
  if (lookups.empty()) return;
  Graph& graph = program.graph;
  const std::vector<bool> whole = computed_whole(program);
  const std::vector<bool> live = live_nodes(graph);
  for (const auto& [lookup, became] : lookups) {
    if (is_scatter(lookup.op)) {
      // Each of its forms checks all indices, but an empty slice may have left it without a reader.
      if (!live[became] && is_scatter(graph[became].op)) graph.effects.push_back(became);
      continue;
    }
    const NodeId index = lookup.operands[1];
    const Size extent = graph[lookup.operands[0]].shape[lookup.axis()];
    if ((whole[became] && graph[became].op == lookup.op) || program.is_empty(index) || same(extent, 0)) continue;
    const Shape shape = graph[index].shape;
    // The same lookup in a table that takes no memory. Its result is a byte for each index.
    const bool gathers = lookup.op == Op::kGather;
    const NodeId zero = graph.append(literal_node(DType::kBool, {}));
    const NodeId table = graph.append({.op = Op::kExpand,
                                       .dtype = DType::kBool,
                                       .shape = gathers ? graph[lookup.operands[0]].shape : Shape{extent},
                                       .operands = {zero}});
    graph.effects.push_back(graph.append({.op = lookup.op,
                                          .dtype = DType::kBool,
                                          .shape = shape,
                                          .operands = {table, index},
                                          .attributes = attr::Axis{gathers ? lookup.axis() : 0},
                                          .name = "checked",
                                          .location = lookup.location}));
  }
}

void refuse_lookups_in_nothing(const Graph& graph, const SymbolValues& symbols) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!is_lookup(node.op) && !is_scatter(node.op)) continue;
    if (graph[node.operands[0]].shape[node.axis()].bind(symbols).value() == 0 &&
        element_count(values_of(bind_all(graph[node.operands[1]].shape, symbols))) > 0 && live_nodes(graph)[id]) {
      throw Error(graph.file, node.location, "every index is out of range, because the axis is empty");
    }
  }
}

}  // namespace kerf
