// Where a mask, such as a causal one, leaves nothing of the scores for a sweep to add up.
#pragma once

#include "core/kernel/kernel.h"

namespace kerf {

// The bool `test` has the value `passes` exactly where all its margins are 0 or more, and where it has the other value,
// all reductions over the swept axis get their identity. Only a window such as abs(i - j) < w has two margins. Each is
// linear in that axis and at most one other.
struct Visibility {
  ScalarId test = 0;
  bool passes = true;
  Index margin;
};

// All such tests, unless several axes are swept.
std::vector<Visibility> find_visibilities(const Kernel& kernel, AxisSet swept);

}  // namespace kerf
