// The general form: a program op by op, as launches of one kernel that no fusion and no size has shaped.
#pragma once

#include "runtime/routine.h"

namespace kerf::general {

// It reads only the plan's program. `kernel` is from load_kernel().
Routine routine(const std::shared_ptr<const Plan>& plan, const SharedKernel& kernel, bool on_cpu);

}  // namespace kerf::general
