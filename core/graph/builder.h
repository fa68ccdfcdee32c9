// Builds a Graph from C++, with the ops and rules of the fusion language (docs/reference/language.md).
//
//   Graph graph;
//   Value x = input(graph, "x", DType::kF16, {Size::symbol("M"), Size::symbol("N")});
//   output("y", x - mean(x, {1}, /*keepdim=*/true));
//
// Every function checks its operands and throws Error. A Value is valid while its Graph stays where it is.
#pragma once

#include <optional>

#include "core/graph/graph.h"

namespace kerf {

constexpr int kMaxRank = 16;

struct Value {
  Graph* graph = nullptr;
  NodeId id = 0;

  // The reference lasts until the next op is added.
  const Node& node() const { return (*graph)[id]; }
  DType dtype() const { return node().dtype; }
  Shape shape() const { return node().shape; }
  int rank() const { return static_cast<int>(node().shape.size()); }
};

// A Value, or a C++ number that becomes a literal of the graph that it meets.
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  Operand(bool literal) : dtype_(DType::kBool), literal_{.integer = literal} {}
  Operand(int literal) : Operand(int64_t{literal}) {}
  Operand(int64_t literal) : dtype_(DType::kI64), literal_{.integer = literal} {}
  Operand(double literal) : literal_{.real = literal} {}

  Graph* graph() const { return value_.graph; }
  Value in(Graph& graph) const;

 private:
  Value value_;
  DType dtype_ = DType::kF64;
  Element literal_;
};

// Extents are constants or symbols.
Value input(Graph& graph, const std::string& name, DType dtype, const Shape& shape);
Value scalar(Graph& graph, const std::string& name, DType dtype);
Value number(Graph& graph, const Size& size);
// The number as an extent. It must be an integer made of literals and symbols.
Size as_size(Value number);

void output(const std::string& name, Value value);
void update(Value input, const Operand& value);

// Any op of the table that has a Typing.
Value pointwise(Op op, const std::vector<Operand>& operands, Attributes attributes = {});
inline Value operator+(const Operand& a, const Operand& b) { return pointwise(Op::kAdd, {a, b}); }
inline Value operator-(const Operand& a, const Operand& b) { return pointwise(Op::kSub, {a, b}); }
inline Value operator*(const Operand& a, const Operand& b) { return pointwise(Op::kMul, {a, b}); }
inline Value operator/(const Operand& a, const Operand& b) { return pointwise(Op::kDiv, {a, b}); }
inline Value operator-(Value a) { return pointwise(Op::kNeg, {a}); }
Value where(Value condition, const Operand& a, const Operand& b);
Value cast(Value x, DType dtype);

using Axes = std::vector<int>;
Axes all_axes(Value x);
// Any reduction of the language. One that finds a position takes one axis.
Value reduce(Op op, Value x, const Axes& axes, bool keepdim = false);
Value mean(Value x, const Axes& axes, bool keepdim = false);
Value var(Value x, const Axes& axes, bool keepdim = false, const Operand& correction = 1);

// NumPy's, for rank 2 and up.
Value matmul(Value a, Value b);
// Swaps the last two axes.
Value transposed(Value x);

// Any scan of the language.
Value scan(Op op, Value x, int axis);
// A kSort or a kArgSort.
Value sort(Op op, Value x, int axis = -1, bool descending = false);
// The first `k` of its descending order.
Value top(Op op, Value x, const Size& k, int axis = -1);

Value reshape(Value x, Shape shape);
Value permute(Value x, const Axes& axes);
Value expand(Value x, const Shape& shape);
Value unsqueeze(Value x, int axis);
Value squeeze(Value x, int axis);
Value slice(Value x, int axis, Size start, Size stop, const Size& step = 1);
Value flip(Value x, int axis);
Value pad(Value x, int axis, const Size& before, const Size& after, const Operand& value = 0);
Value concat(const std::vector<Value>& parts, int axis);
Value index_select(Value x, int axis, Value index);
Value gather(Value x, int axis, Value index);
// A kScatter or a kScatterAdd.
Value scatter(Op op, Value x, int axis, Value index, Value source);
Value index_add(Value x, int axis, Value index, Value source);

Value full(Graph& graph, const Shape& shape, const Operand& value, DType dtype);
Value iota(Graph& graph, const Size& count, DType dtype = DType::kI64);
Value rand(Graph& graph, const Shape& shape, const Operand& seed);
Value materialize(Value x);

}  // namespace kerf
