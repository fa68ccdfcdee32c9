// Orders the work of a pass into stages. A value that the schedule keeps in registers ends one: it is computed for
// several vectors before any of them is used.
#pragma once

#include "core/pass.h"

namespace kerf::cpu {

// How many vectors a stage computes at a time.
constexpr int kStageSteps = 16;

// What each stage but the last holds for those after it.
std::vector<std::vector<ScalarId>> stages_of(const Kernel& kernel, const Schedule& schedule, const Scope& scope,
                                             const Pass& pass);

}  // namespace kerf::cpu
