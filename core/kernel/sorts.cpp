#include "core/kernel/sorts.h"

#include <algorithm>
#include <bit>

namespace kerf {
namespace {

std::optional<Size> window_of(const Kernel& kernel, const Scalar& sort, const Mask& mask) {
  return kerf::window_of(mask, sort.index, kernel.elements(sort.reduced));
}

std::optional<Size> wider(const std::optional<Size>& a, const std::optional<Size>& b) {
  return !a || !b ? std::nullopt : a->value() >= b->value() ? a : b;
}

// Outside of which a reduction takes only its identity.
Mask mask_of_terms(const Kernel& kernel, const Scalar& reduction, ScalarId operand) {
  const Scalar& term = kernel[operand];
  if (term.op != Op::kWhere || has(reduction.op, Trait::kInternal)) return {};
  const Scalar& test = kernel[term.operands[0]];
  const Scalar& filling = kernel[term.operands[2]];
  const bool is_neutral =
      filling.op == Op::kLiteral &&
      std::bit_cast<int64_t>(filling.constant) == std::bit_cast<int64_t>(neutral_term(reduction.op, term.dtype));
  return test.op == Op::kTest && is_neutral ? test.mask : Mask();
}

}  // namespace

Element neutral_term(Op reduction, DType type) {
  return identity_of(!finds_position(reduction) ? reduction : reduction == Op::kArgMax ? Op::kMax : Op::kMin, type);
}

std::optional<Size> window_of(const Mask& mask, const Index& position, int64_t length) {
  for (const auto& [index, bound, below] : mask) {
    if (below && index == position && bound.value() > 0 && bound.value() < length) return bound;
  }
  return std::nullopt;
}

std::vector<Sort> sorts_of(const Kernel& kernel) {
  std::vector<Sort> sorts;
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    const Scalar& scalar = kernel[id];
    if (!is_sort(scalar.op)) continue;
    const Scalar& operand = kernel[scalar.operands[0]];
    const Sort own{scalar.operands[0],
                   scalar.constant.integer != 0,
                   {id},
                   is_f8(operand.storage_type()) ? operand.dtype : operand.storage_type(),
                   window_of(kernel, scalar, scalar.mask)};
    const auto known = std::ranges::find_if(
        sorts, [&](const Sort& other) { return other.operand == own.operand && other.descending == own.descending; });
    if (known == sorts.end()) {
      sorts.push_back(own);
    } else {
      known->results.push_back(id);
      known->window = wider(known->window, own.window);
    }
  }
  return sorts;
}

std::optional<Size> window_of(const Kernel& kernel, const Sweeps& sweeps, int sweep) {
  const auto sort = std::ranges::find_if(kernel.scalars, is_sort, &Scalar::op);
  std::optional<Size> window = 0;
  for (const Sweep& later : std::span(sweeps.list).subspan(sweep)) {
    if (sort == kernel.scalars.end() || !later.sorts.empty()) return std::nullopt;
    for (const ScalarId id : later.reductions) {
      const Scalar& reduction = kernel[id];
      for (const ScalarId term :
           std::span(reduction.operands).first(reduction.op == Op::kSum ? reduction.operands.size() : 1))
        window = wider(window, window_of(kernel, *sort, mask_of_terms(kernel, reduction, term)));
    }
    for (const int id : later.stores) window = wider(window, window_of(kernel, *sort, kernel.stores[id].mask));
  }
  return window == 0 ? std::nullopt : window;
}

std::vector<double> shares_within_windows(const Kernel& kernel) {
  std::vector<double> shares(kernel.scalars.size(), 1);
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    const Scalar& scalar = kernel[id];
    if (const auto window = is_sort(scalar.op) ? window_of(kernel, scalar, scalar.mask) : std::nullopt)
      shares[id] = static_cast<double>(window->value()) / static_cast<double>(kernel.elements(scalar.reduced));
    for (const ScalarId operand : scalar.operands) {
      if (!is_reduction(kernel[operand].op)) shares[id] = std::min(shares[id], shares[operand]);
    }
  }
  return shares;
}

}  // namespace kerf
