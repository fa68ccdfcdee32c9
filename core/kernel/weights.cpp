#include "core/kernel/weights.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

namespace kerf {
namespace {

// An operand that is yet to be made.
constexpr ScalarId kOpen = -1;

// A scalar, and its operand that is proportional to the weights.
struct Link {
  ScalarId id = 0;
  int operand = 0;
};

class Normaliser {
 public:
  explicit Normaliser(Kernel& kernel) : kernel_(kernel) {}

  void run() {
    for (ScalarId id = 0, end = kernel_.size(); id < end; order_.push_back(id++)) {
      const Scalar& scalar = kernel_[id];
      const auto carrier = std::ranges::find_if(scalar.operands, [&](ScalarId from) { return carries_[from]; });
      const auto at = static_cast<int>(carrier - scalar.operands.begin());
      const bool has_one = std::ranges::count_if(scalar.operands, [&](ScalarId from) { return carries_[from]; }) == 1;
      carries_.push_back(is_weight(kernel_, scalar) || (has_one && gain_of(kernel_, scalar, at)));
      carriers_.push_back(at);
      if (has_one && (scalar.op == Op::kDot || scalar.op == Op::kSum)) rewrite({id, at});
    }
    kernel_ = pruned(renumbered(kernel_, order_));
  }

 private:
  ScalarId add(Scalar scalar) {
    if (!is_reduction(scalar.op)) {
      scalar.axes = 0;
      for (const ScalarId operand : scalar.operands) scalar.axes |= kernel_[operand].axes;
    }
    kernel_.scalars.push_back(std::move(scalar));
    return order_.emplace_back(kernel_.size() - 1);
  }

  Scalar relinked(Link link, ScalarId operand) const {
    Scalar copy = kernel_[link.id];
    copy.operands[link.operand] = operand;
    return copy;
  }

  bool is_same_in_row(Link link, AxisSet swept) const {
    const Scalar& scalar = kernel_[link.id];
    return scalar.op != Op::kCast &&
           (kernel_[scalar.operands[scalar.op == Op::kWhere ? 0 : 1 - link.operand]].axes & swept) == 0;
  }

  // A choice by whether any weight has come through that of `link`, and through those before. It lacks both sides.
  Scalar choice_for_row(Link link, AxisSet swept, std::optional<ScalarId>& kept) {
    ScalarId passes = kernel_[link.id].operands[0];
    const auto logic = [&](Op op, ScalarId other) {
      passes = add({.op = op, .dtype = DType::kBool, .operands = {passes, other}});
    };
    if (link.operand == 2) logic(Op::kXor, add({.dtype = DType::kBool, .constant = {.integer = 1}}));
    if (kept) logic(Op::kAnd, *kept);
    kept = passes;
    const ScalarId any = add({.op = Op::kAny,
                              .dtype = DType::kBool,
                              .operands = {passes},
                              .constant = {.integer = 1},
                              .axes = kernel_[passes].axes & ~swept,
                              .reduced = swept});
    return {.op = Op::kWhere, .dtype = kernel_[link.id].dtype, .operands = {any, 0, kOpen}};
  }

  // The sum of zeros still has the other operand's NaN, unless the maximum has made it NaN anyway.
  ScalarId of_no_weights(ScalarId total, ScalarId maximum) {
    const DType type = kernel_[total].dtype;
    const ScalarId is_finite = add({.op = Op::kIsFinite, .dtype = DType::kBool, .operands = {maximum}});
    return add({.op = Op::kWhere, .dtype = type, .operands = {is_finite, total, add({.dtype = type})}});
  }

  void rewrite(Link sum) {
    std::vector<Link> chain;
    ScalarId value = kernel_[sum.id].operands[sum.operand];
    for (; !is_weight(kernel_, kernel_[value]); value = kernel_[value].operands[carriers_[value]])
      chain.push_back({value, carriers_[value]});
    const AxisSet swept = kernel_[sum.id].reduced;
    const ScalarId maximum = kernel_[kernel_[value].operands[0]].operands[1];
    if (chain.empty() || kernel_[maximum].reduced != swept) return;

    // Each with the operand that takes the sum.
    std::vector<std::pair<Scalar, int>> after;
    std::optional<ScalarId> kept;
    double gain = 1;
    for (const Link link : std::views::reverse(chain)) {
      const double own = *gain_of(kernel_, kernel_[link.id], link.operand);
      const bool chooses = kernel_[link.id].op == Op::kWhere;
      if (is_same_in_row(link, swept) && (chooses || !(gain * own <= kLargestGain))) {
        after.emplace_back(kernel_[link.id], link.operand);
        continue;
      }
      gain = std::max(gain, gain * own);
      value = add(relinked(link, value));
      if (chooses) after.emplace_back(choice_for_row(link, swept, kept), 1);
    }
    Scalar result = relinked(sum, value);
    std::optional<ScalarId> total;
    for (auto& [scalar, operand] : after) {
      scalar.operands[operand] = add(std::move(result));
      total = total.value_or(scalar.operands[operand]);
      if (scalar.operands.back() == kOpen) scalar.operands.back() = of_no_weights(*total, maximum);
      result = std::move(scalar);
    }
    result.axes = kernel_[sum.id].axes;
    result.name = kernel_[sum.id].name;
    kernel_.scalars[sum.id] = std::move(result);
  }

  Kernel& kernel_;
  std::vector<ScalarId> order_;
  // For each scalar: whether it is proportional to a weight, and through which operand.
  std::vector<bool> carries_;
  std::vector<int> carriers_;
};

}  // namespace

bool is_weight(const Kernel& kernel, const Scalar& scalar) {
  if (scalar.op != Op::kExp || kernel[scalar.operands[0]].op != Op::kSub) return false;
  const std::vector<ScalarId>& terms = kernel[scalar.operands[0]].operands;
  return kernel[terms[1]].op == Op::kMax && kernel[terms[1]].operands[0] == terms[0];
}

std::optional<double> gain_of(const Kernel& kernel, const Scalar& scalar, int operand) {
  if (!is_float(scalar.dtype)) return std::nullopt;
  const auto only_if = [](bool holds, double gain) { return holds ? std::optional(gain) : std::nullopt; };
  if (scalar.op == Op::kCast)
    return only_if(kernel[scalar.operands[0]].dtype == scalar.dtype && !is_f8(scalar.storage_type()), 1);
  if (scalar.op == Op::kWhere && operand > 0) {
    const Scalar& other = kernel[scalar.operands[3 - operand]];
    return only_if(other.op == Op::kLiteral && other.constant.real == 0, 1);
  }
  if (scalar.op != Op::kMul && (scalar.op != Op::kDiv || operand != 0)) return std::nullopt;
  const Scalar& other = kernel[scalar.operands[1 - operand]];
  if (other.op == Op::kLiteral) return std::pow(std::abs(other.constant.real), scalar.op == Op::kMul ? 1 : -1);
  const bool is_mask = other.op == Op::kCast && kernel[other.operands[0]].dtype == DType::kBool;
  return scalar.op == Op::kMul && is_mask ? 1 : INFINITY;
}

void normalise_after_sums(Kernel& kernel) { Normaliser(kernel).run(); }

}  // namespace kerf
