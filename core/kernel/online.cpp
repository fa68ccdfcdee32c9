#include "core/kernel/online.h"

namespace kerf {
namespace {

bool reduces_alike(const Scalar& candidate, Op op, ScalarId x, const Scalar& sum) {
  return candidate.op == op && candidate.operands == std::vector{x} && candidate.reduced == sum.reduced;
}

bool is_count(const Kernel& kernel, const Scalar& scalar, const Size& count) {
  if (scalar.op == Op::kCast && kernel[scalar.operands[0]].op == Op::kIota)
    return kernel[scalar.operands[0]].index == count;
  return scalar.op == Op::kLiteral && !count.is_dynamic() &&
         scalar.constant.real == convert({.integer = count.value()}, DType::kI64, scalar.dtype).real;
}

// The online op that computes a sum, and its operand.
std::optional<std::pair<Op, ScalarId>> online_form(const Kernel& kernel, const Scalar& sum) {
  const Scalar& first = kernel[sum.operands[0]];
  const std::vector<ScalarId>& factors =
      first.op == Op::kMul && sum.operands.size() == 1 ? first.operands : sum.operands;
  const bool square = factors.size() == 2 && factors[0] == factors[1];
  if (!square && (factors.size() != 1 || first.op != Op::kExp)) return std::nullopt;

  const Scalar& difference = kernel[square ? factors[0] : first.operands[0]];
  if (difference.op != Op::kSub) return std::nullopt;
  const ScalarId x = difference.operands[0];
  const Scalar& centre = kernel[difference.operands[1]];
  if (!square && reduces_alike(centre, Op::kMax, x, sum)) return std::pair(Op::kShiftedExpSum, x);
  if (square && centre.op == Op::kDiv && reduces_alike(kernel[centre.operands[0]], Op::kSum, x, sum) &&
      is_count(kernel, kernel[centre.operands[1]], kernel.extent(axes_in(sum.reduced)))) {
    return std::pair(Op::kSquaredDeviations, x);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Kernel> with_online_statistics(const Kernel& kernel) {
  // Beside dots, statistics are always online (dots.h).
  if (kernel.has(Op::kDot)) return std::nullopt;
  std::optional<Kernel> online;
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    if (kernel[id].op != Op::kSum || !is_float(kernel[id].dtype)) continue;
    const auto form = online_form(kernel, kernel[id]);
    if (!form) continue;
    if (!online) online = kernel;
    online->scalars[id].op = form->first;
    online->scalars[id].operands = {form->second};
  }
  if (online) online = pruned(*online);
  return online;
}

}  // namespace kerf
