// What a sort may give, if its keys are known only as ranges.
#pragma once

#include <vector>

#include "runtime/check/range.h"

namespace kerf::check {

// The values or the positions of one row, as `op` says. They are exact where no two keys' ranges overlap.
std::vector<Range> sorted(Op op, DType type, std::span<const Range> keys, bool descending);

}  // namespace kerf::check
