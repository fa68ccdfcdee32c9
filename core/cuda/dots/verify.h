// The rules for a GPU's schedule of a kernel with dots.
#pragma once

#include "core/schedule/schedule.h"
#include "core/schedule/target.h"

namespace kerf::cuda {

// Throws Refusal. Returns the bytes of shared memory that a block needs.
int64_t check_dots(const Kernel& kernel, const Schedule& schedule, const Target& target);

}  // namespace kerf::cuda
