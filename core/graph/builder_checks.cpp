#include "core/graph/builder_checks.h"

#include "core/support/limits.h"

namespace kerf {
namespace {

void require(Graph& graph, ExtentCheck check) {
  const Size slack = check.right - check.left;
  if (!slack.is_constant()) {
    if (check.equal || !slack.is_symbol()) graph.checks.push_back(std::move(check));
  } else if (check.equal ? slack.value() != 0 : slack.value() < 0) {
    fail("{}: {} is {} {}", check.complaint, check.left.text(), check.equal ? "not" : "above", check.right.text());
  }
}

}  // namespace

Value add_node(Graph& graph, Node node) {
  check_rank(node.shape);
  if (node.op != Op::kCast && node.op != Op::kScatter && node.op != Op::kMatmul && !moves_elements(node.op)) {
    for (const NodeId operand : node.operands) check_computes_with(node.op, graph[operand].dtype);
  }
  if (graph.nodes.size() == kMaxOps) fail("a fusion has at most {} ops, literals and broadcasts", kMaxOps);
  return {&graph, graph.append(std::move(node))};
}

void check_computes_with(Op op, DType type) {
  if (!is_f8(type)) return;
  fail("'{}' takes no {}, which is only for storage; cast it first",
       info(op).symbol.empty() ? info(op).name : info(op).symbol, name_of(type));
}

void check_rank(const Shape& shape) {
  if (shape.size() > kMaxRank) fail("a tensor has at most {} axes, not {}", kMaxRank, shape.size());
}

void require_equal(Graph& graph, const Size& left, const Size& right, const std::string& complaint) {
  if (left != right) require(graph, {left, right, true, complaint});
}

void require_at_most(Graph& graph, const Size& left, const Size& right, const std::string& complaint) {
  require(graph, {left, right, false, complaint});
}

Size common_extent(Graph& graph, const Size& a, const Size& b, const std::string& complaint) {
  require_equal(graph, a, b, complaint);
  return a.is_constant() || a.is_symbol() || !(b.is_constant() || b.is_symbol()) ? a : b;
}

Shape broadcast_shape(Graph& graph, const Shape& a, const Shape& b) {
  if (a == b) return a;
  if (a.size() < b.size()) return broadcast_shape(graph, b, a);
  const std::string complaint = fmt::format("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
  Shape shape = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    Size& extent = shape[a.size() - b.size() + axis];
    if (b[axis] != 1) extent = extent == 1 ? b[axis] : common_extent(graph, extent, b[axis], complaint);
  }
  return shape;
}

int checked_axis(int axis, int rank) {
  if (rank == 0) fail("axis {} is out of range: the tensor has no axes", axis);
  if (axis < -rank || axis >= rank) fail("axis {} is out of range: it must be from {} to {}", axis, -rank, rank - 1);
  return axis < 0 ? axis + rank : axis;
}

Value as_tensor(Value value) {
  if (!value.node().is_number) return value;
  return cast(value, value.dtype() == DType::kF64 ? DType::kF32 : value.dtype());
}

Value as_number(Value value, std::string_view what) {
  if (!value.node().is_number) fail("{} must be a number, not a tensor", what);
  return value;
}

}  // namespace kerf
