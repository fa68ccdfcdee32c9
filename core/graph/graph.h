// A fusion: immutable ops on tensors of symbolic shape, in an order in which they can run. builder.h adds to one.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/graph/attributes.h"
#include "core/support/error.h"
#include "core/symbolic/size.h"

namespace kerf {

using NodeId = int;

// Tensor operands of a pointwise op have its shape: broadcasts are `expand` nodes. Numbers stand as they are.
struct Node {
  Op op = Op::kLiteral;
  DType dtype = DType::kF32;
  Shape shape;
  std::vector<NodeId> operands;
  Attributes attributes;
  // A literal, a scalar, a size or an operator on those. The host computes it, as an f64, an i64 or a bool.
  bool is_number = false;
  std::string name;
  Location location;

  // Each is only for the ops that have such attributes.
  int position() const { return std::get<attr::Position>(attributes).position; }
  Element literal() const { return std::get<attr::Literal>(attributes).value; }
  const Size& extent() const { return std::get<attr::Extent>(attributes).value; }
  const std::vector<int>& reduced_axes() const { return std::get<attr::Reduced>(attributes).axes; }
  const std::vector<int>& permutation() const { return std::get<attr::Permutation>(attributes).axes; }
  const attr::Slice& slice() const { return std::get<attr::Slice>(attributes); }
  const attr::Pad& pad() const { return std::get<attr::Pad>(attributes); }
  bool is_descending() const { return std::get<attr::Order>(attributes).descending; }
  // Of any op that works along one, but a reduction.
  int axis() const;
  bool is_clamp() const { return std::holds_alternative<attr::Clamp>(attributes); }
};

Node literal_node(DType dtype, Element value);

// The hash and the equality of nodes that are the same op on the same operands, whatever their names and locations.
struct NodeIdentity {
  size_t operator()(const Node& node) const;
  bool operator()(const Node& a, const Node& b) const;
};
using NodeTable = std::unordered_map<Node, NodeId, NodeIdentity, NodeIdentity>;

// What the builder could not prove about extents: `left == right`, or `left <= right`.
struct ExtentCheck {
  Size left;
  Size right;
  bool equal = true;
  std::string complaint;
  Location location;
};

struct Output {
  std::string name;
  NodeId value = 0;
  // The input that it overwrites, or -1.
  int updates = -1;
};

struct ScalarInput {
  std::string name;
  DType dtype = DType::kF64;
};

struct Graph {
  std::string file;  // for messages
  std::vector<Node> nodes;
  std::vector<NodeId> inputs;
  std::vector<ScalarInput> scalars;
  std::vector<std::string> symbols;
  std::vector<Output> outputs;
  std::vector<ExtentCheck> checks;
  // Only in a program: computed for the faults that they report, although nothing reads them.
  std::vector<NodeId> effects;

  const Node& operator[](NodeId id) const { return nodes[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes.size()); }
  // Checks that the operands and the attributes suit the op. The attributes never change afterwards.
  NodeId append(Node node);
};

// The type to which a pointwise node or a matmul converts its operands (but for the condition of a `where`). A
// comparison takes a wider one than its tensor's if that may not hold its integer.
DType operand_type(const Graph& graph, const Node& node);

// Whether each node contributes to an output or an effect.
std::vector<bool> live_nodes(const Graph& graph);

// The user's name for a node, else one made of its op and its position.
std::string name_of(const Graph& graph, NodeId id);

}  // namespace kerf
