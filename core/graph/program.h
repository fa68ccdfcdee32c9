// A graph specialised to one call. Later stages rely on what this one removes:
//
//  - No op reads an empty tensor, and no reduction, scan or sort is over a single element.
//  - A matmul is a dot of two broadcast operands.
//  - Every extent has a value, and an extent of 1 is the constant 1.
//  - Equal ops are one node, whatever the order of commutative operands, and
//    numbers that are known are literals.
//
// A *general* program knows less: its symbols, and perhaps its strides, are dynamic. So they may be 0 or 1.
//
// Choices that change rounding are made here too, once, so that every kernel that computes a value agrees on it.
#pragma once

#include <set>

#include "core/graph/call.h"

namespace kerf {

// A tensor in device memory.
struct Buffer {
  enum class Role : uint8_t { kInput, kOutput, kIntermediate };
  Role role = Role::kInput;
  int id = 0;  // the position among the inputs or the outputs, or the node of an intermediate
  std::string name;
  DType dtype = DType::kF32;
  Shape shape;
  std::vector<Size> strides;
  int alignment = kMaxAccessBytes;

  bool is(const Buffer& other) const { return role == other.role && id == other.id; }
  int64_t bytes() const { return element_count(values_of(shape)) * size_of(dtype); }
  double nominal_bytes() const { return nominal_product(shape) * size_of(dtype); }
  // From its lowest address to just past its highest.
  int64_t span_bytes() const { return Layout{values_of(shape), values_of(strides)}.span() * size_of(dtype); }
};

struct Program {
  Graph graph;
  SymbolValues symbols;
  std::vector<Buffer> inputs;
  // Of each node, by live nodes and as an output.
  std::vector<int> uses;
  // Whether some element of a node is a product, perhaps moved or negated.
  std::vector<bool> products;
  bool is_general = false;
  // If not, it is cut and built as schedules of format 1 expect.
  bool fuses_by_cost = true;
  // These three are filled when the scatters get their forms (schedulers/scatter/rewrite.h). The memory that a scatter
  // stores into, and that the copy before it fills.
  std::map<NodeId, Buffer> homes;
  // Lookups and scatters whose indices the compiler made. They report none, and no two stores meet.
  std::set<NodeId> trusted;
  // The op whose indices a lookup checks in its stead.
  std::map<NodeId, Op> checks_for;

  // Sets `uses` and `products`.
  void count_uses();
  bool is_empty(NodeId id) const;
  int64_t elements(NodeId id) const { return element_count(values_of(graph[id].shape)); }
  // The narrowest type that loses nothing of the node's value: a half type only if the value was rounded to it.
  DType storage_type(NodeId id) const;
};

Program specialize(const Graph& graph, std::span<const Layout> inputs);

// What a general program knows of its inputs.
enum class Inputs : uint8_t {
  kAligned,  // dense, and aligned for the widest access; a last extent that is a symbol has whole vectors
  kDense,
  kAny,
};
bool are(Inputs known, const Graph& graph, std::span<const Layout> inputs);
Program generalize(const Graph& graph, std::span<const Layout> inputs, Inputs known);
// The same program without a call. Its sizes have values, but they mean nothing.
Program generalize(const Graph& graph, Inputs known);

}  // namespace kerf
