// What the evaluators and the kernels agree on about the types between ops.
#pragma once

#include "core/graph/dtype.h"

namespace kerf {

// The type to which an op converts its operands and its result. Only halves are not rounded between ops: a narrow
// integer wraps, although a kernel computes it in i32.
inline DType evaluated_as(DType type) { return is_half(type) ? DType::kF32 : type; }

}  // namespace kerf
