// Inputs, outputs, pointwise ops and reductions. builder_layout.cpp has the ops that move elements.
#include "core/graph/builder.h"

#include <algorithm>
#include <cmath>

#include "core/graph/builder_checks.h"
#include "core/graph/call.h"
#include "core/support/limits.h"

namespace kerf {
namespace {

// An extent is spelt out anew for each use, so a tower of shared subexpressions has to end somewhere.
constexpr int kMaxExtentOps = 4096;

Size extent_from(const Graph& graph, NodeId id, int& budget) {
  const Node& node = graph[id];
  if (!node.is_number) fail("expected an integer or an expression of symbols, not a tensor");
  if (node.dtype != DType::kI64)
    fail("expected an integer, not a {}", is_float(node.dtype) ? "float; // divides integers" : "bool");
  if (--budget < 0) fail("an extent is made of at most {} operators", kMaxExtentOps);
  if (node.op == Op::kLiteral) return node.literal().integer;
  if (node.op == Op::kSize) return node.extent();
  if (node.op == Op::kScalar)
    fail("the scalar '{}' cannot be an extent; only the symbols of the inputs' shapes can", node.name);
  const Size a = extent_from(graph, node.operands[0], budget);
  if (node.op == Op::kNeg) return 0 - a;
  const Size b = extent_from(graph, node.operands.back(), budget);
  if (b.is_constant() && b.value() >= 0 && b.value() < 63) {
    if (node.op == Op::kPow) return product(Shape(b.value(), a));
    if (node.op == Op::kShiftLeft) return a * (int64_t{1} << b.value());
    if (node.op == Op::kShiftRight) return a / (int64_t{1} << b.value());
  }
  switch (node.op) {
    case Op::kAdd: return a + b;
    case Op::kSub: return a - b;
    case Op::kMul: return a * b;
    case Op::kFloorDiv: return a / b;
    case Op::kMod: return b == 0 ? 0 : a - a / b * b;

    default: fail("'{}' cannot make an extent; + - * // % can, and ** << >> by a small constant", info(node.op).symbol);
  }
}

void check_new_input(const Graph& graph, const std::string& name) {
  if (graph.inputs.size() + graph.scalars.size() == kMaxArguments)
    fail("a fusion has at most {} inputs and scalars", kMaxArguments);
  const bool taken = std::ranges::any_of(graph.inputs, [&](NodeId id) { return graph[id].name == name; }) ||
                     std::ranges::count(graph.scalars, name, &ScalarInput::name) > 0;
  if (taken) fail("there is already an input named '{}'", name);
}

void add_output(Graph& graph, Output output) {
  if (graph.outputs.size() == kMaxArguments) fail("a fusion has at most {} outputs and updates", kMaxArguments);
  graph.outputs.push_back(std::move(output));
}

// A node over the operands, broadcast to their common shape. Its type is still to be set.
Node elementwise(Op op, const std::vector<Operand>& operands, Graph& graph) {
  Node node{.op = op, .is_number = !info(op).symbol.empty()};
  std::vector<Value> values;
  for (const Operand& operand : operands) {
    values.push_back(operand.in(graph));
    node.shape = broadcast_shape(graph, node.shape, values.back().shape());
    node.is_number = node.is_number && values.back().node().is_number;
  }
  for (const Value value : values)
    node.operands.push_back(value.node().is_number ? value.id : expand(value, node.shape).id);
  return node;
}

void check_operand_types(const Graph& graph, const Node& node, DType common) {
  const OpInfo& op = info(node.op);
  const std::string_view spelling = op.symbol.empty() ? op.name : op.symbol;
  const bool bools = std::ranges::all_of(node.operands, [&](NodeId id) { return graph[id].dtype == DType::kBool; });
  if (bools && (op.typing == Typing::kArithmetic || op.typing == Typing::kShift || node.op == Op::kDiv)) {
    fail("'{}' is not defined on bools; use & | ^ ~, or cast one to a number type", spelling);
  }
  if (is_float(common) && (op.typing == Typing::kBitwise || op.typing == Typing::kShift)) {
    fail("'{}' takes integers, not {}", spelling, name_of(common));
  }
}

// Whether a power of integers is known to be no i64, as 10 ** -3 and 10 ** 20 are.
bool is_fraction_or_huge(const Graph& graph, const Node& power) {
  const Node& base = graph[power.operands[0]];
  const Node& exponent = graph[power.operands[1]];
  if (exponent.op != Op::kLiteral) return false;
  return exponent.literal().integer < 0 ||
         (base.op == Op::kLiteral && std::abs(std::pow(base.literal().integer, exponent.literal().integer)) >= 0x1p63);
}

Size reduced_count(Value x, const Axes& axes) {
  Size count = 1;
  for (const int axis : axes) count = count * x.node().shape[checked_axis(axis, x.rank())];
  return count;
}

Value as_float(Value x) { return is_float(x.dtype()) ? x : cast(x, DType::kF32); }

}  // namespace

Value Operand::in(Graph& graph) const {
  if (value_.graph == nullptr) return add_node(graph, literal_node(dtype_, literal_));
  if (value_.graph != &graph) fail("the operands belong to different graphs");
  return value_;
}

Value input(Graph& graph, const std::string& name, DType dtype, const Shape& shape) {
  check_new_input(graph, name);
  check_rank(shape);
  for (const Size& extent : shape) {
    if (extent.is_constant() ? extent.value() < 0 : !extent.is_symbol()) {
      fail("an input's extent is a symbol or a number from 0 up, not {}", extent.text());
    }
    if (extent.is_symbol() && std::ranges::count(graph.symbols, extent.text()) == 0)
      graph.symbols.push_back(extent.text());
  }
  const attr::Position position{static_cast<int>(graph.inputs.size())};
  const Value value =
      add_node(graph, {.op = Op::kInput, .dtype = dtype, .shape = shape, .attributes = position, .name = name});
  graph.inputs.push_back(value.id);
  return value;
}

Value scalar(Graph& graph, const std::string& name, DType dtype) {
  check_new_input(graph, name);
  const attr::Position position{static_cast<int>(graph.scalars.size())};
  graph.scalars.push_back({name, dtype});
  const DType held = is_float(dtype) ? DType::kF64 : dtype == DType::kBool ? dtype : DType::kI64;
  return add_node(graph, {.op = Op::kScalar, .dtype = held, .attributes = position, .is_number = true, .name = name});
}

Value number(Graph& graph, const Size& size) {
  if (size.is_constant()) return Operand(size.value()).in(graph);
  return add_node(graph, {.op = Op::kSize, .dtype = DType::kI64, .attributes = attr::Extent{size}, .is_number = true});
}

Size as_size(Value number) {
  int budget = kMaxExtentOps;
  return extent_from(*number.graph, number.id, budget);
}

void output(const std::string& name, Value value) {
  const std::vector<Output>& outputs = value.graph->outputs;
  const auto earlier = std::ranges::find(outputs, name, &Output::name);
  if (earlier == outputs.end()) {
    add_output(*value.graph, {name, as_tensor(value).id});
  } else if (earlier->updates >= 0) {
    fail("'{}' is updated, so it is already a result; give its old value another name to output that", name);
  } else if (earlier->value != value.id && !value.node().is_number) {
    fail("there is already an output named '{}'", name);
  }
}

void update(Value input, const Operand& value) {
  if (input.node().op != Op::kInput) fail("only an input tensor can be updated");
  Graph& graph = *input.graph;
  const std::string name = input.node().name;
  if (const auto earlier = std::ranges::find(graph.outputs, name, &Output::name); earlier != graph.outputs.end()) {
    if (earlier->updates >= 0) fail("'{}' is already updated", name);
    fail("'{}' is an output, so it cannot be updated; output its old value under another name", name);
  }
  const Value rounded = expand(cast(value.in(graph), input.dtype()), input.shape());
  add_output(graph, {name, rounded.id, input.node().position()});
}

Value pointwise(Op op, const std::vector<Operand>& operands, Attributes attributes) {
  if (!is_pointwise(op) || info(op).typing == Typing::kOwn || std::ssize(operands) != info(op).arity) {
    fail("'{}' is no pointwise op of {} operands", info(op).name, operands.size());
  }
  const auto anchored = std::ranges::find_if(operands, &Operand::graph);
  if (anchored == operands.end()) fail("'{}' needs a Value among its operands", info(op).name);
  Graph& graph = *anchored->graph();

  Node node = elementwise(op, operands, graph);
  node.attributes = std::move(attributes);
  const DType common = operand_type(graph, node);
  check_operand_types(graph, node, common);
  const Value first{&graph, node.operands[0]};
  if (op == Op::kInvert && common == DType::kBool) return pointwise(Op::kXor, {first, true});
  // Arithmetic on sizes stays a size, in normal form.
  const auto is_size = [&](NodeId id) { return graph[id].op == Op::kSize || graph[id].op == Op::kLiteral; };
  const bool polynomial = op == Op::kAdd || op == Op::kSub || op == Op::kMul || op == Op::kNeg;
  if (node.is_number && (polynomial || (op == Op::kFloorDiv && graph[node.operands[1]].op == Op::kLiteral)) &&
      std::ranges::all_of(node.operands, [&](NodeId id) { return is_size(id) && graph[id].dtype == DType::kI64; }) &&
      std::ranges::any_of(node.operands, [&](NodeId id) { return graph[id].op == Op::kSize; })) {
    node.dtype = common;
    return number(graph, as_size(add_node(graph, std::move(node))));
  }
  if (op == Op::kPow && node.is_number && !is_float(common) && is_fraction_or_huge(graph, node)) {
    return pointwise(op, {first, static_cast<double>(graph[node.operands[1]].literal().integer)});
  }
  node.dtype = info(op).typing == Typing::kPredicate ? DType::kBool : common;
  if (node.is_number && std::ranges::all_of(node.operands, [&](NodeId id) { return graph[id].op == Op::kLiteral; })) {
    const Element value =
        fold(graph, node, graph[node.operands.front()].literal(), graph[node.operands.back()].literal());
    return add_node(graph, literal_node(node.dtype, value));
  }
  return add_node(graph, std::move(node));
}

Value where(Value condition, const Operand& a, const Operand& b) {
  if (condition.dtype() != DType::kBool) {
    fail("the condition of 'where' must be bool, not {}; compare it with something", name_of(condition.dtype()));
  }
  Node node = elementwise(Op::kWhere, {condition, a, b}, *condition.graph);
  node.dtype = operand_type(*condition.graph, node);
  return add_node(*condition.graph, std::move(node));
}

Value cast(Value x, DType dtype) {
  // An infinity must survive the cast of an update.
  if (is_f8(dtype) && x.dtype() == dtype) return x;
  return add_node(*x.graph, {.op = Op::kCast, .dtype = dtype, .shape = x.shape(), .operands = {x.id}});
}

Axes all_axes(Value x) {
  Axes axes(x.rank());
  std::ranges::generate(axes, [axis = 0]() mutable { return axis++; });
  return axes;
}

Value reduce(Op op, Value x, const Axes& axes, bool keepdim) {
  const bool position = finds_position(op);
  if (!is_reduction(op) || has(op, Trait::kInternal)) fail("'{}' is no reduction", info(op).name);
  if (position && axes.size() != 1) fail("'{}' takes one axis", info(op).name);
  x = as_tensor(x);
  check_computes_with(op, x.dtype());
  if (has(op, Trait::kLogical) && x.dtype() != DType::kBool) x = cast(x, DType::kBool);
  const bool counts = has(op, Trait::kWidens) && !is_float(x.dtype());

  Node node{.op = op, .dtype = position || counts ? DType::kI64 : x.dtype(), .operands = {x.id}};
  Axes reduced;
  for (const int axis : axes) reduced.push_back(checked_axis(axis, x.rank()));
  std::ranges::sort(reduced);
  if (const auto twice = std::ranges::adjacent_find(reduced); twice != reduced.end())
    fail("axis {} is named twice", *twice);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size& extent = x.node().shape[axis];
    if (!std::ranges::binary_search(reduced, axis)) {
      node.shape.push_back(extent);
      continue;
    }
    if (keepdim) node.shape.emplace_back(1);
    if (has(op, Trait::kNeedsElements)) {
      require_at_most(*x.graph, 1, extent, fmt::format("'{}' over an empty axis has no value", info(op).name));
    }
  }
  node.attributes = attr::Reduced{std::move(reduced)};
  return add_node(*x.graph, std::move(node));
}

Value mean(Value x, const Axes& axes, bool keepdim) {
  const Value total = reduce(Op::kSum, as_float(x), axes, keepdim);
  return total / number(*x.graph, reduced_count(x, axes));
}

// Two passes, so that nothing cancels. Where the data cannot be held, online.h turns them into Welford's one.
Value var(Value x, const Axes& axes, bool keepdim, const Operand& correction) {
  Graph& graph = *x.graph;
  x = as_float(x);
  const Value deviation = x - mean(x, axes, true);
  const Value squares = reduce(Op::kSum, deviation * deviation, axes, keepdim);
  const Value count = number(graph, reduced_count(x, axes));
  const Value lost = as_number(correction.in(graph), "the correction");
  if (lost.node().op == Op::kLiteral && lost.node().literal().integer == 0) return squares / count;
  // max(count - lost, 0), in operators, so that it stays a number.
  const Value freedom = count - lost;
  return squares / (freedom * pointwise(Op::kGreater, {freedom, 0}) + 0);
}

}  // namespace kerf
