// The plain product of matrices, for the reference evaluator and the interpreter.
#pragma once

#include <algorithm>
#include <span>

#include "core/graph/dtype.h"

namespace kerf {

// `matrix` has a row of result.size() elements for each element of `row`. Floats are summed in double precision, and
// integers wrap in `type`.
inline void multiply_row(DType type, std::span<const Element> row, std::span<const Element> matrix,
                         std::span<Element> result) {
  std::ranges::fill(result, convert({}, DType::kI64, type));
  const bool real = is_float(type);
  const Element* line = matrix.data();
  for (const Element factor : row) {
    if (real) {
      for (Element& sum : result) sum.real += factor.real * line++->real;
    } else {
      for (Element& sum : result)
        sum.integer = static_cast<int64_t>(sum.integer + static_cast<uint64_t>(factor.integer) * line++->integer);
    }
  }
  if (!real) std::ranges::transform(result, result.begin(), [&](Element sum) { return convert(sum, type, type); });
}

}  // namespace kerf
