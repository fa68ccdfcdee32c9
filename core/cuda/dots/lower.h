// Lowers a GPU's kernel with dots: one pipelined sweep over tiles, and then the stores.
#pragma once

#include "core/loops/loops.h"
#include "core/schedule/schedule.h"

namespace kerf::cuda {

void lower_dots(const Kernel& kernel, const Schedule& schedule, loops::Function& function);

}  // namespace kerf::cuda
