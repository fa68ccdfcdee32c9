// The builder's ops that keep a tensor's shape, and in which an element depends on others of its row.
#include "core/graph/builder_checks.h"

namespace kerf {

Value scan(Op op, Value x, int axis) {
  if (!is_scan(op) || has(op, Trait::kInternal)) fail("'{}' is no scan", info(op).name);
  const attr::Axis along{checked_axis(axis, x.rank())};
  const DType type = has(op, Trait::kWidens) && !is_float(x.dtype()) ? DType::kI64 : x.dtype();
  return add_node(*x.graph, {.op = op, .dtype = type, .shape = x.shape(), .operands = {x.id}, .attributes = along});
}

Value sort(Op op, Value x, int axis, bool descending) {
  if (!is_sort(op)) fail("'{}' is no sort", info(op).name);
  const attr::Order order{checked_axis(axis, x.rank()), descending};
  const DType type = op == Op::kArgSort ? DType::kI64 : x.dtype();
  return add_node(*x.graph, {.op = op, .dtype = type, .shape = x.shape(), .operands = {x.id}, .attributes = order});
}

Value top(Op op, Value x, const Size& k, int axis) {
  require_at_most(*x.graph, 0, k, "k is negative");
  require_at_most(*x.graph, k, x.node().shape[checked_axis(axis, x.rank())], "k is more than the axis has");
  return slice(sort(op, x, axis, /*descending=*/true), axis, 0, k);
}

}  // namespace kerf
