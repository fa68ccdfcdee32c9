#include "runtime/sample_data.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/call.h"
#include "core/philox.h"

namespace kerf {
namespace {

constexpr int64_t kSmallIntegers = 10;

Element draw(DType dtype, const std::string& name, int64_t position, int64_t integers) {
  const uint64_t seed = XXH3_64bits(name.data(), name.size());
  const auto words = philox({static_cast<uint32_t>(position), static_cast<uint32_t>(position >> 32), 0, 0},
                            {static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)});
  if (!is_float(dtype)) {
    const uint64_t bits = uint64_t{words[0]} << 32 | words[1];
    return {.integer = static_cast<int64_t>(bits % (dtype == DType::kBool ? 2 : integers))};
  }
  // Box and Muller.
  const double radius = std::sqrt(-2 * std::log((words[0] + 0.5) * 0x1p-32));
  return convert({.real = radius * std::cos(words[1] * 0x1p-31 * std::numbers::pi)}, DType::kF64, dtype);
}

// The shortest axis that the input picks from, directly or through ops that only move or convert its elements.
std::optional<int64_t> index_range(const Graph& graph, NodeId input, const SymbolValues& symbols) {
  std::optional<int64_t> range;
  std::vector<bool> carries(graph.nodes.size());
  carries[input] = true;
  for (NodeId id = input + 1; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool is_lookup = node.op == Op::kGather || node.op == Op::kIndexSelect;
    if (is_lookup && carries[node.operands[1]]) {
      range = std::min(range.value_or(INT64_MAX), graph[node.operands[0]].shape[node.axes[0]].bind(symbols).value());
    }
    if (node.op < Op::kReshape && node.op != Op::kCast && node.op != Op::kWhere) continue;
    carries[id] = is_lookup ? carries[node.operands[0]]
                            : std::ranges::any_of(node.operands, [&](NodeId operand) { return carries[operand]; });
  }
  return range;
}

}  // namespace

HostTensor sample_tensor(const Graph& graph, NodeId input, const SymbolValues& symbols) {
  const Node& node = graph[input];
  const int64_t integers = std::clamp<int64_t>(index_range(graph, input, symbols).value_or(kSmallIntegers), 1,
                                               node.dtype == DType::kI32 ? INT32_MAX : INT64_MAX);
  HostTensor tensor{node.dtype, values_of(bind_all(node.shape, symbols))};
  tensor.values.resize(element_count(tensor.shape));
  for (int64_t at = 0; at < std::ssize(tensor.values); ++at)
    tensor.values[at] = draw(node.dtype, node.name, at, integers);
  return tensor;
}

Element sample_scalar(const ScalarInput& scalar) {
  if (!is_float(scalar.dtype)) return draw(scalar.dtype, scalar.name, 0, kSmallIntegers);
  return {.real = static_cast<double>(1 + draw(DType::kI64, scalar.name, 0, 99).integer) / 101};
}

}  // namespace kerf
