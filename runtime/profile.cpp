#include "runtime/profile.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/driver.h"
#include "runtime/transfer.h"

namespace kerf {
namespace {

constexpr int kSamples = 21;
// Overwriting this many times the L2 cache empties it, and keeps the GPU busy while the host queues the call.
constexpr int kFlushFactor = 8;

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

double median_time(const std::shared_ptr<Device>& device, const std::function<void()>& call) {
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
  std::ranges::sort(times);
  return times[kSamples / 2];
}

std::string emulated_launches(const Driver& driver, const std::function<void()>& call) {
  const auto end = driver.library.require<const char*()>("kerfEmuEndProfile");
  driver.check(driver.library.require<CUresult()>("kerfEmuBeginProfile")(), "start a profile");
  try {
    call();
  } catch (const Error&) {
    end();
    throw;
  }
  return end();
}

}  // namespace

Profile profile_call(Executor& executor, const ResolvedCall& call) {
  const std::shared_ptr<Device>& device = executor.device();
  std::vector<Tensor> inputs;
  for (const NodeId id : executor.graph().inputs) {
    const Node& input = executor.graph()[id];
    inputs.push_back(
        allocate(device, input.dtype, call.layouts[inputs.size()], call.offsets[inputs.size()], input.name));
    // The emulator's memory reads as zeros, and costs nothing until it is written.
    if (!device->is_emulated()) inputs.back().memory->clear();
  }

  Profile profile{.measured = !device->is_emulated()};
  const auto first_call = [&] { profile.call = executor.run(inputs, call.scalars); };
  if (profile.measured) {
    first_call();
    profile.call.outputs.clear();
    profile.time_us = median_time(device, [&] { executor.run(inputs, call.scalars); });
  } else {
    profile.launches = emulated_launches(device->driver(), first_call);
    for (const nlohmann::json& launch : nlohmann::json::parse(profile.launches))
      profile.time_us += launch.at("time_us").get<double>();
  }
  profile.ideal_bytes = ideal_bytes(*profile.call.plan);
  return profile;
}

int64_t ideal_bytes(const Plan& plan) {
  int64_t bytes = 0;
  for (const Output& output : plan.program.graph.outputs) {
    bytes += plan.program.elements(output.value) * size_of(plan.program.graph[output.value].dtype);
  }
  std::set<int> read;
  for (const PlannedKernel& kernel : plan.kernels) {
    for (const auto& [node, buffer] : kernel.segment.loads) {
      if (buffer.role != Buffer::Role::kInput || !read.insert(buffer.id).second) continue;
      bytes += std::min(buffer.bytes(),
                        Layout{values_of(buffer.shape), values_of(buffer.strides)}.span() * size_of(buffer.dtype));
    }
  }
  return bytes;
}

}  // namespace kerf
