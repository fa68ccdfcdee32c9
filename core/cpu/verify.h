// The verifier's rules for a CPU.
#pragma once

#include "core/schedule/schedule.h"
#include "core/schedule/target.h"

namespace kerf::cpu {

// Well within the stack of any thread that is made with the system's defaults: 1 MB of values, and an eighth
// more for the padding of tiles.
constexpr int64_t kMaxStackBytes = 9 << 17;

// Of a schedule that has passed check_references(). Throws Refusal.
void check(const Kernel& kernel, const Schedule& schedule, InstructionSet set);
// Parts of that.
void check_dots(const Kernel& kernel, const Schedule& schedule);
void check_stack(int64_t bytes);

}  // namespace kerf::cpu
