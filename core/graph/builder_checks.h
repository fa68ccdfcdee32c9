// The checks that the builder's functions share.
#pragma once

#include "core/graph/builder.h"

namespace kerf {

Value add_node(Graph& graph, Node node);

void check_computes_with(Op op, DType type);

// Comes before any arithmetic on a shape that the user gave, whose cost grows with the square of its length.
void check_rank(const Shape& shape);

// Fail now if the relation cannot hold, and leave it to the call if that depends on symbols.
void require_equal(Graph& graph, const Size& left, const Size& right, const std::string& complaint);
void require_at_most(Graph& graph, const Size& left, const Size& right, const std::string& complaint);

// The extent that two must share; the simpler of the two.
Size common_extent(Graph& graph, const Size& a, const Size& b, const std::string& complaint);

// The axis counted from the front.
Shape broadcast_shape(Graph& graph, const Shape& a, const Shape& b);
int checked_axis(int axis, int rank);

// A number becomes a tensor without axes.
Value as_tensor(Value value);
Value as_number(Value value, std::string_view what);

}  // namespace kerf
