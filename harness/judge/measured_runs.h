#pragma once

// Runs that hold times, for a comparison with those of another day.

#include "harness/collect/revision.h"
#include "harness/judge/comparison.h"

namespace kerf::harness {

struct Measuring {
  size_t samples = 0;  // Of each time that is not an estimate.
  bool times_host = true;
};

// Gives each case of the revision's run its profiles, and its samples with the machine that they are of. A measurement
// that fails becomes one of the run's problems.
void measure_run(Run& run, Revision& revision, const Measuring& measuring);

bool has_times(const Run& run);

// Both runs must have times.
void judge_measured_runs(Comparison& comparison, const Config& config);

}  // namespace kerf::harness
