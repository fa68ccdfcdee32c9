// The time of one call: measured on a GPU, estimated on the emulator, and never the emulator's own wall time.
#pragma once

#include "runtime/call_spec.h"
#include "runtime/executor.h"

namespace kerf {

struct Profile {
  CallResult call;
  double time_us = 0;
  bool measured = false;
  // Each input read once, and each output written once.
  int64_t ideal_bytes = 0;
  // From the emulator: a JSON array with each launch's counters, resources and estimate.
  std::string launches;
};

// The inputs are zeros, which are valid indices too.
Profile profile_call(Executor& executor, const ResolvedCall& call);

int64_t ideal_bytes(const Plan& plan);

}  // namespace kerf
