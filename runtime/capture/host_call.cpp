#include "runtime/capture/host_call.h"

#include <bit>
#include <cmath>

#include "runtime/capture/profile.h"
#include "runtime/environment.h"
#include "runtime/host/host_limits.h"
#include "runtime/host/transfer.h"

namespace kerf {
namespace {

// Floats may be rounded to the declared type. Anything else must survive the conversion.
HostTensor as_declared(HostTensor tensor, const Node& input) {
  if (kind_of(tensor.dtype) > kind_of(input.dtype)) {
    fail("input '{}' is declared {}, but its values are {}", input.name, name_of(input.dtype), name_of(tensor.dtype));
  }
  for (Element& value : tensor.values) {
    // A cast would saturate it.
    if (input.dtype == DType::kF8E5M2 && is_float(tensor.dtype) && std::isinf(value.real)) continue;
    const Element converted = convert(value, tensor.dtype, input.dtype);
    if (!is_float(input.dtype) && converted.integer != value.integer) {
      fail("input '{}' is declared {}, but holds {}", input.name, name_of(input.dtype), value.integer);
    }
    value = converted;
  }
  tensor.dtype = input.dtype;
  return tensor;
}

bool same_values(const HostTensor& a, const HostTensor& b) {
  return std::ranges::equal(a.values, b.values, [&](Element x, Element y) {
    return std::bit_cast<int64_t>(x) == std::bit_cast<int64_t>(y) ||
           (is_float(a.dtype) && std::isnan(x.real) && std::isnan(y.real));
  });
}

// Running out of memory would take minutes, and may end with the process killed.
void check_host_holds(const Graph& graph, const SymbolValues& symbols, const Device& device) {
  constexpr int kTransferBytes = 16;  // For each element of the one tensor that is being copied.
  const bool is_on_host = device.is_emulated() || device.target().cpu;
  std::vector<NodeId> tensors = graph.inputs;
  for (const Output& output : graph.outputs) tensors.push_back(output.value);
  double bytes = 0;
  double largest = 0;
  for (const NodeId id : tensors) {
    const double elements = element_count(values_of(bind_all(graph[id].shape, symbols)));
    bytes += elements * (sizeof(Element) + (is_on_host ? size_of(graph[id].dtype) : 0));
    largest = std::max(largest, elements);
  }
  bytes += largest * kTransferBytes;
  if (const double limit = host_memory_bytes(); bytes > limit) {
    fail("the tensors are too large for the host: their values need {:.1f} GB of its memory, and it has {:.1f} GB",
         bytes / 1e9, limit / 1e9);
  }
}

CallResult run_to_the_end(Executor& executor, const std::vector<Tensor>& tensors, const std::vector<Element>& scalars) {
  const TimeLimit limit(*executor.device(), executor.graph().file);
  CallResult result = executor.run(tensors, scalars);
  executor.device()->synchronize();
  return result;
}

}  // namespace

HostCall call_from_host(Executor& executor, const CallSpec& spec, const InputSampler& sample) {
  const Graph& graph = executor.graph();
  const ResolvedCall resolved = resolve(graph, spec);
  if (!environment::computes_values()) return {.plan = survey_call(executor, resolved)};

  HostCall call{.scalars = resolved.scalars};
  std::vector<Tensor> tensors;
  for (size_t at = 0; at < graph.inputs.size(); ++at) {
    const Node& input = graph[graph.inputs[at]];
    tensors.push_back(allocate(executor.device(), input.dtype, resolved.layouts[at], resolved.offsets[at], input.name));
  }
  check_host_holds(graph, resolved.symbols, *executor.device());
  for (size_t at = 0; at < graph.inputs.size(); ++at) {
    const Node& input = graph[graph.inputs[at]];
    const auto given = spec.tensors.find(input.name);
    HostTensor values = given != spec.tensors.end() ? as_declared(given->second, input)
                                                    : sample(graph, graph.inputs[at], resolved.symbols);
    upload(values, tensors[at]);
    if (resolved.layouts[at].may_overlap()) {
      HostTensor stored = download(tensors[at]);
      if (given != spec.tensors.end() && !same_values(values, stored)) {
        fail("input '{}' has different values at positions that its strides make one element", input.name);
      }
      values = std::move(stored);
    }
    call.inputs.push_back(std::move(values));
  }

  const CallResult result = run_to_the_end(executor, tensors, call.scalars);
  for (const Tensor& output : result.outputs) call.outputs.push_back(download(output));
  call.plan = result.plan;
  call.compiled = result.compiled;
  call.allocations = result.allocations;
  call.is_general = result.is_general;
  return call;
}

}  // namespace kerf
