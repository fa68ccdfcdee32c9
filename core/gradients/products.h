// The gradients of matrix products, and of the normalisation that attention puts before one.
#pragma once

#include <map>

#include "core/gradients/rules.h"

namespace kerf {

// The graph with a cast wherever a matmul rounds an operand. So the rounded value can be saved, and a product keeps its
// type in a pass that reads other values as f32.
Graph with_operands_rounded(const Graph& source);

// `y` is a matmul of such a graph.
std::vector<Share> matmul_shares(Value y, Value g);

// For each node that divides rows by a total and serves only the left operand of one matmul, that matmul.
std::map<NodeId, NodeId> find_normalisations(const Graph& graph);

// The shares of such a node `y`. That of the total is a sum over the product's row, and so needs none of `y`.
std::vector<Share> normalisation_shares(Value y, Value g, Value product, Value product_gradient);

}  // namespace kerf
