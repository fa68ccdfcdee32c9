#include "runtime/executor.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <future>
#include <numeric>

#include "runtime/capture.h"

namespace kerf {
namespace {

// Plans are cheap to make again, so the table is simply emptied when it is full.
constexpr size_t kMaxVariants = 256;
constexpr int kWordBytes = 4;

// Calls work(0) to work(count - 1) on as many threads as there are cores.
void side_by_side(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t at = next++; at < count; at = next++) work(at);
  };
  std::vector<std::future<void>> others;
  while (others.size() + 1 < std::min<size_t>(count, std::thread::hardware_concurrency()))
    others.push_back(std::async(std::launch::async, drain));
  drain();
  for (std::future<void>& other : others) other.get();
}

bool has_argument(const PlannedKernel& kernel, loops::Argument::Kind kind) {
  return std::ranges::count(kernel.source.arguments, kind, &loops::Argument::kind) > 0;
}

std::vector<Layout> layouts_of(const Graph& graph, const std::vector<Tensor>& inputs) {
  if (inputs.size() != graph.inputs.size())
    fail("the fusion takes {} tensors, not {}", graph.inputs.size(), inputs.size());
  std::vector<Layout> layouts;
  for (size_t at = 0; at < inputs.size(); ++at) {
    const Tensor& tensor = inputs[at];
    const Node& declared = graph[graph.inputs[at]];
    if (tensor.dtype != declared.dtype)
      fail("input '{}' is declared {}, not {}", declared.name, name_of(declared.dtype), name_of(tensor.dtype));
    if (tensor.strides.size() != tensor.shape.size()) fail("input '{}' needs a stride for each axis", declared.name);
    layouts.push_back({tensor.shape, tensor.strides, alignment_at(tensor.offset, tensor.dtype)});
    const int64_t lowest = tensor.offset - layouts.back().span_before();
    if (lowest < 0 || lowest + layouts.back().span() > tensor.memory->bytes() / size_of(tensor.dtype)) {
      fail("input '{}' reaches outside its {} bytes of memory", declared.name, tensor.memory->bytes());
    }
  }
  return layouts;
}

// Kernels take their pointers to be distinct wherever one is written.
void check_updates_are_apart(const Graph& graph, const std::vector<Tensor>& inputs,
                             const std::vector<Layout>& layouts) {
  const auto begin_of = [&](size_t at) {
    return inputs[at].address() - layouts[at].span_before() * size_of(inputs[at].dtype);
  };
  const auto end_of = [&](size_t at) { return begin_of(at) + layouts[at].span() * size_of(inputs[at].dtype); };
  for (const Output& output : graph.outputs) {
    for (size_t other = 0; output.updates >= 0 && other < inputs.size(); ++other) {
      const auto updated = static_cast<size_t>(output.updates);
      if (other != updated && std::max(begin_of(other), begin_of(updated)) < std::min(end_of(other), end_of(updated))) {
        fail("input '{}' is updated, so it must not overlap input '{}'", output.name, graph[graph.inputs[other]].name);
      }
    }
  }
}

}  // namespace

struct Executor::Call {
  const std::vector<Tensor>& inputs;
  const Graph& graph;
  std::vector<Element> numbers;
  CallResult& result;
  std::map<NodeId, DevicePointer> intermediates;
  DevicePointer fault = 0;
  DevicePointer counters = 0;
};

int alignment_at(int64_t offset, DType dtype) {
  return static_cast<int>(std::gcd<int64_t>(offset % kMaxAccessBytes * size_of(dtype), kMaxAccessBytes));
}

Executor::Executor(Graph graph, std::shared_ptr<Device> device, Controls controls)
    : graph_(std::move(graph)),
      device_(std::move(device)),
      controls_(std::move(controls)),
      capturing_(is_capturing()),
      outputs_(graph_.outputs.size()) {}

Executor::Variant& Executor::variant_for(const std::vector<Layout>& inputs, bool is_repeat) {
  auto found = variants_.find(inputs);
  if (found == variants_.end()) {
    auto plan = std::make_shared<const Plan>(make_plan(graph_, inputs, device_->target(), controls_));
    if (variants_.size() == kMaxVariants) variants_.clear();
    found = variants_.emplace(inputs, Variant{std::move(plan)}).first;
  }
  if (capturing_ && !is_repeat) capture(graph_, *found->second.plan, device_->target());
  return found->second;
}

std::shared_ptr<const Plan> Executor::plan(const std::vector<Layout>& inputs) {
  return variant_for(inputs, false).plan;
}

void Executor::load(Variant& variant, CallResult& result) {
  std::vector<const PlannedKernel*> missing;
  for (const PlannedKernel& planned : variant.plan->kernels) {
    if (kernels_[planned.source.text] == nullptr &&
        std::ranges::none_of(missing, [&](const auto* other) { return other->source.text == planned.source.text; }))
      missing.push_back(&planned);
  }
  side_by_side(missing.size(), [&](size_t at) {
    kernels_.at(missing[at]->source.text) = device_->load(missing[at]->name, missing[at]->source.text);
  });
  result.compiled = static_cast<int>(missing.size());
  std::vector<DeviceKernel*> kernels;
  int64_t counters = 0;
  bool can_fault = false;
  for (const PlannedKernel& planned : variant.plan->kernels) {
    kernels.push_back(kernels_[planned.source.text].get());
    counters += planned.launch.counters;
    can_fault = can_fault || has_argument(planned, loops::Argument::Kind::kFault);
  }
  if (counters > 0 || can_fault) {
    variant.words = std::make_unique<DeviceMemory>(device_, (1 + counters) * kWordBytes, "counters");
    variant.words->clear();
    ++result.allocations;
  }
  variant.kernels = std::move(kernels);
}

const std::shared_ptr<DeviceMemory>& Executor::reserve(std::shared_ptr<DeviceMemory>& slot, int64_t bytes,
                                                       std::string_view purpose, CallResult& result) {
  if (slot == nullptr || slot.use_count() > 1 || slot->bytes() < bytes) {
    slot.reset();
    slot = std::make_shared<DeviceMemory>(device_, bytes, purpose);
    result.allocations += bytes > 0 ? 1 : 0;
  }
  return slot;
}

DevicePointer Executor::address_of(const Buffer& buffer, Call& call) {
  if (buffer.role == Buffer::Role::kInput) return call.inputs[buffer.id].address();
  if (buffer.role == Buffer::Role::kOutput) return call.result.outputs[buffer.id].address();
  const auto [entry, is_new] = call.intermediates.try_emplace(buffer.id);
  if (is_new) {
    intermediates_.resize(std::max(intermediates_.size(), call.intermediates.size()));
    entry->second =
        reserve(intermediates_[call.intermediates.size() - 1], buffer.bytes(), buffer.name, call.result)->address();
  }
  return entry->second;
}

void Executor::launch(const PlannedKernel& planned, DeviceKernel& kernel, Call& call) {
  using Kind = loops::Argument::Kind;
  std::vector<std::array<DevicePointer, 2>> values(planned.source.arguments.size());
  std::vector<void*> pointers;
  for (const loops::Argument& argument : planned.source.arguments) {
    std::array<DevicePointer, 2>& value = values[pointers.size()];
    pointers.push_back(value.data());
    switch (argument.kind) {
      case Kind::kBuffer: value[0] = address_of(argument.buffer, call); break;
      case Kind::kWorkspace: value[0] = workspace_->address() + argument.offset; break;
      case Kind::kCounters: value[0] = call.counters; break;
      case Kind::kFault: value[0] = call.fault; break;
      case Kind::kNumber:
        write_element(value.data(), argument.dtype,
                      convert(call.numbers[argument.node], call.graph[argument.node].dtype, argument.dtype));
        break;
      case Kind::kConstant: std::memcpy(value.data(), argument.constant.data(), sizeof argument.constant); break;
    }
  }
  kernel.launch(planned.launch, pointers.data(), {});
  call.counters += planned.launch.counters * kWordBytes;
}

CallResult Executor::run(const std::vector<Tensor>& inputs, std::span<const Element> scalars, bool is_repeat) {
  const std::vector<Layout> layouts = layouts_of(graph_, inputs);
  check_updates_are_apart(graph_, inputs, layouts);
  Variant& variant = variant_for(layouts, is_repeat);
  const Plan& plan = *variant.plan;
  const Graph& graph = plan.program.graph;
  CallResult result{.plan = variant.plan};
  Call call{inputs, graph, evaluate_numbers(graph, plan.program.symbols, scalars), result};

  for (size_t at = 0; at < graph.outputs.size(); ++at) {
    const Output& output = graph.outputs[at];
    if (output.updates >= 0) {
      result.outputs.push_back(inputs[output.updates]);
      continue;
    }
    const DType dtype = graph[output.value].dtype;
    Layout layout = Layout::dense(values_of(graph[output.value].shape));
    result.outputs.push_back({reserve(outputs_[at], layout.span() * size_of(dtype), output.name, result), 0, dtype,
                              std::move(layout.shape), std::move(layout.strides)});
  }
  if (variant.kernels.size() != plan.kernels.size()) load(variant, result);
  result.kernels = variant.kernels;
  int64_t workspace = 0;
  for (const PlannedKernel& kernel : plan.kernels) workspace = std::max(workspace, kernel.launch.workspace_bytes);
  reserve(workspace_, workspace, "partial results", result);
  if (variant.words != nullptr) {
    call.fault = variant.words->address();
    call.counters = call.fault + kWordBytes;
  }

  for (size_t at = 0; at < plan.kernels.size(); ++at) {
    launch(plan.kernels[at], *variant.kernels[at], call);
    if (!has_argument(plan.kernels[at], loops::Argument::Kind::kFault)) continue;
    NodeId culprit = 0;
    variant.words->read(0, {reinterpret_cast<char*>(&culprit), sizeof culprit});
    if (culprit == 0) continue;
    variant.words->clear();
    const Node& lookup = graph[culprit];
    throw Error(graph.file, lookup.location,
                fmt::format("an index of '{}' is out of range; it must be from 0 to {}", info(lookup.op).name,
                            graph[lookup.operands[0]].shape[lookup.axes[0]].value() - 1));
  }
  return result;
}

}  // namespace kerf
