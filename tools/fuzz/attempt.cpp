#include "tools/fuzz/attempt.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "runtime/call/compiled_fusion.h"
#include "runtime/capture/capturing_executor.h"
#include "runtime/capture/host_call.h"
#include "runtime/check/guarded_cpu.h"
#include "runtime/check/oracle.h"
#include "runtime/compile/host_compiler.h"
#include "runtime/device/driver.h"

namespace kerf::fuzz {
namespace {

// A call, and what it must give.
struct Question {
  CallSpec call;
  std::vector<check::Enclosure> outputs;
};

Question pose(const Trial& trial, const CallSpec& call) {
  const Graph& graph = trial.graph;
  std::vector<HostTensor> inputs = trial.inputs_of(call);
  const std::vector<check::Enclosure> nodes = check::enclose(graph, inputs, resolve(graph, call).scalars);
  Question question{call};
  for (size_t at = 0; at < inputs.size(); ++at)
    question.call.tensors[graph[graph.inputs[at]].name] = std::move(inputs[at]);
  for (const Output& output : graph.outputs) question.outputs.push_back(nodes[output.value]);
  return question;
}

void check_values(const Graph& graph, const HostCall& call, const Question& question) {
  for (size_t at = 0; at < question.outputs.size(); ++at) {
    if (const auto escape = find_escape(call.outputs.at(at), question.outputs[at]))
      fail("wrong values{}: '{}' {}", call.is_general ? " in general kernels" : "", graph.outputs[at].name, *escape);
  }
}

void check_same_bits(const Graph& graph, const HostCall& first, const HostCall& second) {
  const auto bits = [](Element value) { return std::bit_cast<int64_t>(value); };
  for (size_t at = 0; at < first.outputs.size(); ++at) {
    if (!std::ranges::equal(first.outputs[at].values, second.outputs[at].values, {}, bits, bits))
      fail("the same call gave other bits the second time: '{}'", graph.outputs[at].name);
  }
}

void check_known_ahead(const Plan& plan, const std::vector<PlannedKernel>& ahead) {
  for (const PlannedKernel& kernel : plan.kernels) {
    if (std::ranges::none_of(ahead, [&](const PlannedKernel& known) { return known.source.key == kernel.source.key; }))
      fail("a general kernel depends on the call: {}", kernel.name);
  }
}

void count_plan(const Plan& plan, Tally& tally) {
  for (const PlannedKernel& kernel : plan.kernels) {
    ++tally[fmt::format("{} kernels/{}", plan.target.cpu ? "CPU" : "CUDA", kernel.scheduled.schedule.scheduler)];
    for (const Site* site : kernel.scheduled.branches) ++tally[fmt::format("branch/{}: {}", site->file, site->text)];
  }
}

void count_values(const Question& question, Tally& tally) {
  for (const check::Enclosure& output : question.outputs) {
    const check::Sharpness values = sharpness_of(output);
    tally["values/exact"] += values.exact + values.nan;
    tally["values/close"] += values.close;
    tally["values/rough"] += values.rough;
    tally["values/loose"] += values.loose;
  }
}

void shuffle(Executor& executor, uint64_t seed) {
  executor.set_threads(2 + static_cast<int>(seed % 3));
  if (executor.device()->is_emulated())
    executor.device()->driver().library.find<void(unsigned long long)>("kerfEmuSetSeed")(seed);
}

void run(const Trial& trial, const std::shared_ptr<Device>& device, const Controls& controls,
         const std::vector<Question>& questions, Tally& tally) {
  Executor executor = capturing_executor(std::make_shared<CompiledFusion>(trial.graph, device, controls, INT32_MAX));
  Executor general = capturing_executor(std::make_shared<CompiledFusion>(trial.graph, device, Controls{}, 0));
  const std::vector<PlannedKernel> ahead = all_general_kernels(trial.graph, device->target());
  // They double the time of a trial, and the schedulers' kernels have far more ways to go wrong. To them a product is
  // only a sum, and attention several kernels.
  const bool has_product = std::ranges::count(trial.graph.nodes, Op::kMatmul, &Node::op) > 0;
  const bool runs_general = trial.shuffle % (has_product ? 12 : 3) == 1;
  for (const Question& question : questions) {
    shuffle(executor, trial.shuffle);
    const HostCall first = call_from_host(executor, question.call);
    check_values(trial.graph, first, question);
    shuffle(executor, trial.shuffle + 1);
    check_same_bits(trial.graph, first, call_from_host(executor, question.call));
    count_plan(*first.plan, tally);
    count_values(question, tally);
    check_known_ahead(make_general_plan(trial.graph, resolve(trial.graph, question.call).layouts, device->target()),
                      ahead);
    if (!runs_general) continue;
    const HostCall other = call_from_host(general, question.call);
    check_values(trial.graph, other, question);
    for (const PlannedKernel& kernel : other.plan->kernels)
      ++tally[fmt::format("general {} kernels/{}", device->is_cpu() ? "CPU" : "CUDA",
                          kernel.scheduled.decisions[0].value)];
  }
}

void compile(const Trial& trial, const Target& target, const Controls& controls) {
  for (const CallSpec& call : trial.calls) {
    const Plan plan = make_plan(trial.graph, resolve(trial.graph, call).layouts, target, controls);
    for (const PlannedKernel& kernel : plan.kernels) load_shared_object(kernel.name, kernel.source.text, *target.cpu);
  }
}

}  // namespace

std::string symptom_of(std::string_view fault) {
  constexpr size_t kLongest = 90;
  std::string symptom;
  for (const char letter : fault.substr(0, std::min(fault.find_first_of("'(\n"), kLongest))) {
    if (letter < '0' || letter > '9') symptom += letter;
  }
  // A kernel's name has an underscore, and what a failed launch says about it follows.
  if (const size_t name = symptom.find('_'); name != std::string::npos) symptom.resize(symptom.rfind(' ', name) + 1);
  return symptom.substr(0, symptom.find_last_not_of(" :") + 1);
}

Verdict attempt(const Trial& trial, std::shared_ptr<Device> device) {
  const bool can_run = device->target().cpu <= Device::open("cpu")->target().cpu;
  const Controls controls = trial.controls();
  std::vector<Question> questions;
  questions.reserve(trial.calls.size());
  for (const CallSpec& call : trial.calls) questions.push_back(pose(trial, call));
  if (device->is_cpu()) device = check::guarded(device, trial.shuffle % 4 != 0);

  Verdict verdict;
  try {
    can_run ? run(trial, device, controls, questions, verdict.tally) : compile(trial, device->target(), controls);
  } catch (const Error& error) {
    return {error.what()};
  } catch (const SystemError& error) {
    return {error.what()};
  } catch (const std::exception& error) {
    return {fmt::format("internal error: {}", error.what())};
  }
  ++verdict.tally[(can_run ? "run on/" : "only compiled for/") + device->name()];
  for (const Node& node : trial.graph.nodes) verdict.tally[fmt::format("op/{}", info(node.op).name)] = 1;
  return verdict;
}

}  // namespace kerf::fuzz
