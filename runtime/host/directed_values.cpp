#include "runtime/host/directed_values.h"

#include "core/reference/reference.h"
#include "core/support/words.h"
#include "core/text/text.h"
#include "runtime/host/call_spec.h"
#include "runtime/host/sample_data.h"

namespace kerf {
namespace {

// The formula is itself a small fusion.
HostTensor values_from(const std::string& formula, const Graph& graph, NodeId input, const SymbolValues& symbols) {
  const std::vector<int64_t> shape = values_of(bind_all(graph[input].shape, symbols));
  const DType type = graph[input].dtype;
  const Graph small = parse_fusion(fmt::format("input normal: f64[{0}]\n"
                                               "input sample: {4}[{0}]\n"
                                               "uniform = cast(rand([{0}], 7), f64)\n"
                                               "position = reshape(iota({1}), [{0}])\n"
                                               "values = expand(cast({2}, {3}), [{0}])\n"
                                               "output values",
                                               fmt::join(shape, ", "), element_count(shape), formula, name_of(type),
                                               name_of(is_f8(type) ? DType::kF32 : type)),
                                   fmt::format("<values of {}>", graph[input].name));
  const std::vector<bool> is_read = live_nodes(small);
  std::vector<HostTensor> samples(2, {.shape = shape});
  if (is_read[small.inputs[0]]) samples[0] = sample_tensor(small, small.inputs[0], {});
  if (is_read[small.inputs[1]]) samples[1] = sample_tensor(graph, input, symbols);
  return std::move(evaluate(small, samples, {})[0]);
}

}  // namespace

Formulas formulas_of(std::string_view text) {
  Formulas formulas;
  for (const std::string& directive : directives_of(text, "values")) {
    const auto [name, formula] = split_setting(directive, "values");
    formulas[name] = trimmed(formula);
  }
  return formulas;
}

std::map<std::string, HostTensor> directed_values(const Formulas& formulas, const Graph& graph,
                                                  const SymbolValues& symbols) {
  std::map<std::string, HostTensor> tensors;
  for (const auto& [name, formula] : formulas) {
    const auto input = std::ranges::find(graph.inputs, name, [&](NodeId id) { return graph[id].name; });
    if (input == graph.inputs.end()) fail("there are values for '{}', which is no input", name);
    tensors[name] = values_from(formula, graph, *input, symbols);
  }
  return tensors;
}

}  // namespace kerf
