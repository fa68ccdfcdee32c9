// A scheduler is a pure function from a kernel and a device to a schedule, or to a refusal. It holds policy only:
// the verifier judges what it returns.
#pragma once

#include <span>

#include "core/schedule/factors.h"
#include "core/schedule/schedule.h"
#include "core/schedule/target.h"
#include "schedulers/decisions.h"

namespace kerf {

struct Problem {
  const Kernel& kernel;
  // The same with online statistics, or null if that changes nothing.
  const Kernel* online;
  const Target& target;
  // The user asked for this scheduler, so it must not decline just because another would do better.
  bool forced = false;

  const Kernel& form(bool with_online) const { return with_online && online != nullptr ? *online : kernel; }
};

struct Scheduler {
  std::string_view name;
  OrRefusal<Schedule> (*schedule)(const Problem&, Decisions&);
  // The decisions that can be overridden.
  std::vector<std::string_view> parameters;
  bool is_for_cpu = false;
  // Whether it is asked about kernels with scans, with sorts, and with dots. It is then asked about no others.
  bool takes_scans = false;
  bool takes_sorts = false;
  bool takes_dots = false;
};

Scheduler scatter_scheduler();
Scheduler transpose_scheduler();
Scheduler pointwise_scheduler();
Scheduler grouped_scheduler();
Scheduler reduction_scheduler();
Scheduler inner_persistent_scheduler();
Scheduler outer_persistent_scheduler();
Scheduler inner_outer_persistent_scheduler();
Scheduler scan_scheduler();
Scheduler matmul_scheduler();

// In the order in which they are asked. Of those for the device, the first to accept takes the kernel.
std::span<const Scheduler> all_schedulers();

}  // namespace kerf
