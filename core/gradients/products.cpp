#include "core/gradients/products.h"

#include <algorithm>
#include <ranges>

#include "core/graph/builder_checks.h"

namespace kerf {
namespace {

using enum Op;

Value operand_of(Value y, size_t which) { return {y.graph, y.node().operands[which]}; }

// Beneath the views, so that all of them share one rounded tensor.
Value rounded(Value x, DType type) {
  std::vector<Node> views;
  Value source = x;
  for (; info(source.node().op).kind == OpKind::kView && source.node().op != kMaterialize;
       source = operand_of(source, 0))
    views.push_back(source.node());
  const bool is_exact = !is_half(type) || source.node().op == kInput || source.node().op == kCast;
  if (source.dtype() == type && is_exact) return x;
  source = cast(source, type);
  for (Node& view : std::views::reverse(views)) {
    view.dtype = type;
    view.operands = {source.id};
    view.name.clear();
    source = add_node(*x.graph, std::move(view));
  }
  return source;
}

// That in which the gradients of a product are multiplied. An 8-bit float is too coarse for a gradient.
DType gradient_type(Value product) {
  const DType type = operand_type(*product.graph, product.node());
  return is_f8(type) ? DType::kBF16 : type;
}

// Whether a node only repeats its operand's matrices.
bool repeats_matrices(Value x) {
  if (x.node().op != kExpand) return false;
  const Shape own = operand_of(x, 0).shape();
  return own.size() >= 2 && std::equal(own.end() - 2, own.end(), x.node().shape.end() - 2);
}

// The transpose, without views that undo each other.
Value turned(Value x) {
  if (repeats_matrices(x)) {
    Shape shape = x.shape();
    std::swap(shape.back(), shape.end()[-2]);
    return expand(turned(operand_of(x, 0)), shape);
  }
  Axes swapped = all_axes(x);
  std::swap(swapped.back(), swapped.end()[-2]);
  return x.node().op == kPermute && x.node().permutation() == swapped ? operand_of(x, 0) : transposed(x);
}

// The matrices along some batch axes, one below the other.
Value stacked(Value x, const Axes& batches) {
  Axes order;
  Shape shape;
  Size height = x.shape().end()[-2];
  for (int axis = 0; axis < x.rank() - 2; ++axis) {
    if (std::ranges::count(batches, axis) > 0) {
      height = height * x.node().shape[axis];
      continue;
    }
    order.push_back(axis);
    shape.push_back(x.node().shape[axis]);
  }
  order.insert(order.end(), batches.begin(), batches.end());
  order.insert(order.end(), {x.rank() - 2, x.rank() - 1});
  shape.insert(shape.end(), {height, x.shape().back()});
  return reshape(order == all_axes(x) ? x : permute(x, order), shape);
}

// The share of an operand `x`, which is matmul(left, right). If batches have one `x` in common, their sum is part of
// that product, so no gradient is stored for each.
Share share_of(Value x, Value left, Value right) {
  if (!repeats_matrices(x)) return {x, matmul(left, right)};
  const Value source = operand_of(x, 0);
  const Shape own = source.shape();
  const Shape wide = x.shape();
  Axes batches;
  for (int axis = 0, gained = x.rank() - source.rank(); axis < x.rank() - 2; ++axis) {
    if (axis < gained || own[axis - gained] != wide[axis]) batches.push_back(axis);
  }
  return {source, matmul(turned(stacked(turned(left), batches)), stacked(right, batches))};
}

// What a node divides its operand `which` by, if that is one float for each row.
std::optional<NodeId> total_of(const Graph& graph, const Node& node, size_t which) {
  const Node& factor = graph[node.operands[1 - which]];
  if (factor.op != kExpand || !(node.op == kMul || (node.op == kDiv && which == 0))) return std::nullopt;
  NodeId total = factor.operands[0];
  if (node.op == kMul) {
    if (graph[total].op != kReciprocal) return std::nullopt;
    total = graph[total].operands[0];
  }
  Shape column = node.shape;
  column.back() = 1;
  return graph[total].shape == column && is_float(graph[total].dtype) ? std::optional(total) : std::nullopt;
}

// The first normalisation that a node is proportional to, through casts and whatever dropout does.
std::optional<NodeId> normalisation_of(const Graph& graph, const std::vector<int>& uses, NodeId id, int depth = 0) {
  // Far more than any attention has, and little for the stack.
  constexpr int kMostDepth = 64;
  const Node& node = graph[id];
  if (depth > kMostDepth || uses[id] != 1 || node.is_number || !is_float(node.dtype)) return std::nullopt;
  const auto from = [&](size_t which) { return normalisation_of(graph, uses, node.operands[which], depth + 1); };
  const auto is_zero = [&](size_t which) {
    const Node& other = graph[node.operands[which]];
    return other.op == kLiteral && convert(other.literal(), other.dtype, DType::kF64).real == 0;
  };
  switch (node.op) {
    case kCast: return is_f8(node.dtype) ? std::nullopt : from(0);
    case kWhere: return is_zero(2) ? from(1) : is_zero(1) ? from(2) : std::nullopt;
    case kDiv: return total_of(graph, node, 0) ? id : from(0);
    case kMul: {
      if (total_of(graph, node, 0) || total_of(graph, node, 1)) return id;
      const std::optional<NodeId> first = from(0);
      return first ? first : from(1);
    }
    default: return std::nullopt;
  }
}

}  // namespace

Graph with_operands_rounded(const Graph& source) {
  Graph graph = source;
  graph.nodes.clear();
  std::vector<NodeId> renamed;
  for (Node node : source.nodes) {
    const DType type = node.op == kMatmul ? operand_type(source, node) : DType::kF32;
    const NodeId first_new = graph.size();
    for (NodeId& operand : node.operands) {
      operand = renamed[operand];
      if (is_half(type) || is_f8(type)) operand = rounded({&graph, operand}, type).id;
    }
    for (NodeId added = first_new; added < graph.size(); ++added) graph.nodes[added].location = node.location;
    renamed.push_back(graph.append(std::move(node)));
  }
  for (NodeId& input : graph.inputs) input = renamed[input];
  for (Output& output : graph.outputs) output.value = renamed[output.value];
  return graph;
}

std::vector<Share> matmul_shares(Value y, Value g) {
  const DType type = gradient_type(y);
  const Value a = operand_of(y, 0);
  const Value b = operand_of(y, 1);
  g = rounded(g, type);
  return {share_of(a, g, turned(rounded(b, type))), share_of(b, turned(rounded(a, type)), g)};
}

std::map<NodeId, NodeId> find_normalisations(const Graph& graph) {
  std::vector<int> uses(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    for (const NodeId operand : node.operands) ++uses[operand];
  }
  for (const Output& output : graph.outputs) ++uses[output.value];
  std::map<NodeId, NodeId> found;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op != kMatmul) continue;
    if (const std::optional<NodeId> scaled = normalisation_of(graph, uses, graph[id].operands[0])) found[*scaled] = id;
  }
  return found;
}

std::vector<Share> normalisation_shares(Value y, Value g, Value product, Value product_gradient) {
  const size_t which = total_of(*y.graph, y.node(), 0) ? 0 : 1;
  const Value total{y.graph, total_of(*y.graph, y.node(), which).value()};
  const Value inverse = pointwise(kReciprocal, {total});
  const DType type = gradient_type(product);
  // sum(g * y) is sum(product_gradient * product), since the product is linear in each row of y.
  const Value result = is_half(product.dtype()) ? rounded(product, type) : product;
  const Value weighted = reduce(kSum, rounded(product_gradient, type) * result, {-1}, /*keepdim=*/true);
  return {{operand_of(y, which), g * inverse}, {total, -weighted * inverse}};
}

}  // namespace kerf
