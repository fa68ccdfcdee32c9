// The builder's ops that make or move elements.
#include <algorithm>

#include "core/graph/builder_checks.h"
#include "core/graph/call.h"

namespace kerf {
namespace {

void check_extents(Graph& graph, const Shape& shape) {
  for (const Size& extent : shape) require_at_most(graph, 0, extent, "an extent is negative");
}

// A node that shows x's elements in another arrangement.
Node view_of(Op op, Value x, Shape shape, Attributes attributes = {}) {
  x = as_tensor(x);
  return {
      .op = op, .dtype = x.dtype(), .shape = std::move(shape), .operands = {x.id}, .attributes = std::move(attributes)};
}

void check_index_type(Value index) {
  if (kind_of(index.dtype()) != Kind::kInteger) fail("an index is an integer, not {}", name_of(index.dtype()));
}

Value lookup(Op op, Value x, int axis, Value index, Shape shape) {
  Node node = view_of(op, x, std::move(shape), attr::Axis{axis});
  node.operands.push_back(as_tensor(Operand(index).in(*x.graph)).id);
  return add_node(*x.graph, std::move(node));
}

// The shape of `a`, whose extents but one must be those of `b`.
Shape matched_but_for(Graph& graph, Shape a, const Shape& b, int axis, std::string_view op) {
  const std::string complaint =
      fmt::format("the shapes {} and {} of '{}' may differ only in axis {}", to_string(a), to_string(b), op, axis);
  if (a.size() != b.size()) throw Error(complaint);
  for (int other = 0; other < std::ssize(a); ++other) {
    if (other != axis) a[other] = common_extent(graph, a[other], b[other], complaint);
  }
  return a;
}

}  // namespace

Value reshape(Value x, Shape shape) {
  check_rank(shape);
  const std::string complaint = fmt::format("cannot reshape {} to {}", to_string(x.shape()), to_string(shape));
  const Size elements = product(x.shape());
  if (std::ranges::count(shape, Size(-1)) > 1) fail("{}: only one extent may be -1", complaint);
  if (const auto open = std::ranges::find(shape, Size(-1)); open != shape.end()) {
    *open = 1;
    *open = elements / product(shape);
  }
  check_extents(*x.graph, shape);
  require_equal(*x.graph, elements, product(shape), complaint);
  return add_node(*x.graph, view_of(Op::kReshape, x, std::move(shape)));
}

Value permute(Value x, const Axes& axes) {
  Axes order;
  Shape shape;
  for (const int axis : axes) {
    order.push_back(checked_axis(axis, x.rank()));
    shape.push_back(x.node().shape[order.back()]);
  }
  if (!std::ranges::is_permutation(order, all_axes(x))) {
    fail("[{}] must name each of the tensor's {} axes once", fmt::join(axes, ", "), x.rank());
  }
  return add_node(*x.graph, view_of(Op::kPermute, x, std::move(shape), attr::Permutation{std::move(order)}));
}

Value expand(Value x, const Shape& shape) {
  check_rank(shape);
  const Shape from = x.shape();
  if (from == shape) return as_tensor(x);
  const std::string complaint = fmt::format("cannot expand {} to {}", to_string(from), to_string(shape));
  if (from.size() > shape.size()) fail("{}: it would lose axes", complaint);
  Shape to = shape;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    Size& extent = to[to.size() - from.size() + axis];
    if (extent == -1) extent = from[axis];
    if (from[axis] != 1) require_equal(*x.graph, from[axis], extent, complaint);
  }
  check_extents(*x.graph, to);
  return add_node(*x.graph, view_of(Op::kExpand, x, std::move(to)));
}

Value unsqueeze(Value x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + checked_axis(axis, x.rank() + 1), 1);
  return add_node(*x.graph, view_of(Op::kReshape, x, std::move(shape)));
}

Value squeeze(Value x, int axis) {
  Shape shape = x.shape();
  const auto squeezed = shape.begin() + checked_axis(axis, x.rank());
  require_equal(*x.graph, *squeezed, 1, fmt::format("cannot squeeze axis {} of {}", axis, to_string(shape)));
  shape.erase(squeezed);
  return add_node(*x.graph, view_of(Op::kReshape, x, std::move(shape)));
}

Value slice(Value x, int axis, Size start, Size stop, const Size& step) {
  Node node = view_of(Op::kSlice, x, x.shape());
  axis = checked_axis(axis, x.rank());
  Size& extent = node.shape[axis];
  for (Size* end : {&start, &stop}) {
    if (end->is_constant() && end->value() < 0) *end = *end + extent;
  }
  require_at_most(*x.graph, 1, step, "a slice's step must be positive");
  require_at_most(*x.graph, 0, start, "the slice starts before the axis does");
  require_at_most(*x.graph, start, stop, "the slice starts after it stops");
  require_at_most(*x.graph, stop, extent, "the slice stops past the end of the axis");
  // Any step that no tensor can reach takes one element.
  const Size stride = step.is_constant() ? std::min(step.value(), kMaxElements) : step;
  extent = ceil_div(stop - start, stride);
  node.attributes = attr::Slice{.axis = axis, .start = start, .step = stride, .stop = stop};
  return add_node(*x.graph, std::move(node));
}

Value flip(Value x, int axis) {
  return add_node(*x.graph, view_of(Op::kFlip, x, x.shape(), attr::Axis{checked_axis(axis, x.rank())}));
}

Value pad(Value x, int axis, const Size& before, const Size& after, const Operand& value) {
  Node node = view_of(Op::kPad, x, x.shape());
  node.operands.push_back(as_number(value.in(*x.graph), "the padding value").id);
  axis = checked_axis(axis, x.rank());
  node.attributes = attr::Pad{axis, before, after};
  Size& extent = node.shape[axis];
  extent = before + extent + after;
  require_at_most(*x.graph, 0, extent, "the padding crops more than there is");
  return add_node(*x.graph, std::move(node));
}

Value concat(const std::vector<Value>& parts, int axis) {
  if (parts.empty()) fail("'concat' needs at least one tensor");
  Graph& graph = *parts[0].graph;
  axis = checked_axis(axis, parts[0].rank());
  Node node{.op = Op::kConcat, .dtype = parts[0].dtype(), .shape = parts[0].shape(), .attributes = attr::Axis{axis}};
  node.shape[axis] = 0;
  for (const Value part : parts) {
    const Size joined = node.shape[axis];
    node.shape[axis] = parts[0].node().shape[axis];
    node.shape = matched_but_for(graph, node.shape, part.shape(), axis, "concat");
    node.shape[axis] = joined + part.node().shape[axis];
    node.dtype = promote(node.dtype, part.dtype());
    node.operands.push_back(Operand(part).in(graph).id);
  }
  return add_node(graph, std::move(node));
}

Value index_select(Value x, int axis, Value index) {
  check_index_type(index);
  axis = checked_axis(axis, x.rank());
  Shape shape = x.shape();
  const Shape picked = index.shape();
  shape.insert(shape.erase(shape.begin() + axis), picked.begin(), picked.end());
  return lookup(Op::kIndexSelect, x, axis, index, std::move(shape));
}

Value gather(Value x, int axis, Value index) {
  check_index_type(index);
  axis = checked_axis(axis, x.rank());
  return lookup(Op::kGather, x, axis, index, matched_but_for(*x.graph, index.shape(), x.shape(), axis, "gather"));
}

Value scatter(Op op, Value x, int axis, Value index, Value source) {
  const std::string_view name = info(op).name;
  if (!is_scatter(op) || has(op, Trait::kInternal)) fail("'{}' is no scatter", name);
  Graph& graph = *x.graph;
  check_index_type(index);
  axis = checked_axis(axis, x.rank());
  const Shape places = matched_but_for(graph, index.shape(), x.shape(), axis, name);
  const std::string complaint = fmt::format("the index {} and the source {} of '{}' must have one shape",
                                            to_string(index.shape()), to_string(source.shape()), name);
  if (source.rank() != index.rank()) throw Error(complaint);
  for (int at = 0; at < index.rank(); ++at) require_equal(graph, source.node().shape[at], places[at], complaint);
  if (op == Op::kScatterAdd && x.dtype() == DType::kBool) fail("'{}' takes no bool; cast it first", name);
  if (kind_of(source.dtype()) > kind_of(x.dtype()))
    fail("'{}' cannot put {} into {}; cast it first", name, name_of(source.dtype()), name_of(x.dtype()));
  Node node = view_of(op, x, x.shape(), attr::Axis{axis});
  node.operands.insert(node.operands.end(), {Operand(index).in(graph).id, Operand(source).in(graph).id});
  return add_node(graph, std::move(node));
}

Value index_add(Value x, int axis, Value index, Value source) {
  check_index_type(index);
  axis = checked_axis(axis, x.rank());
  if (index.rank() != 1) fail("the index of 'index_add' is a vector, not {}", to_string(index.shape()));
  const Shape places = matched_but_for(*x.graph, source.shape(), x.shape(), axis, "index_add");
  require_equal(*x.graph, index.node().shape[0], places[axis],
                "'index_add' needs an index for each slice of its source");
  Shape column(x.rank() - axis, 1);
  column[0] = places[axis];
  return scatter(Op::kScatterAdd, x, axis, expand(reshape(index, column), places), source);
}

Value full(Graph& graph, const Shape& shape, const Operand& value, DType dtype) {
  check_extents(graph, shape);
  const NodeId filling = as_number(value.in(graph), "the value of 'full'").id;
  return add_node(graph, {.op = Op::kFull, .dtype = dtype, .shape = shape, .operands = {filling}});
}

Value iota(Graph& graph, const Size& count, DType dtype) {
  check_extents(graph, {count});
  return add_node(graph, {.op = Op::kIota, .dtype = dtype, .shape = {count}});
}

Value rand(Graph& graph, const Shape& shape, const Operand& seed) {
  check_extents(graph, shape);
  const Value key = as_number(seed.in(graph), "the seed");
  if (key.dtype() != DType::kI64) fail("the seed must be an integer");
  return add_node(graph, {.op = Op::kRand, .dtype = DType::kF32, .shape = shape, .operands = {key.id}});
}

Value materialize(Value x) { return add_node(*x.graph, view_of(Op::kMaterialize, x, x.shape())); }

}  // namespace kerf
