#include "runtime/check/audit.h"

#include <set>
#include <utility>

#include "core/reference/reference.h"
#include "core/text/text.h"
#include "runtime/capture/capturing_executor.h"
#include "runtime/capture/profile.h"
#include "runtime/check/accuracy.h"
#include "runtime/check/guarded_cpu.h"
#include "runtime/check/probe.h"
#include "runtime/check/replay.h"
#include "runtime/check/values.h"
#include "runtime/environment.h"

namespace kerf::check {
namespace {

// Below this, a call costs less than the search for a smaller one.
constexpr int64_t kEnoughToRun = 1 << 15;
// The reference evaluator needs 8 bytes for each element, and some 10 ns for each value.
constexpr int64_t kMostRunElements = 1 << 26;
constexpr double kMostRunValues = 1 << 29;

bool can_run_whole(const SizedCall& call) {
  const Program& program = call.plan->program;
  return largest_tensor(program) <= kMostRunElements && value_count(program) + work_of_dots(program) <= kMostRunValues;
}

// Returns false if the sample data is no legal input, as where it puts an index out of range.
bool has_right_values(const Graph& graph, const SizedCall& sized, const std::shared_ptr<Device>& device) {
  Executor executor = sized.executor(graph, device);
  HostCall call;
  try {
    call = call_from_host(executor, sized.spec);
  } catch (const Error& error) {
    if (!error.located()) throw;
    for (const NodeId input : graph.inputs) call.inputs.push_back(sample_tensor(graph, input, sized.spec.sizes));
    try {
      evaluate(graph, call.inputs, resolve(graph, sized.spec).scalars);
    } catch (const Error&) {
      return false;
    }
    throw;
  }
  const std::vector<std::string> faults = against_reference(graph, call);
  if (!faults.empty()) fail("{}", fmt::join(faults, "\n"));
  return true;
}

std::string at_sizes(const SizedCall& call) {
  return call.spec.sizes.empty() ? "at its only size" : "at " + sizes_text(call.spec.sizes);
}

std::string identity_of(const SizedCall& call) {
  std::string identity = sizes_text(call.spec.sizes);
  for (const auto& [name, strides] : call.spec.strides)
    identity += fmt::format(" {} {}", name, fmt::join(strides, ","));
  for (const PlannedLaunch& kernel : call.plan->launches)
    identity += fmt::format(" {} {}", kernel.launch.blocks, kernel.source.text);
  return identity;
}

class Auditor {
 public:
  Auditor(Executor& executor, const CallSpec& spec, Audit& audit, std::set<std::string>& passed_probes)
      : graph_(executor.graph()),
        device_(executor.device()->is_cpu() ? guarded(executor.device(), /*guards_the_end=*/true) : executor.device()),
        resizer_(executor, spec, audit.plan),
        audit_(audit),
        passed_probes_(passed_probes) {}

  Execution run() {
    try {
      // The harness lists calls only to have their accuracy.
      if (environment::calls_file().empty()) {
        check_values();
        check_accesses();
      }
      step_ = "measuring the accuracy";
      audit_.accuracies = measure_accuracy(graph_, resizer_, device_);
    } catch (const Error& error) {
      audit_.fault = fmt::format("{}: {}", step_, error.what());
    }
    return execution_;
  }

 private:
  void check_values() {
    SizedCall small = resizer_.shrunk(kEnoughToRun, /*keeps_shape=*/true);
    if (!can_run_whole(small)) small = resizer_.shrunk(kMostRunElements, /*keeps_shape=*/false);
    if (!can_run_whole(small)) return;
    step_ = "values " + at_sizes(small);
    const Execution before = std::exchange(execution_, Execution::kWhole);
    if (!has_right_values(graph_, small, device_)) {
      execution_ = before;
      return;
    }
    audit_.steps.push_back(step_);
    has_run_original_ = small.spec.sizes == resizer_.original().spec.sizes;
  }

  void check_accesses() {
    // Only the emulator can afford sizes that nobody asked for.
    std::vector<SizedCall> calls = device_->is_emulated() ? resizer_.stretched() : std::vector<SizedCall>();
    if (!has_run_original_) calls.insert(calls.begin(), resizer_.original());
    for (const SizedCall& call : calls) {
      const std::string identity = identity_of(call);
      step_ = "accesses " + at_sizes(call);
      const Execution before = std::exchange(execution_, std::max(execution_, Execution::kSampled));
      if (passed_probes_.contains(identity) || probe(graph_, call, device_)) {
        passed_probes_.insert(identity);
        audit_.steps.push_back(step_);
      } else {
        execution_ = before;
      }
    }
  }

  const Graph& graph_;
  const std::shared_ptr<Device> device_;
  const Resizer resizer_;
  Audit& audit_;
  std::set<std::string>& passed_probes_;
  std::string step_;
  Execution execution_ = Execution::kNone;
  bool has_run_original_ = false;
};

bool can_launch(const Device& device) {
  return !device.is_cpu() || device.target().cpu <= Device::open("cpu")->target().cpu;
}

Audit audit_once(Executor& executor, const CallSpec& spec, std::set<std::string>& passed_probes) {
  Audit audit{.plan = plan_and_capture(executor, resolve(executor.graph(), spec).layouts)};
  if (!audit.plan->kernels.empty() && can_launch(*executor.device()))
    capture_plan(executor.fusion(), *audit.plan, Auditor(executor, spec, audit, passed_probes).run());
  return audit;
}

}  // namespace

Audit audit(Executor& executor, const CallSpec& spec) {
  std::set<std::string> none;
  return audit_once(executor, spec, none);
}

std::shared_ptr<const Plan> survey_or_audit(Executor& executor, const CallSpec& spec, const std::string& settings) {
  if (environment::mode() != environment::Mode::kCheck) return survey_call(executor, resolve(executor.graph(), spec));
  // The cases of a family come to the same lopsided calls.
  static std::map<std::string, std::set<std::string>> passed_probes;
  const Audit result = audit_once(executor, spec, passed_probes[executor.device()->name()]);
  if (result.fault.empty()) return result.plan;
  fail("{}\n{}", result.fault,
       replay_command("check", to_string(executor.graph()), spec, *executor.device(), settings));
}

void capture_accuracy_of(const Executor& executor, const CallSpec& spec, const std::shared_ptr<const Plan>& plan) {
  if (environment::mode() == environment::Mode::kCheck && !plan->kernels.empty())
    measure_accuracy(executor.graph(), Resizer(executor, spec, plan), executor.device());
}

}  // namespace kerf::check
