// Lowers a kernel for a CPU. Its passes are lowered as a GPU's are; what differs is the loops around them, and that
// blocks cannot wait for each other: where they would, one parallel loop ends and the next begins.
#pragma once

#include "core/loops.h"
#include "core/schedule.h"

namespace kerf::cpu {

loops::Function lower(const Kernel& kernel, const Schedule& schedule, std::string_view name,
                      Names::IsReserved is_reserved);

}  // namespace kerf::cpu
