// Lowers a kernel under a verified schedule. It reads the schedule's digits and placements, never its scheduler.
#pragma once

#include "core/loops.h"
#include "core/schedule.h"

namespace kerf {

// `is_reserved` names the identifiers that the emitter needs for itself.
loops::Function lower(const Kernel& kernel, const Schedule& schedule, std::string_view name,
                      Names::IsReserved is_reserved);

}  // namespace kerf
