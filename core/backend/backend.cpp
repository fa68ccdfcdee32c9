#include "core/backend/backend.h"

#include "core/cpu/emitter.h"
#include "core/cpu/library.h"
#include "core/cpu/tasks.h"
#include "core/cpu/verify.h"
#include "core/cuda/emitter.h"
#include "core/cuda/library.h"
#include "core/cuda/lower.h"
#include "core/cuda/verify.h"
#include "core/loops/passes.h"
#include "core/schedule/requirements.h"
#include "core/schedule/rules.h"

namespace kerf {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(loops::Function&);
  bool is_for_cpu_too = false;
};

constexpr Pass kPasses[] = {
    // It brings waits and barriers of its own, which the others leave in place.
    {"pipeline_loops", loops::pipeline_loops},
    // While each statement is one phase. No later pass moves an access to shared memory out of its statement.
    {"place_barriers", loops::place_barriers},
    // Before peeling, so that the loads of a step do not wait behind the branch of the step before.
    {"batch_loads", loops::batch_loads},
    // It trusts a guard's `known` steps for all that is inside, so the guards are still apart.
    {"peel_vectors", loops::peel_vectors},
    // After the barriers, which keep apart what must be.
    {"merge_guards", loops::merge_guards, true},
    // After all that makes loops.
    {"bound_chains", loops::bound_chains, true},
    // Last, so that the others may copy an index without asking whether it is needed.
    {"remove_unused", loops::remove_unused, true},
};

}  // namespace

std::optional<Refusal> verify(const Kernel& kernel, const Schedule& schedule, const Target& target) {
  try {
    check_references(kernel, schedule);
    target.cpu ? cpu::check(kernel, schedule, *target.cpu) : cuda::check(kernel, schedule, target);
    require(schedule.wide_index || !needs_wide_index(kernel, schedule), "indices reach 2^31, so they must be i64");
  } catch (const Refusal& refusal) {
    return refusal;
  }
  return std::nullopt;
}

loops::Function lower(const Kernel& kernel, const Schedule& schedule, const Target& target, std::string_view name,
                      std::string_view last_pass) {
  loops::Function function{.names = Names(target.cpu ? cpu::is_reserved : cuda::is_reserved),
                           .wide_index = schedule.wide_index,
                           .blocks_per_sm = schedule.blocks_per_sm};
  function.name = function.names.claim(name);
  (target.cpu ? cpu::lower : cuda::lower)(kernel, schedule, function);

  std::vector<std::string_view> done = {kBeforePasses};
  for (const Pass& pass : kPasses) {
    if (done.back() == last_pass) break;
    if (target.cpu && !pass.is_for_cpu_too) continue;
    pass.run(function);
    done.push_back(pass.name);
  }
  if (!last_pass.empty() && done.back() != last_pass)
    fail("this device has no pass '{}'; there are {}", last_pass, fmt::join(done, ", "));
  return function;
}

Source emit(const loops::Function& function, const Target& target) {
  return target.cpu ? cpu::emit(function, *target.cpu) : cuda::emit(function);
}

}  // namespace kerf
