#include "core/graph/graph.h"

#include <algorithm>

#include "core/support/hash.h"
#include "core/symbolic/identity.h"

namespace kerf {
namespace {

// Whether a type holds every value that an integer number can have.
bool holds(const Graph& graph, DType type, const Node& number) {
  if (number.op == Op::kLiteral)
    return convert(convert(number.literal(), DType::kI64, type), type, DType::kI64).integer == number.literal().integer;
  return number.op == Op::kScalar && computed_as(graph.scalars[number.position()].dtype) == type;
}

}  // namespace

int Node::axis() const {
  if (is_sort(op)) return std::get<attr::Order>(attributes).axis;
  return op == Op::kSlice ? slice().axis : op == Op::kPad ? pad().axis : std::get<attr::Axis>(attributes).axis;
}

Node literal_node(DType dtype, Element value) {
  return {.op = Op::kLiteral, .dtype = dtype, .attributes = attr::Literal{value}, .is_number = true};
}

size_t NodeIdentity::operator()(const Node& node) const {
  return hash_parts(node.op, node.dtype, hash_each(node.shape, hash_size), hash_each(node.operands, std::identity()),
                    hash_attributes(node.attributes));
}

bool NodeIdentity::operator()(const Node& a, const Node& b) const {
  return a.op == b.op && a.dtype == b.dtype && a.operands == b.operands && a.shape == b.shape &&
         a.attributes == b.attributes;
}

NodeId Graph::append(Node node) {
  const int arity = info(node.op).arity;
  ensure(arity == kAnyArity ? !node.operands.empty() : std::ssize(node.operands) == arity,
         "a node has its op's operands");
  for (const NodeId operand : node.operands) ensure(operand >= 0 && operand < size(), "operands come first");
  const int rank = arity == 0 ? 0 : static_cast<int>(nodes[node.operands[0]].shape.size());
  ensure(attributes_suit(node.attributes, node.op, rank), "a node has its op's attributes");
  nodes.push_back(std::move(node));
  return size() - 1;
}

DType operand_type(const Graph& graph, const Node& node) {
  DType tensors = DType::kBool;
  Kind numbers = Kind::kBool;
  for (size_t at = node.op == Op::kWhere ? 1 : 0; at < node.operands.size(); ++at) {
    const Node& operand = graph[node.operands[at]];
    if (operand.is_number) {
      numbers = std::max(numbers, kind_of(operand.dtype));
    } else {
      tensors = promote(tensors, operand.dtype);
    }
  }
  if (info(node.op).typing == Typing::kFloat) numbers = Kind::kFloat;
  if (info(node.op).typing == Typing::kPredicate && numbers == Kind::kInteger && tensors != DType::kBool) {
    const Node& number = graph[node.operands[graph[node.operands[0]].is_number ? 0 : 1]];
    if (!holds(graph, computed_as(tensors), number)) return is_float(tensors) ? DType::kF64 : DType::kI64;
    if (!is_float(tensors)) return computed_as(tensors);
  }
  if (numbers <= kind_of(tensors)) return tensors;
  if (numbers == Kind::kInteger) return DType::kI64;
  return node.is_number ? DType::kF64 : DType::kF32;
}

std::vector<bool> live_nodes(const Graph& graph) {
  std::vector<bool> live(graph.nodes.size());
  for (const Output& output : graph.outputs) live[output.value] = true;
  for (const NodeId effect : graph.effects) live[effect] = true;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!live[id]) continue;
    for (const NodeId operand : graph[id].operands) live[operand] = true;
  }
  return live;
}

std::string name_of(const Graph& graph, NodeId id) {
  return graph[id].name.empty() ? fmt::format("{}.{}", info(graph[id].op).name, id) : graph[id].name;
}

}  // namespace kerf
