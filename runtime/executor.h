// Runs one fusion on one device, for any sizes and layouts. Not for several threads at once.
//
// A call with new layouts is planned afresh, so its kernels never depend on the calls before it. A kernel is then
// reused if its source is the same text, which makes a stale assumption impossible.
#pragma once

#include <unordered_map>

#include "runtime/device.h"
#include "schedulers/plan.h"

namespace kerf {

struct Tensor {
  std::shared_ptr<DeviceMemory> memory;
  int64_t offset = 0;  // in elements, as the strides are
  DType dtype = DType::kF32;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;

  DevicePointer address() const { return memory->address() + offset * size_of(dtype); }
};

// Of a tensor that starts `offset` elements into its memory.
int alignment_at(int64_t offset, DType dtype);

struct CallResult {
  // One for each of the graph's outputs; for an update, the input itself. The kernels may still be running.
  std::vector<Tensor> outputs;
  std::shared_ptr<const Plan> plan;
  // Those of the plan. They live as long as the executor.
  std::vector<DeviceKernel*> kernels;
  // Kernels that no earlier call had loaded, and requests for output and workspace memory.
  int compiled = 0;
  int allocations = 0;
};

class Executor {
 public:
  Executor(Graph graph, std::shared_ptr<Device> device, Controls controls);

  const Graph& graph() const { return graph_; }
  const std::shared_ptr<Device>& device() const { return device_; }

  // The kernels of a call with these layouts, which are captured but neither compiled nor run.
  std::shared_ptr<const Plan> plan(const std::vector<Layout>& inputs);

  // An output's memory is used again by a later call only once the caller has let go of it. A repeat, as when a call is
  // timed, is not captured again.
  CallResult run(const std::vector<Tensor>& inputs, std::span<const Element> scalars, bool is_repeat = false);

 private:
  struct Variant {
    std::shared_ptr<const Plan> plan;
    std::vector<DeviceKernel*> kernels;
    // A fault word, then the counters of each kernel. They are the variant's own because they carry state.
    std::unique_ptr<DeviceMemory> words;
  };
  struct Call;

  Variant& variant_for(const std::vector<Layout>& inputs, bool is_repeat);
  void load(Variant& variant, CallResult& result);
  const std::shared_ptr<DeviceMemory>& reserve(std::shared_ptr<DeviceMemory>& slot, int64_t bytes,
                                               std::string_view purpose, CallResult& result);
  DevicePointer address_of(const Buffer& buffer, Call& call);
  void launch(const PlannedKernel& planned, DeviceKernel& kernel, Call& call);

  const Graph graph_;
  const std::shared_ptr<Device> device_;
  const Controls controls_;
  const bool capturing_;
  std::map<std::vector<Layout>, Variant> variants_;
  std::unordered_map<std::string, std::unique_ptr<DeviceKernel>> kernels_;
  std::vector<std::shared_ptr<DeviceMemory>> outputs_;
  std::vector<std::shared_ptr<DeviceMemory>> intermediates_;
  std::shared_ptr<DeviceMemory> workspace_;
};

}  // namespace kerf
