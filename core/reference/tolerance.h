// Judges an output against the reference evaluator's, relative to the output's own scale.
#pragma once

#include <functional>
#include <optional>

#include "core/graph/graph.h"
#include "core/reference/host_tensor.h"

namespace kerf {

// For each output, the error that its arithmetic may add, as a share of |value| + the output's root mean square.
// It is that of f64 or f32, or one step of a half type if a cast or a matmul on the way may round the other way.
std::vector<double> tolerances_of(const Graph& graph);

// What is wrong with `got`, if anything. Rounding to its type is allowed for on top of the tolerance.
// `is_excused` is asked about each float that is past it, by its position.
std::optional<std::string> find_mismatch(const HostTensor& got, const HostTensor& reference, double tolerance,
                                         const std::function<bool(size_t)>& is_excused = nullptr);

}  // namespace kerf
