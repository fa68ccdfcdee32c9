#include "runtime/capture/profile.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/call/compiled_fusion.h"
#include "runtime/capture/capture.h"
#include "runtime/capture/capturing_executor.h"
#include "runtime/compile/nvrtc.h"
#include "runtime/device/cuda_context.h"
#include "runtime/environment.h"
#include "runtime/host/host_limits.h"
#include "runtime/host/sample_data.h"
#include "runtime/host/transfer.h"

namespace kerf {
namespace {

constexpr int kSamples = 21;
// Overwriting this many times the L2 cache empties it, and keeps the GPU busy while the host queues the call.
constexpr int kFlushFactor = 8;

// On a CPU, short calls are timed in batches, and long ones fewer times.
constexpr double kLeastBatchUs = 200;
constexpr double kEnoughUs = 50'000;
constexpr size_t kFewestSamples = 3;

// Indices that were all zero would find every row in the cache.
constexpr int64_t kMaxSampledIndices = 1 << 22;
// Other inputs repeat this many values. On zeros, functions take their shortcuts and no maximum ever rises.
constexpr int64_t kPatternElements = 1 << 13;
constexpr size_t kBytesOfOneWrite = 4 << 20;

void fill_with(std::vector<char> pattern, const DeviceMemory& memory, const Device& device) {
  if (pattern.empty() || memory.bytes() == 0) return;
  if (device.is_emulated()) {
    const Driver& driver = device.driver();
    const auto repeat = driver.library.require<CUresult(CUdeviceptr, const void*, size_t)>("kerfEmuRepeat");
    return driver.check(repeat(memory.address(), pattern.data(), pattern.size()), "fill an input");
  }
  while (pattern.size() < std::min<size_t>(kBytesOfOneWrite, memory.bytes())) {
    pattern.resize(2 * pattern.size());
    std::copy_n(pattern.data(), pattern.size() / 2, pattern.data() + pattern.size() / 2);
  }
  for (int64_t at = 0; at < memory.bytes(); at += std::ssize(pattern))
    memory.write(at, std::span(pattern).first(std::min(std::ssize(pattern), memory.bytes() - at)));
}

class Event {
 public:
  explicit Event(const Driver& driver) : driver_(driver) {
    driver.check(driver.cuEventCreate(&event_, CU_EVENT_DEFAULT), "make an event");
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { driver_.cuEventDestroy(event_); }

  void record() const { driver_.check(driver_.cuEventRecord(event_, nullptr), "record an event"); }

  double microseconds_since(const Event& start) const {
    float milliseconds = 0;
    driver_.check(driver_.cuEventSynchronize(event_), "wait for the kernels");
    driver_.check(driver_.cuEventElapsedTime(&milliseconds, start.event_, event_), "read a time");
    return 1000.0 * milliseconds;
  }

 private:
  const Driver& driver_;
  CUevent event_ = nullptr;
};

// A wait for a lookup's fault word would put the host's round trip between the two events.
class Timed {
 public:
  explicit Timed(Executor& executor) : executor_(executor) { executor.set_timed(true); }
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;
  ~Timed() { executor_.set_timed(false); }

 private:
  Executor& executor_;
};

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// With the caches as the previous call left them.
double median_host_time(const std::function<void()>& call) {
  const auto time_of = [&](int calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int at = 0; at < calls; ++at) call();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  };
  int batch = 1;
  double spent = time_of(batch);
  while (spent < kLeastBatchUs) spent = time_of(batch *= 2);
  std::vector<double> times = {spent / batch};
  while (times.size() < kFewestSamples || (times.size() < kSamples && spent < kEnoughUs)) {
    times.push_back(time_of(batch) / batch);
    spent += times.back() * batch;
  }
  return median(std::move(times));
}

double median_time(const std::shared_ptr<Device>& device, const std::function<void()>& call) {
  if (device->is_cpu()) return median_host_time(call);
  const DeviceMemory flush(device, kFlushFactor * device->target().l2_bytes, "flushing the L2 cache");
  const Event start(device->driver());
  const Event stop(device->driver());
  std::vector<double> times(kSamples);
  for (double& time : times) {
    flush.clear();
    start.record();
    call();
    stop.record();
    time = stop.microseconds_since(start);
  }
  return median(std::move(times));
}

void measure(Executor& executor, const std::vector<Tensor>& inputs, std::span<const Element> scalars,
             Profile& profile) {
  profile.call = executor.run(inputs, scalars);
  profile.call.outputs.clear();
  std::vector<TensorView> views(inputs.size());
  std::ranges::transform(inputs, views.begin(), &Tensor::view);
  {
    const Timed timed(executor);
    profile.time_us = median_time(executor.device(), [&] { executor.call(views, scalars); });
  }
  executor.fusion()->deferred_faults().check();
  if (executor.device()->is_cpu()) return profile.kernels.resize(profile.call.plan->launches.size());
  for (const PlannedLaunch& kernel : profile.call.plan->launches) {
    const Resources resources = resources_of(kernel.name, kernel.source.text, *executor.device());
    const double occupancy = profile.call.kernels[profile.kernels.size()]->occupancy(kernel.launch);
    profile.kernels.push_back(
        {{{"registers", resources.registers}, {"spill_bytes", resources.spill_bytes}, {"occupancy", occupancy}}});
  }
}

void estimate(Executor& executor, const std::vector<Tensor>& inputs, std::span<const Element> scalars,
              Profile& profile) {
  const Driver& driver = executor.device()->driver();
  const auto end = driver.library.require<const char*()>("kerfEmuEndProfile");
  driver.check(driver.library.require<CUresult()>("kerfEmuBeginProfile")(), "start a profile");
  try {
    profile.call = executor.run(inputs, scalars);
  } catch (...) {
    end();
    throw;
  }
  for (const nlohmann::json& launch : nlohmann::json::parse(end())) {
    KernelProfile& kernel = profile.kernels.emplace_back(KernelProfile{.bound = launch.at("bound")});
    for (const auto& item : launch.items()) {
      if (item.value().is_number()) kernel.metrics[item.key()] = item.value();
    }
    profile.time_us += kernel.metrics.at("time_us");
  }
}

// How many places so many elements are expected to reach, if their indices are random as a profile's are.
int64_t places_reached(int64_t elements, int64_t places) {
  const auto all = static_cast<double>(places);
  return std::llround(-all * std::expm1(static_cast<double>(-elements) / all));
}

// A lookup or a slice reads no more elements than it yields, and a scatter into an input touches only its places.
int64_t ideal_bytes(const Plan& plan) {
  int64_t bytes = 0;
  std::vector<int64_t> loaded(plan.program.inputs.size());
  std::map<int, int64_t> scattered;
  std::set<int> added_to;
  for (const PlannedKernel& planned : plan.kernels) {
    const Kernel& kernel = planned.scheduled.kernel;
    for (const Scalar& load : kernel.scalars) {
      if (load.op == Op::kLoad && kernel.buffers[load.source].role == Buffer::Role::kInput)
        loaded[kernel.buffers[load.source].id] += kernel.elements(load.axes);
    }
    for (const Store& store : kernel.stores) {
      if (!store.is_scattered || !kernel.overwrites_input(store)) continue;
      scattered[kernel.buffers[store.buffer].id] += kernel.elements(store.axes);
      if (store.adds) added_to.insert(kernel.buffers[store.buffer].id);
    }
  }
  for (const Output& output : plan.program.graph.outputs) {
    const int64_t all = plan.program.elements(output.value);
    const int64_t written = scattered.contains(output.updates) ? places_reached(scattered[output.updates], all) : all;
    if (added_to.contains(output.updates)) loaded[output.updates] += written;
    bytes += written * size_of(plan.program.graph[output.value].dtype);
  }
  for (const Buffer& input : plan.program.inputs) {
    const Layout layout{values_of(input.shape), values_of(input.strides)};
    bytes += std::min({loaded[input.id], layout.span(), element_count(layout.shape)}) * size_of(input.dtype);
  }
  return bytes;
}

double peak_bytes_per_us(const Device& device) {
  if (device.is_cpu()) return 0;
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    const Driver& driver = device.driver();
    driver.check(driver.cuDeviceGetAttribute(&value, which, device.context()->ordinal()), "query " + device.name());
    return static_cast<double>(value);
  };
  // The clock is in kHz, and both of its edges carry data.
  return 2 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) / 1000 *
         attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
}

bool has_share_of_peak(const Profile& profile) { return profile.peak_bytes_per_us > 0 && profile.time_us > 0; }

double share_of_peak(const Profile& profile) {
  return static_cast<double>(profile.ideal_bytes) / profile.time_us / profile.peak_bytes_per_us;
}

const char* time_source(const Profile& profile) { return profile.measured ? "measured" : "estimated"; }

}  // namespace

std::vector<Tensor> blank_inputs(const Executor& executor, const ResolvedCall& call) {
  std::vector<Tensor> inputs;
  for (const NodeId id : executor.graph().inputs) {
    const Node& input = executor.graph()[id];
    inputs.push_back(
        allocate(executor.device(), input.dtype, call.layouts[inputs.size()], call.offsets[inputs.size()], input.name));
    // The emulator's memory reads as zeros, and costs nothing until it is written.
    if (!executor.device()->is_emulated()) inputs.back().memory->clear();
    if (kind_of(input.dtype) == Kind::kInteger && element_count(inputs.back().shape) <= kMaxSampledIndices) {
      upload(sample_tensor(executor.graph(), id, call.symbols), inputs.back());
    }
  }
  return inputs;
}

Profile profile_call(Executor& executor, const ResolvedCall& call) {
  const std::vector<Tensor> inputs = blank_inputs(executor, call);
  for (size_t at = 0; at < inputs.size(); ++at) {
    if (kind_of(inputs[at].dtype) != Kind::kInteger)
      fill_with(sample_bytes(executor.graph(), executor.graph().inputs[at], kPatternElements), *inputs[at].memory,
                *executor.device());
  }
  const TimeLimit limit(*executor.device(), executor.graph().file);
  Profile profile{.measured = !executor.device()->is_emulated()};
  (profile.measured ? measure : estimate)(executor, inputs, call.scalars, profile);
  if (profile.call.is_general && !profile.call.plan->program.is_general)
    fail("without a compiler there are no kernels to profile");
  profile.ideal_bytes = ideal_bytes(*profile.call.plan);
  profile.peak_bytes_per_us = peak_bytes_per_us(*executor.device());
  capture_profile(to_json(profile));
  return profile;
}

std::shared_ptr<const Plan> survey_call(Executor& executor, const ResolvedCall& call) {
  return environment::mode() == environment::Mode::kProfile ? profile_call(executor, call).call.plan
                                                            : plan_and_capture(executor, call.layouts);
}

double measure_copy_bytes_per_us(const std::shared_ptr<Device>& device) {
  const int64_t bytes = kFlushFactor * device->target().l2_bytes;
  const DeviceMemory from(device, bytes, "a copy");
  const DeviceMemory to(device, bytes, "a copy");
  from.clear();
  const Driver& driver = device->driver();
  return 2.0 * static_cast<double>(bytes) /
         median_time(device, [&] { driver.check(driver.cuMemcpyDtoD(to.address(), from.address(), bytes), "copy"); });
}

std::string to_json(const Profile& profile) {
  nlohmann::json kernels = nlohmann::json::array();
  for (const KernelProfile& kernel : profile.kernels) {
    nlohmann::json entry = {{"name", profile.call.plan->launches[kernels.size()].name}};
    for (const auto& [name, value] : kernel.metrics) {
      const bool whole = value == std::floor(value) && name != "occupancy" && name != "time_us";
      entry[name] = whole ? nlohmann::json(static_cast<int64_t>(value)) : nlohmann::json(value);
    }
    if (!profile.measured) entry.update({{"bound", kernel.bound}, {"time_source", time_source(profile)}});
    kernels.push_back(std::move(entry));
  }
  nlohmann::json call = {{"time_us", profile.time_us},
                         {"time_source", time_source(profile)},
                         {"ideal_bytes", profile.ideal_bytes},
                         {"kernels", kernels}};
  if (has_share_of_peak(profile)) call["share_of_peak"] = share_of_peak(profile);
  return call.dump();
}

std::string to_string(const Profile& profile) {
  const auto ideal = static_cast<double>(profile.ideal_bytes);
  std::string text =
      fmt::format("{:.2f} us {} for {} ideal bytes", profile.time_us, time_source(profile), profile.ideal_bytes);
  if (profile.time_us > 0) text += fmt::format(": {:.0f} GB/s", ideal / profile.time_us / 1000);
  if (has_share_of_peak(profile))
    text +=
        fmt::format(", {:.0f}% of the peak of {:.0f}", 100 * share_of_peak(profile), profile.peak_bytes_per_us / 1000);
  text += '\n';
  for (size_t at = 0; at < profile.kernels.size(); ++at) {
    const PlannedLaunch& planned = profile.call.plan->launches[at];
    const std::map<std::string, double>& metrics = profile.kernels[at].metrics;
    if (metrics.empty()) {
      text += fmt::format("\nkernel {}: {}, {} tasks\n", at, planned.name, planned.launch.blocks);
      continue;
    }
    text += fmt::format("\nkernel {}: {}, {} blocks of {} threads\n  {} registers, {} spill bytes, occupancy {:.0f}%\n",
                        at, planned.name, planned.launch.blocks, planned.launch.threads, metrics.at("registers"),
                        metrics.at("spill_bytes"), 100 * metrics.at("occupancy"));
    if (profile.measured) continue;
    text += fmt::format("  {:.2f} us estimated, bound by {}; DRAM bytes are {:.2f} of the ideal\n",
                        metrics.at("time_us"), profile.kernels[at].bound, metrics.at("dram_bytes") / ideal);
    for (const char* counter : {"dram_bytes", "global_load_sectors", "global_store_sectors", "warp_instructions",
                                "bank_conflicts", "barriers", "local_bytes", "active_lanes", "waves"}) {
      text += fmt::format("  {:<22}{:>14.0f}\n", counter, metrics.at(counter));
    }
  }
  return text;
}

}  // namespace kerf
