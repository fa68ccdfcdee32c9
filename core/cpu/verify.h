// The verifier's rules for a CPU.
#pragma once

#include "core/schedule.h"
#include "core/target.h"

namespace kerf::cpu {

// Well within the stack of any thread that is made with the system's defaults.
constexpr int64_t kMaxStackBytes = 1 << 20;

// Of a schedule whose groups name each axis once, and whose values and stores exist. Throws Refusal.
void check(const Kernel& kernel, const Schedule& schedule, InstructionSet set);

}  // namespace kerf::cpu
