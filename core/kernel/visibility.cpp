#include "core/kernel/visibility.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/kernel/weights.h"

namespace kerf {
namespace {

// Far from overflowing, in a margin too.
constexpr int64_t kLargestOffset = 1 << 30;

// An integer scalar that is a sum of positions and constants.
std::optional<Index> as_index(const Kernel& kernel, ScalarId id, int depth = 0) {
  constexpr int kMostDepth = 4;
  const Scalar& scalar = kernel[id];
  if (kind_of(scalar.dtype) != Kind::kInteger || is_narrow(scalar.storage_type()) || depth > kMostDepth) return {};
  std::optional<Index> index;
  const auto operand = [&](int at) { return as_index(kernel, scalar.operands[at], depth + 1); };
  if (scalar.op == Op::kIota && scalar.operands.empty() && scalar.index.digit_count() == 0) {
    index = scalar.index;
  } else if (scalar.op == Op::kLiteral) {
    index = std::clamp(scalar.constant.integer, -kLargestOffset, kLargestOffset);
  } else if (scalar.op == Op::kCast) {
    index = operand(0);
  } else if (scalar.op == Op::kAdd || scalar.op == Op::kSub) {
    if (const auto a = operand(0), b = operand(1); a && b) index = *a + *b * (scalar.op == Op::kAdd ? 1 : -1);
  }
  return index && index->min() > -kLargestOffset && index->max() < kLargestOffset ? index : std::nullopt;
}

// What are all 0 or more exactly where a comparison has the value `passes`. Nothing if there are none such.
std::vector<Index> margins_of(const Kernel& kernel, const Scalar& test, bool passes) {
  using enum Op;
  if (test.op != kLess && test.op != kLessEqual && test.op != kGreater && test.op != kGreaterEqual) return {};
  const int lesser = (test.op == kLess || test.op == kLessEqual) == passes ? 0 : 1;
  const Scalar& low = kernel[test.operands[lesser]];
  const bool is_distance = low.op == kAbs && !is_narrow(low.storage_type());
  const auto value = as_index(kernel, is_distance ? low.operands[0] : test.operands[lesser]);
  const auto bound = as_index(kernel, test.operands[1 - lesser]);
  if (!value || !bound) return {};
  const Index most = *bound + ((test.op == kLess || test.op == kGreater) == passes ? -1 : 0);
  if (is_distance) return {most + *value * -1, most + *value};
  return {most + *value * -1};
}

// As a scale such as 1 / sqrt(D) is.
bool is_positive(const Kernel& kernel, ScalarId id) {
  using enum Op;
  const Scalar& scalar = kernel[id];
  if (scalar.op == kLiteral) return convert(scalar.constant, scalar.dtype, DType::kF64).real > 0;
  if (scalar.op == kIota) return scalar.index.min() > 0;
  const bool keeps_sign = scalar.op == kSqrt || scalar.op == kRsqrt || scalar.op == kReciprocal ||
                          (scalar.op == kCast && scalar.storage_type() == DType::kF32) ||
                          (scalar.op == kDiv && kernel[scalar.operands[0]].op == kLiteral);
  return keeps_sign && std::ranges::all_of(scalar.operands, [&](ScalarId from) { return is_positive(kernel, from); });
}

// The constants that follow from a test's value. What a mask hides counts for nothing, even if it is not finite.
std::optional<double> folded(const Kernel& kernel, const Scalar& scalar,
                             const std::vector<std::optional<double>>& known) {
  if (scalar.op == Op::kLiteral) return convert(scalar.constant, scalar.dtype, DType::kF64).real;
  if (!is_pointwise(scalar.op)) return {};
  const auto is = [&](int at, double value) { return known[scalar.operands[at]] == value; };
  const std::optional<double> first = known[scalar.operands[0]];
  const auto only_if = [](bool holds, double value) { return holds ? std::optional(value) : std::nullopt; };
  const auto scales_lowest = [&](int at) { return is(at, -HUGE_VAL) && is_positive(kernel, scalar.operands[1 - at]); };
  switch (scalar.op) {
    case Op::kWhere:
      return first ? known[scalar.operands[*first != 0 ? 1 : 2]]
                   : only_if(known[scalar.operands[1]] && known[scalar.operands[1]] == known[scalar.operands[2]],
                             known[scalar.operands[1]].value_or(0));
    case Op::kAnd: return only_if(is(0, 0) || is(1, 0), 0);
    case Op::kOr: return only_if(scalar.dtype == DType::kBool && (is(0, 1) || is(1, 1)), 1);
    case Op::kXor: return only_if(scalar.dtype == DType::kBool && first && is(1, 1), 1 - first.value_or(0));
    case Op::kEqual:
    case Op::kNotEqual:
      return only_if((is(0, 0) || is(0, 1) || is(0, -HUGE_VAL)) && known[scalar.operands[1]],
                     (first == known[scalar.operands[1]]) == (scalar.op == Op::kEqual));
    case Op::kCast:
      return only_if(
          is(0, 0) || is(0, 1) || (is(0, -HUGE_VAL) && is_float(scalar.dtype) && !is_f8(scalar.storage_type())),
          first.value_or(0));
    case Op::kAdd: return only_if(is(0, -HUGE_VAL) || is(1, -HUGE_VAL), -HUGE_VAL);
    case Op::kSub: return only_if(is(0, -HUGE_VAL), -HUGE_VAL);
    case Op::kFma: return only_if(is(2, -HUGE_VAL), -HUGE_VAL);
    case Op::kExp: return only_if(is(0, -HUGE_VAL), 0);
    case Op::kMul: return is(0, 0) || is(1, 0) ? 0 : only_if(scales_lowest(0) || scales_lowest(1), -HUGE_VAL);
    case Op::kDiv: return is(0, 0) ? 0 : only_if(scales_lowest(0), -HUGE_VAL);
    default: return {};
  }
}

bool empties_the_sweep(const Kernel& kernel, AxisSet swept, ScalarId test, bool value) {
  std::vector<std::optional<double>> known(kernel.scalars.size());
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    const Scalar& scalar = kernel[id];
    known[id] = id == test ? value : folded(kernel, scalar, known);
    if (scalar.reduced != swept || notes_kept_weights(scalar)) continue;
    const auto is_identity = [&](ScalarId term) { return known[term] == info(scalar.op).identity; };
    if (finds_position(scalar.op) || std::ranges::none_of(scalar.operands, is_identity)) return false;
  }
  return true;
}

// A wrong index fails the call even if its element is unused, so some row has to see each.
bool hides_an_index(const Kernel& kernel, AxisSet swept, const Index& margin) {
  const Index in_best_row = margin.substitute([&](const Variable& axis) -> std::optional<Index> {
    if (axis_bit(axis.id) == swept) return std::nullopt;
    return margin.stride_of(kernel.axis(axis.id)) > 0 ? Index(kernel.axes[axis.id] - 1) : 0;
  });
  return std::ranges::any_of(kernel.scalars, [&](const Scalar& scalar) {
    return scalar.op == Op::kCheckedIndex && (in_best_row.min() < 0 || (scalar.axes & axes_of(margin) & ~swept) != 0);
  });
}

}  // namespace

std::vector<Visibility> find_visibilities(const Kernel& kernel, AxisSet swept) {
  std::vector<Visibility> found;
  for (ScalarId id = 0; id < kernel.size() && std::has_single_bit(swept); ++id) {
    for (const bool passes : {true, false}) {
      const std::vector<Index> margins = margins_of(kernel, kernel[id], passes);
      const auto bounds_the_sweep = [&](const Index& margin) {
        return axes_of(margin) == axes_of(margins[0]) && std::popcount(axes_of(margin) & ~swept) <= 1 &&
               std::abs(margin.stride_of(kernel.axis(std::countr_zero(swept)))) == 1 &&
               !hides_an_index(kernel, swept, margin);
      };
      if (margins.empty() || !std::ranges::all_of(margins, bounds_the_sweep) ||
          !empties_the_sweep(kernel, swept, id, !passes))
        continue;
      for (const Index& margin : margins) found.push_back({id, passes, margin});
      break;
    }
  }
  return found;
}

}  // namespace kerf
