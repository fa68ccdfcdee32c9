// A softmax's *weights* are exp(x - max(x)). What is proportional to them can be summed with the maximum so far.
#pragma once

#include "core/kernel/kernel.h"

namespace kerf {

// The most that a weight may be multiplied by before it is rounded to f16. A lowering may let it reach 63 itself.
constexpr double kLargestGain = 1024;

bool is_weight(const Kernel& kernel, const Scalar& scalar);

// The most that a scalar multiplies one of its operands by, which may be infinite. Nothing unless it only rounds, drops
// or multiplies that.
std::optional<double> gain_of(const Kernel& kernel, const Scalar& scalar, int operand);

// Moves what a whole row of weights is multiplied by, such as the reciprocal of their sum, to after the sum or dot that
// takes them.
void normalise_after_sums(Kernel& kernel);

// Whether that function has added the scalar. It says if a row keeps any of its weights: those that are dropped count
// for 0, even in a row whose maximum makes all NaN.
inline bool notes_kept_weights(const Scalar& scalar) { return scalar.op == Op::kAny && scalar.constant.integer != 0; }

}  // namespace kerf
