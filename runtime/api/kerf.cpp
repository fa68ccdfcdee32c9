#include "kerf/kerf.h"

#include "core/text/text.h"
#include "runtime/api/device_copies.h"
#include "runtime/call/compiled_fusion.h"
#include "runtime/capture/capturing_executor.h"
#include "runtime/environment.h"

namespace kerf {
namespace {

// DLPack has named the first kDLBool since 0.8, and the others kDLFloat8_e4m3fn and kDLFloat8_e5m2 since 1.1.
constexpr uint8_t kBoolCode = 6;
constexpr uint8_t kF8E4M3Code = 10;
constexpr uint8_t kF8E5M2Code = 12;

// In the order of DType.
constexpr std::array<DLDataType, kDTypes> kDlpackTypes = {{{kBoolCode, 8, 1},
                                                           {kDLUInt, 8, 1},
                                                           {kDLInt, 8, 1},
                                                           {kDLInt, 16, 1},
                                                           {kDLInt, 32, 1},
                                                           {kDLInt, 64, 1},
                                                           {kF8E4M3Code, 8, 1},
                                                           {kF8E5M2Code, 8, 1},
                                                           {kDLFloat, 16, 1},
                                                           {kDLBfloat, 16, 1},
                                                           {kDLFloat, 32, 1},
                                                           {kDLFloat, 64, 1}}};

DLDataType to_dlpack(DType type) { return kDlpackTypes[static_cast<int>(type)]; }

bool is_same(DLDataType a, DLDataType b) { return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes; }

DLTensor to_dlpack(const Tensor& tensor, DLDevice device) {
  return {.data = reinterpret_cast<void*>(tensor.memory->address()),
          .device = device,
          .ndim = static_cast<int>(tensor.shape.size()),
          .dtype = to_dlpack(tensor.dtype),
          .shape = const_cast<int64_t*>(tensor.shape.data()),
          .strides = const_cast<int64_t*>(tensor.strides.data())};
}

Element element_of(const Fusion::Number& number, const ScalarInput& scalar) {
  if (const auto* real = std::get_if<double>(&number)) {
    if (!is_float(scalar.dtype)) fail("the scalar '{}' is {}, not a double", scalar.name, name_of(scalar.dtype));
    return {.real = *real};
  }
  const auto* given = std::get_if<int64_t>(&number);
  const Element integer{.integer = given != nullptr ? *given : static_cast<int64_t>(std::get<bool>(number))};
  if (is_float(scalar.dtype)) return convert(integer, DType::kI64, DType::kF64);
  if (convert(integer, DType::kI64, scalar.dtype).integer != integer.integer)
    fail("the scalar '{}' is {}, and {} is not one", scalar.name, name_of(scalar.dtype), integer.integer);
  return integer;
}

const Tensor& output_at(const std::shared_ptr<const void>& outputs, size_t position) {
  const auto* tensors = static_cast<const std::vector<Tensor>*>(outputs.get());
  const size_t count = tensors == nullptr ? 0 : tensors->size();
  if (position >= count) fail("there is no output {}; there are {}", position, count);
  return (*tensors)[position];
}

}  // namespace

// The tensors that a call takes, or those that it gives.
struct TensorList {
  const char* role;
  std::vector<Fusion::Parameter> parameters;
  std::vector<DType> dtypes;
  bool takes_host_memory = false;

  void add(const std::string& name, DType dtype) {
    parameters.push_back({name, to_dlpack(dtype)});
    dtypes.push_back(dtype);
  }

  bool is_reachable(DLDevice tensor, DLDevice fusion) const {
    if (tensor.device_type == kDLCPU) return takes_host_memory;
    if (fusion.device_type == kDLCPU) return tensor.device_type == kDLCUDAHost;
    return tensor.device_type == kDLCUDAManaged ||
           (tensor.device_type == kDLCUDA && tensor.device_id == fusion.device_id);
  }

  void check_count(std::span<const DLTensor> tensors) const {
    if (tensors.size() != dtypes.size()) fail("the fusion has {} {}s, not {}", dtypes.size(), role, tensors.size());
  }

  std::span<const int64_t> shape_of(const DLTensor& tensor, size_t at) const {
    if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr))
      fail("{} '{}' has no shape", role, parameters[at].name);
    return {tensor.shape, static_cast<size_t>(tensor.ndim)};
  }

  // `views` has an entry for each.
  void view(std::span<const DLTensor> tensors, DLDevice device, std::vector<TensorView>& views) const {
    check_count(tensors);
    for (size_t at = 0; at < tensors.size(); ++at) {
      const DLTensor& tensor = tensors[at];
      if (!is_same(tensor.dtype, parameters[at].dtype) || !is_reachable(tensor.device, device))
        reject(tensor, at, device);
      views[at] = {reinterpret_cast<DevicePointer>(tensor.data) + tensor.byte_offset, dtypes[at], shape_of(tensor, at),
                   tensor.strides};
    }
  }

  [[noreturn]] void reject(const DLTensor& tensor, size_t at, DLDevice device) const {
    if (!is_reachable(tensor.device, device)) {
      fail("{} '{}' is on DLPack's device ({}, {}), but the fusion is on ({}, {})", role, parameters[at].name,
           static_cast<int>(tensor.device.device_type), tensor.device.device_id, static_cast<int>(device.device_type),
           device.device_id);
    }
    const auto* known =
        std::ranges::find_if(kDlpackTypes, [&](DLDataType type) { return is_same(type, tensor.dtype); });
    fail("{} '{}' is declared {}, not {}", role, parameters[at].name, name_of(dtypes[at]),
         known != kDlpackTypes.end()
             ? std::string(name_of(static_cast<DType>(known - kDlpackTypes.begin())))
             : fmt::format("DLPack's type ({}, {}, {})", tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes));
  }
};

struct Fusion::State {
  std::shared_ptr<CompiledFusion> compiled;
  DLDevice device{};
  TensorList inputs{"input"};
  TensorList outputs{"output"};
  std::vector<Parameter> scalars;
};

Fusion::Fusion(std::string_view text, const FusionOptions& options) : state_(std::make_shared<State>()) {
  Graph graph = parse_fusion(text, options.name);
  for (const NodeId id : graph.inputs) state_->inputs.add(graph[id].name, graph[id].dtype);
  for (const ScalarInput& scalar : graph.scalars) state_->scalars.push_back({scalar.name, to_dlpack(scalar.dtype)});
  for (const Output& output : graph.outputs) {
    if (output.updates < 0) {
      state_->outputs.add(output.name, graph[output.value].dtype);
    } else {
      state_->inputs.parameters[output.updates].is_updated = true;
    }
  }
  std::shared_ptr<Device> device = Device::open(options.device);
  state_->device = {device->is_cpu() ? kDLCPU : kDLCUDA, device->ordinal()};
  state_->inputs.takes_host_memory = state_->outputs.takes_host_memory = device->is_cpu() || device->is_emulated();
  state_->compiled = std::make_shared<CompiledFusion>(std::move(graph), std::move(device), environment::controls(),
                                                      options.max_variants);
}

const std::vector<Fusion::Parameter>& Fusion::inputs() const { return state_->inputs.parameters; }

const std::vector<Fusion::Parameter>& Fusion::scalars() const { return state_->scalars; }

const std::vector<Fusion::Parameter>& Fusion::outputs() const { return state_->outputs.parameters; }

std::vector<std::vector<int64_t>> Fusion::output_shapes(std::span<const DLTensor> inputs) const {
  state_->inputs.check_count(inputs);
  std::vector<Layout> layouts;
  for (const DLTensor& input : inputs) {
    const std::span<const int64_t> shape = state_->inputs.shape_of(input, layouts.size());
    layouts.push_back(Layout::dense({shape.begin(), shape.end()}));
  }
  const Graph& graph = state_->compiled->graph();
  const SymbolValues symbols = bind_symbols(graph, layouts);
  std::vector<std::vector<int64_t>> shapes;
  for (const Output& output : graph.outputs) {
    if (output.updates < 0) shapes.push_back(values_of(bind_all(graph[output.value].shape, symbols)));
  }
  return shapes;
}

void Fusion::allow_compiling(bool allowed) { state_->compiled->allow_compiling(allowed); }

void Fusion::check_replays() const { state_->compiled->deferred_faults().check(); }

size_t Fusion::Outputs::size() const {
  return tensors_ == nullptr ? 0 : static_cast<const std::vector<Tensor>*>(tensors_.get())->size();
}

DLTensor Fusion::Outputs::operator[](size_t position) const {
  return to_dlpack(output_at(tensors_, position), device_);
}

DLManagedTensor* Fusion::Outputs::share(size_t position) const {
  struct Shared {
    Tensor tensor;
    DLManagedTensor managed{};
  };
  auto* shared = new Shared{output_at(tensors_, position)};
  shared->managed = {to_dlpack(shared->tensor, device_), shared,
                     [](DLManagedTensor* self) { delete static_cast<Shared*>(self->manager_ctx); }};
  return &shared->managed;
}

struct Fusion::Executor::State {
  std::shared_ptr<const Fusion::State> fusion;
  kerf::Executor executor = capturing_executor(fusion->compiled);
  std::vector<TensorView> inputs = std::vector<TensorView>(fusion->inputs.dtypes.size());
  std::vector<TensorView> outputs = std::vector<TensorView>(fusion->outputs.dtypes.size());
  std::vector<Element> scalars = std::vector<Element>(fusion->scalars.size());

  void take(std::span<const DLTensor> tensors, std::span<const Number> numbers) {
    fusion->inputs.view(tensors, fusion->device, inputs);
    if (numbers.size() != scalars.size()) fail("the fusion has {} scalars, not {}", scalars.size(), numbers.size());
    for (size_t at = 0; at < numbers.size(); ++at)
      scalars[at] = element_of(numbers[at], fusion->compiled->graph().scalars[at]);
  }

  // `call` is told whether it works on copies.
  template <class Call>
  void with_copies(std::span<const DLTensor> given_inputs, std::span<const DLTensor> given_outputs, Call call) {
    const std::shared_ptr<Device>& device = fusion->compiled->device();
    if (!device->is_emulated()) return call(false);
    std::vector<TensorView*> read;
    std::vector<TensorView*> written;
    for (size_t at = 0; at < given_inputs.size(); ++at) {
      if (given_inputs[at].device.device_type == kDLCPU)
        (fusion->inputs.parameters[at].is_updated ? written : read).push_back(&inputs[at]);
    }
    for (size_t at = 0; at < given_outputs.size(); ++at) {
      if (given_outputs[at].device.device_type == kDLCPU) written.push_back(&outputs[at]);
    }
    if (read.empty() && written.empty()) return call(false);
    const DeviceCopies copies(device, executor.queue(), read, written);
    call(true);
    copies.copy_back();
  }
};

Fusion::Executor::Executor(const Fusion& fusion) : state_(new State{fusion.state_}) {}
Fusion::Executor::Executor(Executor&&) noexcept = default;
Fusion::Executor& Fusion::Executor::operator=(Executor&&) noexcept = default;
Fusion::Executor::~Executor() = default;

void Fusion::Executor::set_threads(int threads) { state_->executor.set_threads(threads); }

void Fusion::Executor::set_stream(void* stream) { state_->executor.set_stream(stream); }

Fusion::Outputs Fusion::Executor::run(std::span<const DLTensor> inputs, std::span<const Number> scalars) {
  state_->take(inputs, scalars);
  Outputs outputs;
  state_->with_copies(inputs, {},
                      [&](bool) { outputs.tensors_ = state_->executor.call(state_->inputs, state_->scalars); });
  outputs.device_ = state_->fusion->device;
  return outputs;
}

void Fusion::Executor::run(std::span<const DLTensor> inputs, std::span<const Number> scalars,
                           std::span<const DLTensor> outputs) {
  state_->take(inputs, scalars);
  state_->fusion->outputs.view(outputs, state_->fusion->device, state_->outputs);
  state_->with_copies(inputs, outputs,
                      [&](bool) { state_->executor.call(state_->inputs, state_->scalars, state_->outputs); });
}

void Fusion::Executor::run(std::span<const DLTensor> inputs, std::span<const Number> scalars,
                           std::span<const DLTensor> outputs, const std::function<void*(int64_t bytes)>& workspace) {
  if (!workspace) fail("the workspace function is empty");
  state_->take(inputs, scalars);
  state_->fusion->outputs.view(outputs, state_->fusion->device, state_->outputs);
  // A caller with host tensors has no allocator for the emulator's memory.
  std::optional<DeviceMemory> own;
  const auto allocate_own = [&](int64_t bytes) {
    return reinterpret_cast<void*>(own.emplace(state_->executor.device(), bytes, "intermediate results").address());
  };
  state_->with_copies(inputs, outputs, [&](bool is_copied) {
    if (is_copied) return state_->executor.call(state_->inputs, state_->scalars, state_->outputs, allocate_own);
    state_->executor.call(state_->inputs, state_->scalars, state_->outputs, workspace);
  });
}

Fusion::Executor::Costs Fusion::Executor::last_call() const {
  const CallCosts& costs = state_->executor.last_call();
  return {costs.compiled, costs.allocations, costs.is_general};
}

}  // namespace kerf
