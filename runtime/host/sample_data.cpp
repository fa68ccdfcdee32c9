#include "runtime/host/sample_data.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/graph/call.h"
#include "core/reference/philox.h"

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

bool takes_indices(Op op) { return is_lookup(op) || is_scatter(op); }

bool passes_indices_on(Op op) {
  return moves_elements(op) || op == Op::kCast || op == Op::kFull || op == Op::kWhere || op == Op::kMaximum ||
         op == Op::kMinimum || op == Op::kRelu || op == Op::kAbs;
}

// The extent of the shortest axis that the input picks from, directly or through ops that move, convert or bound it.
int64_t integers_for(const Graph& graph, NodeId input, DType dtype, const SymbolValues& symbols) {
  std::optional<int64_t> range;
  std::vector<bool> carries(graph.nodes.size());
  carries[input] = true;
  for (NodeId id = input + 1; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!takes_indices(node.op)) {
      carries[id] = passes_indices_on(node.op) &&
                    std::ranges::any_of(node.operands, [&](NodeId operand) { return carries[operand]; });
      continue;
    }
    carries[id] = carries[node.operands[0]] || (node.op == Op::kScatter && carries[node.operands[2]]);
    if (carries[node.operands[1]])
      range = std::min(range.value_or(INT64_MAX), graph[node.operands[0]].shape[node.axis()].bind(symbols).value());
  }
  return std::clamp<int64_t>(
      range.value_or(kSmallIntegers), 1,
      dtype == DType::kBool || is_float(dtype) ? INT64_MAX : identity_of(Op::kMin, dtype).integer);
}

bool decides_an_index(const Graph& graph, NodeId input) {
  std::vector<bool> follows(graph.nodes.size());
  follows[input] = true;
  for (NodeId id = input + 1; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (takes_indices(node.op) && follows[node.operands[1]]) return true;
    // A position is in range whatever the values.
    follows[id] = !finds_position(node.op) && node.op != Op::kArgSort &&
                  std::ranges::any_of(node.operands, [&](NodeId operand) { return follows[operand]; });
  }
  return false;
}

}  // namespace

HostTensor sample_tensor(const Graph& graph, NodeId input, const SymbolValues& symbols) {
  const Node& node = graph[input];
  const int64_t integers = integers_for(graph, input, node.dtype, symbols);
  HostTensor tensor{node.dtype, values_of(bind_all(node.shape, symbols))};
  tensor.values.resize(element_count(tensor.shape));
  for (int64_t at = 0; at < std::ssize(tensor.values); ++at)
    tensor.values[at] = draw(node.dtype, node.name, at, integers);
  return tensor;
}

std::vector<char> sample_bytes(const Graph& graph, NodeId id, int64_t count) {
  if (decides_an_index(graph, id)) return {};
  const Node& input = graph[id];
  std::vector<char> bytes(count * size_of(input.dtype));
  for (int64_t at = 0; at < count; ++at)
    write_element(&bytes[at * size_of(input.dtype)], input.dtype, draw(input.dtype, input.name, at, kSmallIntegers));
  return bytes;
}

Element sample_scalar(const Graph& graph, const ScalarInput& scalar, const SymbolValues& symbols) {
  const auto id = static_cast<NodeId>(std::ranges::find(graph.nodes, scalar.name, &Node::name) - graph.nodes.begin());
  if (!is_float(scalar.dtype))
    return draw(scalar.dtype, scalar.name, 0, integers_for(graph, id, scalar.dtype, symbols));
  return {.real = static_cast<double>(1 + draw(DType::kI64, scalar.name, 0, 99).integer) / 101};
}

}  // namespace kerf
