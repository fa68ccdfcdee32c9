#include "core/reference/tolerance.h"

#include <algorithm>
#include <cmath>

namespace kerf {
namespace {

// Twice the bound on one f32 function (docs/reference/language.md), since errors add up. Far below one step of f16.
constexpr double kF32Tolerance = 2e-5;
constexpr double kF64Tolerance = 1e-12;

double step_of(DType half) { return half == DType::kF16 ? 0x1p-10 : 0x1p-7; }

double root_mean_square(const HostTensor& tensor) {
  double norm = 0;
  double finite = 0;
  for (const Element value : tensor.values) {
    if (!std::isfinite(value.real)) continue;
    norm = std::hypot(norm, value.real);
    ++finite;
  }
  return finite > 0 ? norm / std::sqrt(finite) : 0;
}

// Right if it is the rounding of some value within `slack` of the reference.
bool is_close(double got, double wanted, double slack, DType type) {
  if (!std::isfinite(wanted)) return got == wanted || (std::isnan(got) && std::isnan(wanted));
  const auto rounded = [&](double value) { return convert({.real = value}, DType::kF64, type).real; };
  return got >= rounded(wanted - slack) && got <= rounded(wanted + slack);
}

}  // namespace

std::vector<double> tolerances_of(const Graph& graph) {
  std::vector<double> error(graph.nodes.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.is_number || !is_float(node.dtype)) continue;
    for (const NodeId operand : node.operands) error[id] = std::max(error[id], error[operand]);
    const bool multiplies = node.op == Op::kMatmul;
    const bool computes = node.op == Op::kCast ? error[id] > 0
                                               : is_pointwise(node.op) || accumulates(node.op) || multiplies ||
                                                     node.op == Op::kScatterAdd;
    if (!computes) continue;
    const bool rounds = is_half(node.dtype) && (node.op == Op::kCast || (multiplies && error[id] > 0));
    const double own = node.dtype == DType::kF64 ? kF64Tolerance : kF32Tolerance;
    error[id] = std::max(error[id], rounds ? step_of(node.dtype) : own);
  }
  std::vector<double> tolerances(graph.outputs.size());
  std::ranges::transform(graph.outputs, tolerances.begin(), [&](const Output& output) { return error[output.value]; });
  return tolerances;
}

std::optional<std::string> find_mismatch(const HostTensor& got, const HostTensor& reference, double tolerance,
                                         const std::function<bool(size_t)>& is_excused) {
  if (got.dtype != reference.dtype || got.shape != reference.shape) {
    return fmt::format("is {}[{}], not {}[{}]", name_of(got.dtype), fmt::join(got.shape, ", "),
                       name_of(reference.dtype), fmt::join(reference.shape, ", "));
  }
  const double scale = is_float(got.dtype) ? root_mean_square(reference) : 0;
  int64_t wrong = 0;
  size_t next = 0;
  std::string first;
  for_each_position(got.shape, [&](const std::vector<int64_t>& at) {
    const Element value = got.values[next];
    const Element wanted = reference.values[next++];
    if (is_float(got.dtype) ? is_close(value.real, wanted.real, tolerance * (std::abs(wanted.real) + scale), got.dtype)
                            : value.integer == wanted.integer) {
      return;
    }
    if (is_excused && is_excused(next - 1)) return;
    if (wrong++ == 0) {
      first = fmt::format("[{}] is {}, not {}", fmt::join(at, ", "), to_string(value, got.dtype),
                          to_string(wanted, got.dtype));
    }
  });
  if (wrong == 0) return std::nullopt;
  return fmt::format("has {} wrong values of {}; {}", wrong, got.values.size(), first);
}

}  // namespace kerf
