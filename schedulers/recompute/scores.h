// The values of a training step that are attention's scores, which kernels compute tile by tile and never store.
#pragma once

#include "core/graph/graph.h"

namespace kerf::recompute {

// For each node: whether it is a product that a softmax takes on to another product, lies between the two, or is a mask
// or the like that is computed for them.
std::vector<bool> find_scores(const Graph& graph, const SymbolValues& symbols);

}  // namespace kerf::recompute
