// Interval arithmetic for a product of matrices, whose terms are added in any order and in one chain.
#pragma once

#include <vector>

#include "runtime/check/range.h"

namespace kerf::check {

struct MatrixProduct {
  int64_t rows = 0;
  int64_t terms = 0;
  int64_t columns = 0;
  DType type = DType::kF32;  // of the sums
  // Tensor cores may add them, and those round toward zero.
  bool may_truncate = false;
  // A term with a factor of 0 may be left out, whatever its other factor.
  bool may_skip = false;
  // The terms may be so many times smaller while they are added, if a factor of theirs is applied to the sum.
  double gain = 1;
  // Whether that side is a softmax's weights, of which a line's factor may be applied to the sum.
  bool weighs_left = false;
  bool weighs_right = false;
};

// The operands are row-major, and so are the ranges that are appended to `result`.
void multiply(const MatrixProduct& product, std::span<const Range> left, std::span<const Range> right,
              Allowance allowance, std::vector<Range>& result);

}  // namespace kerf::check
