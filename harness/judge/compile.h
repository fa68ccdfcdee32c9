#pragma once

#include "harness/collect/cache.h"
#include "harness/judge/comparison.h"

namespace kerf::harness {

// Compiles the kernels that differ in changed cases, each with its own side's toolkit and options, and judges those
// cases again: the same machine code is equivalent, and a recorded kernel that no longer compiles has failed.
void compile_changes(Comparison& comparison, const Cache& cache);

}  // namespace kerf::harness
