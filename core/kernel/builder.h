// Turns a segment into a kernel, by pulling indices from the iteration space toward the inputs.
#pragma once

#include "core/kernel/kernel.h"
#include "core/kernel/segment.h"
#include "core/support/refusal.h"

namespace kerf {

// Refuses a segment whose results share no iteration space, that reads a reduction anywhere but at the coordinates
// that it keeps, that crosses a `materialize`, that grows too large, or whose threads would race for an updated input.
OrRefusal<Kernel> build_kernel(const Program& program, const Segment& segment, bool is_for_cpu = false);

}  // namespace kerf
