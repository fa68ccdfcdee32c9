#include "core/graph/layers.h"

#include <cmath>
#include <numbers>

#include "core/graph/builder_checks.h"

namespace kerf {
namespace {

Value below_max(Value x, int axis) { return x - reduce(Op::kMax, x, {axis}, true); }

Value standardize(Value x, const Axes& axes, const Operand& eps) {
  const Value deviation = x - mean(x, axes, true);
  return deviation * pointwise(Op::kRsqrt, {mean(deviation * deviation, axes, true) + eps});
}

// `trailing` is the number of x's axes after those of the weight.
Value apply_affine(Value x, const Affine& affine, int trailing = 0) {
  const auto aligned = [&](Value parameter) {
    Shape shape = parameter.shape();
    shape.resize(shape.size() + trailing, 1);
    return trailing == 0 ? parameter : reshape(parameter, shape);
  };
  if (affine.weight) x = x * aligned(*affine.weight);
  return affine.bias ? x + aligned(*affine.bias) : x;
}

Axes last_axes(const Affine& affine) {
  Axes axes;
  for (int axis = affine.weight ? -affine.weight->rank() : -1; axis < 0; ++axis) axes.push_back(axis);
  return axes;
}

Axes all_axes_but(Value x, int first, int second) {
  Axes axes = all_axes(x);
  std::erase_if(axes, [&](int axis) { return axis == first || axis == second; });
  return axes;
}

}  // namespace

Value clamp_side(Op op, Value x, const Operand& bound) { return pointwise(op, {x, bound}, attr::Clamp{}); }

Value softmax(Value x, int axis) {
  const Value e = pointwise(Op::kExp, {below_max(x, axis)});
  // One division a row. The sum is 1 or more, so its reciprocal cannot overflow.
  return e * pointwise(Op::kReciprocal, {reduce(Op::kSum, e, {axis}, true)});
}

Value log_softmax(Value x, int axis) {
  const Value shifted = below_max(x, axis);
  return shifted - pointwise(Op::kLog, {reduce(Op::kSum, pointwise(Op::kExp, {shifted}), {axis}, true)});
}

Value gelu(Value x, bool approximate) {
  if (!approximate) return 0.5 * x * (1 + pointwise(Op::kErf, {x * (1 / std::numbers::sqrt2)}));
  // 0.5 * (1 + tanh(u)) is sigmoid(2 * u), which costs half as much.
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * pointwise(Op::kSigmoid, {x * (x * x * (0.044715 * kScale) + kScale)});
}

Value silu(Value x) { return x * pointwise(Op::kSigmoid, {x}); }

Value dropout(Value x, const Operand& p, const Operand& seed) {
  const Value dropped = as_number(p.in(*x.graph), "the probability");
  const Value kept = pointwise(Op::kGreaterEqual, {rand(*x.graph, x.shape(), seed), dropped});
  return where(kept, x * (1 / (1 - dropped)), 0);
}

Value linear(Value x, Value weight, const std::optional<Value>& bias) {
  const Value product = matmul(x, transposed(weight));
  return bias ? product + *bias : product;
}

Value attention(Value q, Value k, Value v, const Operand& scale, bool causal) {
  const Value product = matmul(q, transposed(k));
  Value scores = product * scale;
  if (causal) {
    const Shape shape = scores.shape();
    const Value query = unsqueeze(iota(*q.graph, shape.end()[-2]), 1);
    scores = where(pointwise(Op::kLessEqual, {iota(*q.graph, shape.back()), query}), scores, -HUGE_VAL);
  }
  // A scale such as 1 / sqrt(D) is an f32 tensor, which must not widen the result.
  const Value weights = softmax(scores, -1);
  return matmul(is_half(product.dtype()) && product.dtype() == v.dtype() && weights.dtype() != v.dtype()
                    ? cast(weights, v.dtype())
                    : weights,
                v);
}

Value layer_norm(Value x, const Affine& affine, const Operand& eps) {
  return apply_affine(standardize(x, last_axes(affine), eps), affine);
}

Value rms_norm(Value x, const Affine& affine, const Operand& eps) {
  return apply_affine(x * pointwise(Op::kRsqrt, {mean(x * x, last_axes(affine), true) + eps}), affine);
}

Value batch_norm(Value x, const Affine& affine, const Operand& eps, int channel_axis) {
  const int channel = checked_axis(channel_axis, x.rank());
  return apply_affine(standardize(x, all_axes_but(x, channel, channel), eps), affine, x.rank() - 1 - channel);
}

Value instance_norm(Value x, const Affine& affine, const Operand& eps, int channel_axis) {
  const int channel = checked_axis(channel_axis, x.rank());
  return apply_affine(standardize(x, all_axes_but(x, 0, channel), eps), affine, x.rank() - 1 - channel);
}

Value group_norm(Value x, const Size& groups, const Affine& affine, const Operand& eps, int channel_axis) {
  const int channel = checked_axis(channel_axis, x.rank());
  Shape split = x.shape();
  const Size channels = split[channel];
  require_equal(*x.graph, channels / groups * groups, channels, "the groups do not divide the channels");
  split[channel] = channels / groups;
  split.insert(split.begin() + channel, groups);
  const Value grouped = reshape(x, split);
  const Value normalized = reshape(standardize(grouped, all_axes_but(grouped, 0, channel), eps), x.shape());
  return apply_affine(normalized, affine, x.rank() - 1 - channel);
}

}  // namespace kerf
