#pragma once

#include "harness/judge/sampling.h"

namespace kerf::harness {

// Times changed kernels on this machine's processor, one program at a time, until the gate's `cpu_seconds` are spent.
// The cases that are left stay undecided, and say why.
void time_on_cpu(Comparison& comparison, Revision& base, Revision& head, Results changed);

}  // namespace kerf::harness
