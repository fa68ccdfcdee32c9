#include "runtime/check/values.h"

#include <cmath>

#include "core/reference/reference.h"
#include "core/reference/tolerance.h"
#include "runtime/check/oracle.h"
#include "runtime/check/resizing.h"
#include "runtime/environment.h"

namespace kerf::check {
namespace {

// The oracle keeps 16 bytes for each.
constexpr double kMostEnclosedValues = 1 << 27;

}  // namespace

std::vector<std::string> against_reference(const Graph& graph, const HostCall& call, std::optional<double> tolerance) {
  if (!environment::computes_values()) return {};
  const std::vector<HostTensor> wanted = evaluate(graph, call.inputs, call.scalars);
  const std::vector<double> tolerances = tolerances_of(graph);
  std::vector<Enclosure> nodes;
  std::vector<std::string> faults;
  for (size_t at = 0; at < wanted.size(); ++at) {
    const HostTensor& got = call.outputs[at];
    const auto is_excused = [&](size_t position) {
      if (tolerance || value_count(call.plan->program) > kMostEnclosedValues) return false;
      if (nodes.empty()) nodes = enclose(graph, call.inputs, call.scalars, Allowance::kUsual);
      const Range range = nodes[graph.outputs[at].value].ranges[position];
      // An integer is excused only where the rounding of a float decides between two neighbours.
      const bool is_sharp = is_float(got.dtype)
                                ? std::isfinite(range.high.real - range.low.real)
                                : !is_anything(range, got.dtype) && range.low.integer >= range.high.integer - 1;
      return is_sharp && contains(cast(range, computed_as(got.dtype), got.dtype), got.values[position], got.dtype);
    };
    if (const auto fault = find_mismatch(got, wanted[at], tolerance.value_or(tolerances[at]), is_excused))
      faults.push_back(fmt::format("'{}' {}", graph.outputs[at].name, *fault));
  }
  return faults;
}

}  // namespace kerf::check
