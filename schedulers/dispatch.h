// Offers a kernel to the schedulers.
#pragma once

#include "core/target.h"
#include "schedulers/controls.h"

namespace kerf {

struct SchedulerRefusal {
  std::string_view scheduler;
  std::string why;
};

struct Scheduled {
  // In the form that the schedule is for.
  Kernel kernel;
  Schedule schedule;
  std::vector<Decision> decisions;
  // Of every other scheduler.
  std::vector<SchedulerRefusal> refusals;
};

// The schedule is verified. Throws Error if an override makes it illegal.
OrRefusal<Scheduled> dispatch(Kernel kernel, const Target& target, const Controls& controls);

// Takes a schedule as given. Throws Error if it is illegal.
Scheduled adopt(Kernel kernel, const Schedule& schedule, const Target& target);

}  // namespace kerf
