// Cuts long chains of dependent ops into stages, each a loop of its own over a few vectors.
//
// A core looks about a hundred instructions ahead. That is only a step or two of a loop around an exponential, so its
// units wait on each other. Short loops overlap many steps, and their values pass through the first-level cache.
#pragma once

#include "schedulers/scheduler.h"

namespace kerf::cpu {

bool can_have_stages(const Kernel& kernel, const Group& last);

// Adds the values at which stages end to the schedule's keeps.
void choose_stages(const Kernel& kernel, Schedule& schedule, Decisions& decisions);

}  // namespace kerf::cpu
