#include "schedulers/recompute/scores.h"

#include <algorithm>

#include "core/graph/call.h"
#include "core/kernel/dots.h"

namespace kerf::recompute {
namespace {

// Whether a kernel computes an element of it wherever that is needed.
bool is_elementwise(const Node& node) {
  const OpKind kind = info(node.op).kind;
  return !node.is_number && node.op != Op::kMaterialize &&
         (kind == OpKind::kPointwise || kind == OpKind::kView || kind == OpKind::kSource);
}

// Whether a product fits the sweep of another, or else is larger than each of its operands.
bool is_short_product(const Graph& graph, const Node& node, const SymbolValues& symbols) {
  if (node.op != Op::kMatmul) return false;
  const std::vector<int64_t> shape = values_of(bind_all(node.shape, symbols));
  return graph[node.operands[0]].shape.back().bind(symbols).value() <=
         std::max(kMaxInnerTerms, std::min(shape.back(), shape.end()[-2]));
}

// Marks what is computed from marked nodes, element by element.
void spread(const Graph& graph, std::vector<bool>& marked) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (is_elementwise(graph[id]) && std::ranges::any_of(graph[id].operands, [&](NodeId from) { return marked[from]; }))
      marked[id] = true;
  }
}

}  // namespace

std::vector<bool> find_scores(const Graph& graph, const SymbolValues& symbols) {
  std::vector<bool> follows_product(graph.nodes.size());
  for (NodeId id = 0; id < graph.size(); ++id) follows_product[id] = is_short_product(graph, graph[id], symbols);
  spread(graph, follows_product);

  std::vector<bool> is_weight(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    if (node.op != Op::kSum) continue;
    NodeId term = node.operands[0];
    while (graph[term].op == Op::kCast) term = graph[term].operands[0];
    if ((graph[term].op == Op::kExp || graph[term].op == Op::kExp2) && follows_product[term]) is_weight[term] = true;
  }
  spread(graph, is_weight);

  std::vector<bool> scores(graph.nodes.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    for (const NodeId operand : node.operands) {
      const bool can_be_score = is_elementwise(graph[operand]) || follows_product[operand];
      if (node.op == Op::kMatmul ? is_weight[operand] : scores[id] && can_be_score) scores[operand] = true;
    }
  }
  // What the gradients make of them, such as a transpose, is as large.
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto is_score = [&](NodeId from) { return scores[from] && follows_product[from]; };
    if (is_elementwise(graph[id]) && std::ranges::any_of(graph[id].operands, is_score)) scores[id] = true;
  }
  return scores;
}

}  // namespace kerf::recompute
