// The builder's matrix product.
#include "core/graph/builder_checks.h"

namespace kerf {
namespace {

void check_matrix(Value x) {
  if (x.rank() < 2) fail("a matrix has at least 2 axes, not {}; unsqueeze a vector first", x.rank());
}

Shape batch_of(Value x) { return {x.node().shape.begin(), x.node().shape.end() - 2}; }

}  // namespace

Value transposed(Value x) {
  check_matrix(x);
  Axes axes = all_axes(x);
  std::swap(axes.back(), axes.end()[-2]);
  return permute(x, axes);
}

Value matmul(Value a, Value b) {
  check_matrix(a);
  check_matrix(b);
  Graph& graph = *a.graph;
  b = Operand(b).in(graph);
  const DType common = promote(a.dtype(), b.dtype());
  if (common == DType::kBool) fail("'matmul' is not defined on bools; cast one to a number type");
  const Shape batch = broadcast_shape(graph, batch_of(a), batch_of(b));
  // The axis that is summed over comes on top.
  if (batch.size() + 3 > kMaxRank) fail("'matmul' takes at most {} axes, not {}", kMaxRank - 1, batch.size() + 2);
  const Size rows = a.shape().end()[-2];
  const Size columns = b.shape().back();
  require_equal(graph, a.shape().back(), b.shape().end()[-2],
                fmt::format("the shapes {} and {} do not multiply", to_string(a.shape()), to_string(b.shape())));
  const auto in_batches = [&](const Size& height, const Size& width) {
    Shape shape = batch;
    shape.insert(shape.end(), {height, width});
    return shape;
  };
  const NodeId left = expand(a, in_batches(rows, a.shape().back())).id;
  const NodeId right = expand(b, in_batches(b.shape().end()[-2], columns)).id;
  return add_node(graph, {.op = Op::kMatmul,
                          .dtype = is_f8(common) ? DType::kF32 : common,
                          .shape = in_batches(rows, columns),
                          .operands = {left, right}});
}

}  // namespace kerf
