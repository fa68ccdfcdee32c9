#include "schedulers/recompute/costs.h"

#include <algorithm>

#include "core/support/error.h"

namespace kerf::recompute {
namespace {

using enum OpClass;

void check(const Value& value, int position) {
  const auto is_earlier = [&](int other) { return other >= 0 && other < position; };
  if (!std::ranges::all_of(value.operands, is_earlier) || !std::ranges::all_of(value.computed_with, is_earlier))
    fail("value {} refers to one that does not come before it", position);
  if ((value.op_class == kView || value.op_class == kMovement) && value.operands.empty())
    fail("value {} needs an operand", position);
  if (value.bytes < 0 || value.arithmetic < 0) fail("value {} has a negative size", position);
}

void assign_passes(std::span<const Value> values, std::vector<Cost>& costs) {
  const int count = static_cast<int>(values.size());
  const auto spread_backward = [&](auto starts) {
    for (int at = 0; at < count; ++at) {
      costs[at].is_backward =
          starts(at) || std::ranges::any_of(values[at].operands, [&](int from) { return costs[from].is_backward; });
    }
  };
  spread_backward([&](int at) { return values[at].op_class == kGradient; });
  for (int at = count - 1; at >= 0; --at) {
    const Value& value = values[at];
    if (value.is_forward_result && costs[at].is_backward) fail("value {} is a forward result but needs a gradient", at);
    costs[at].is_forward = costs[at].is_forward || value.is_forward_result || value.op_class == kInput ||
                           (value.op_class == kReduction && !costs[at].is_backward);
    for (const int operand : value.operands) costs[operand].is_forward |= costs[at].is_forward;
  }
  spread_backward(
      [&](int at) { return costs[at].is_backward || (values[at].op_class == kOpaque && !costs[at].is_forward); });
}

bool picks_from_memory(std::span<const Value> values, const Value& value) {
  if (value.op_class != kView && value.op_class != kMovement) return false;
  const Value* source = &values[value.operands[0]];
  while (source->op_class == kView && !source->is_in_memory) source = &values[source->operands[0]];
  return source->is_in_memory && value.bytes < source->bytes;
}

}  // namespace

std::vector<Cost> costs_of(std::span<const Value> values) {
  for (int at = 0; at < std::ssize(values); ++at) check(values[at], at);
  std::vector<Cost> costs(values.size());
  assign_passes(values, costs);

  // Nothing fuses into an opaque op, so the pass that runs one has to write its operands.
  std::vector<bool> forward_writes(values.size());
  std::vector<bool> backward_writes(values.size());
  int64_t total = 0;
  for (size_t at = values.size(); at-- > 0;) {
    const Value& value = values[at];
    Cost& cost = costs[at];
    const bool opaque = value.op_class == kOpaque;
    const bool view = value.op_class == kView;
    const bool reads = opaque && !value.has_prologue;
    if (value.spans_kernels) forward_writes[at] = backward_writes[at] = true;
    for (const int operand : value.operands) {
      if ((reads && cost.is_forward) || (view && forward_writes[at])) forward_writes[operand] = true;
      if ((reads && cost.is_backward) || (view && backward_writes[at])) backward_writes[operand] = true;
    }
    if (cost.is_backward) continue;
    if (value.bytes > kMaxTotalBytes - total) fail("the values of the forward pass take more than 2^58 bytes");
    total += value.bytes;

    if (value.permission == Permission::kRequired && !value.is_in_memory) continue;
    const bool is_written = value.is_in_memory || opaque || (forward_writes[at] && value.op_class != kInput);
    if (!view || value.is_in_memory) cost.keeping = (is_written ? 1 : 2) * value.bytes;
    cost.saved_bytes = value.is_in_memory ? 0 : value.bytes;
    cost.picks = picks_from_memory(values, value);
    cost.computing = ((cost.picks ? 1 : 0) + (backward_writes[at] && !view ? 2 : 0)) * value.bytes;
    if (value.permission == Permission::kAllowed) continue;
    // What the forward pass has no use for is computed once, whichever pass does it.
    const int64_t repeated = cost.is_forward ? std::min(value.arithmetic, kMaxTotalBytes / std::ssize(values)) : 0;
    // Drawing a number takes at least as long as reading it, and so longer than keeping a mask that is made from it.
    cost.computing += std::max(repeated, value.op_class == kRandom ? value.bytes : 0);
  }
  return costs;
}

}  // namespace kerf::recompute
