// Sorts on a CPU: a task has whole rows, and a helper orders each between two sweeps.
#pragma once

#include "core/kernel/sorts.h"
#include "core/loops/body.h"

namespace kerf::cpu {

// What follows a sweep, for the sorts that end it. It adds their rows to the body, and their results to the scope.
loops::Block lower_sorts(const Kernel& kernel, const Coordinates& coordinates, loops::Function& function,
                         Sweeps& sweeps, int sweep, Scope& scope, Body& body);

}  // namespace kerf::cpu
