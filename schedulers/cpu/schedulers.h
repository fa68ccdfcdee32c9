// The schedulers for a CPU. Each takes the kind of kernel that its namesake takes on a GPU.
#pragma once

#include "schedulers/scheduler.h"

namespace kerf::cpu {

Scheduler scatter_scheduler();
Scheduler transpose_scheduler();
Scheduler pointwise_scheduler();
Scheduler reduction_scheduler();
Scheduler inner_persistent_scheduler();
Scheduler outer_persistent_scheduler();
Scheduler inner_outer_persistent_scheduler();
Scheduler scan_scheduler();
Scheduler matmul_scheduler();

}  // namespace kerf::cpu
