// Interval arithmetic over the op table: all values that an op may give under the rules of docs/reference/language.md.
//
// Integer ops, moves, casts, comparisons and correctly rounded ops give one value for one of each operand. Other
// functions get the documented error in f32, and 1e-14 in f64. A sum of n terms that may round gets n roundings of the
// sum of magnitudes, and at most 335. A difference from a mean gets 32 of its own and one of the mean more.
//
// Types here are those in which values are computed, so never a half type, but as the target of a cast.
#pragma once

#include <span>

#include "core/graph/op.h"

namespace kerf::check {

struct Precision {
  double unit;  // the relative error of one rounding
  double function_relative;
  double function_absolute;
  // Magnitudes between its reciprocal and itself neither overflow nor lose digits.
  double safe;
  double least_normal;
};
Precision precision_of(DType type);

// The value of its last bit that is set. That of 0 is infinite.
double last_bit_of(double value);

// Both ends are included. NaN is a range of its own, and the two zeros are one value.
struct Range {
  Element low;
  Element high;
};

// For floats this is -inf to inf, and it alone includes NaN as well.
Range anything(DType type);
bool is_anything(Range range, DType type);
bool is_point(Range range, DType type);
bool contains(Range range, Element value, DType type);
Range hull(Range a, Range b, DType type);

Range cast(Range range, DType from, DType to);
// The same to a half type, if the value may be rounded at another scale, as a softmax's weight before it is normalised.
// At that scale it is at least 1 / `gain` times as large.
Range rounded_at_any_scale(Range range, DType half, double gain);

enum class Allowance : uint8_t {
  kPromised,
  // A sum is off by what its roundings usually come to, not by the most that they can.
  kUsual,
};
// Of the sum and of the terms' root sum of squares. Far below what `kerfc run --check` allows a sum anyway.
constexpr double kUsualSumRoundings = 16;

// What the compiler may do to one op beyond rounding its result.
struct Liberties {
  // The result may reach an add without being rounded.
  bool may_fuse = false;
  // A difference may stand for one from a running mean, as in Welford's method.
  bool may_drift = false;
  // A mask's 0 or -inf may decide the result alone, although the other operand is not finite.
  bool may_skip = false;
  // The result is a softmax's weight on its way to a matmul, so it may be rounded before it is normalised.
  bool is_weight = false;
};

// A pointwise op of one or two operands of type `type`.
Range pointwise(Op op, DType type, Range a, Range b, Liberties liberties = {});

// A reduction of terms of type `type`, in any order.
Range reduced(Op op, DType type, std::span<const Range> terms, Allowance allowance = Allowance::kPromised);
// Replaces each term by such a reduction of those up to it.
void scan(Op op, DType type, std::span<Range> terms, Allowance allowance);

}  // namespace kerf::check
