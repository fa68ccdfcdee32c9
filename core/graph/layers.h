// The usual layers, built from the ops of builder.h. The fusion language has them under the same names.
#pragma once

#include "core/graph/builder.h"

namespace kerf {

// One side of a clamp: a kMaximum or a kMinimum.
Value clamp_side(Op op, Value x, const Operand& bound);

Value softmax(Value x, int axis);
Value log_softmax(Value x, int axis);
// With erf, or with the tanh approximation.
Value gelu(Value x, bool approximate = false);
Value silu(Value x);
// Zeroes each element with probability p, and scales the others by 1 / (1 - p).
Value dropout(Value x, const Operand& p, const Operand& seed);
Value linear(Value x, Value weight, const std::optional<Value>& bias = {});
// With `causal`, query i sees the keys 0 to i.
Value attention(Value q, Value k, Value v, const Operand& scale, bool causal = false);

// What a norm multiplies by and then adds. Either may be absent.
struct Affine {
  std::optional<Value> weight;
  std::optional<Value> bias;
};

// Over the last axes: as many as the weight has, or one.
Value layer_norm(Value x, const Affine& affine, const Operand& eps);
Value rms_norm(Value x, const Affine& affine, const Operand& eps);

// These use the statistics of x itself, as in training, and a weight and a bias per channel.
Value batch_norm(Value x, const Affine& affine, const Operand& eps, int channel_axis = 1);
Value instance_norm(Value x, const Affine& affine, const Operand& eps, int channel_axis = 1);
Value group_norm(Value x, const Size& groups, const Affine& affine, const Operand& eps, int channel_axis = 1);

}  // namespace kerf
