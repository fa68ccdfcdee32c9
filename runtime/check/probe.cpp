#include "runtime/check/probe.h"

#include <algorithm>

#include "runtime/capture/profile.h"
#include "runtime/device/driver.h"
#include "runtime/host/host_limits.h"
#include "runtime/host/transfer.h"

namespace kerf::check {
namespace {

constexpr double kMostRealBytes = 512e6;
constexpr int64_t kChunkBytes = 1 << 20;

std::vector<TensorView> views_of(const std::vector<Tensor>& tensors) {
  std::vector<TensorView> views(tensors.size());
  std::ranges::transform(tensors, views.begin(), &Tensor::view);
  return views;
}

void run_sampled(const Device& device, const std::vector<Tensor>& outputs, const std::function<void()>& call) {
  std::vector<CUdeviceptr> addresses;
  std::vector<size_t> sizes;
  for (const Tensor& output : outputs) {
    addresses.push_back(output.address());
    sizes.push_back(output.memory->bytes());
  }
  const Driver& driver = device.driver();
  driver.check(driver.begin_probe(addresses.data(), sizes.data(), sizes.size()), "start a probe");
  try {
    call();
  } catch (const Error&) {
    driver.end_probe();
    throw;
  }
  driver.check(driver.end_probe(), "account for the outputs");
}

void fill(const DeviceMemory& memory, char byte) {
  const std::string chunk(kChunkBytes, byte);
  for (int64_t at = 0; at < memory.bytes(); at += kChunkBytes)
    memory.write(at, std::span(chunk).first(std::min(kChunkBytes, memory.bytes() - at)));
}

// The first of the elements whose bytes are all `byte`.
std::vector<int64_t> find_filled(const Tensor& tensor, char byte) {
  constexpr size_t kEnough = 1 << 16;
  const std::string element(size_of(tensor.dtype), byte);
  std::vector<int64_t> found;
  std::string chunk;
  for (int64_t start = 0; start < tensor.memory->bytes() && found.size() < kEnough; start += kChunkBytes) {
    chunk.resize(std::min(kChunkBytes, tensor.memory->bytes() - start));
    tensor.memory->read(start, chunk);
    for (size_t at = chunk.find(element); at != std::string::npos; at = chunk.find(element, at + 1)) {
      if (at % element.size() == 0) found.push_back((start + static_cast<int64_t>(at)) / std::ssize(element));
    }
  }
  return found;
}

// A result may equal one filling by chance, but not two.
void run_whole(const std::vector<Tensor>& outputs, const std::function<void()>& call) {
  const auto left_after = [&](char byte) {
    for (const Tensor& output : outputs) fill(*output.memory, byte);
    call();
    std::vector<std::vector<int64_t>> left(outputs.size());
    std::ranges::transform(outputs, left.begin(), [&](const Tensor& output) { return find_filled(output, byte); });
    return left;
  };
  const std::vector<std::vector<int64_t>> first = left_after('\xa5');
  if (std::ranges::all_of(first, &std::vector<int64_t>::empty)) return;
  const std::vector<std::vector<int64_t>> second = left_after('\x5a');
  for (size_t at = 0; at < outputs.size(); ++at) {
    const auto in_both = std::ranges::find_if(
        first[at], [&](int64_t position) { return std::ranges::binary_search(second[at], position); });
    if (in_both != first[at].end()) fail("nothing writes element {} of output {}", *in_both, at);
  }
}

void run_on_blank_inputs(const Graph& graph, const SizedCall& call, const std::shared_ptr<Device>& device) {
  const Program& program = call.plan->program;
  Executor executor = call.executor(graph, device);
  const ResolvedCall resolved = resolve(graph, call.spec);
  const std::vector<Tensor> inputs = blank_inputs(executor, resolved);
  std::vector<Tensor> outputs;
  for (const Output& output : program.graph.outputs) {
    const Node& value = program.graph[output.value];
    if (output.updates < 0)
      outputs.push_back(allocate(device, value.dtype, Layout::dense(values_of(value.shape)), 0, output.name));
  }
  const TimeLimit limit(*device, graph.file);
  const auto run = [&] { executor.call(views_of(inputs), resolved.scalars, views_of(outputs)); };
  if (!device->is_emulated()) return run_whole(outputs, run);
  if (call.plan->launches.size() == call.plan->kernels.size()) return run_sampled(*device, outputs, run);
  // A sample's writes stand for those of one kernel only. So shared launches have their bounds checked, and then their
  // kernels run apart.
  run_sampled(*device, {}, run);
  SizedCall apart = call;
  apart.controls.parameter_bytes = 0;
  Executor other = apart.executor(graph, device);
  run_sampled(*device, outputs, [&] { other.call(views_of(inputs), resolved.scalars, views_of(outputs)); });
}

}  // namespace

bool probe(const Graph& graph, const SizedCall& call, const std::shared_ptr<Device>& device) {
  const Program& program = call.plan->program;
  const double size =
      std::max({footprint_of(*call.plan), static_cast<double>(largest_tensor(program)), work_of_dots(program)});
  if (device->is_emulated() ? !can_be_sampled(*call.plan) : size > kMostRealBytes) return false;

  try {
    run_on_blank_inputs(graph, call, device);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("CUDA_ERROR_OUT_OF_MEMORY") == std::string_view::npos) throw;
    return false;
  }
  return true;
}

}  // namespace kerf::check
