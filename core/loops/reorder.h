// Gives whole vectors to accesses that cover a run of memory in another order than the lanes': backward, as after a
// flip, or interleaved with the steps of a short unrolled group, as the channels of an image are.
#pragma once

#include "core/loops/body.h"

namespace kerf {

struct Reordering {
  // Of the whole run, from its lowest address on.
  VectorAccess access;
  // Where in the run the current lane and step are.
  Index slot;
  // If several steps share the run: the last of them.
  Mask last_step;

  int length() const { return static_cast<int>(slot.max()) + 1; }
};

// Only where a variable holds one lane. The run has no element but those that the thread accesses anyway.
std::optional<Reordering> reorder(const Coordinates& coordinates, const Groups& groups, const Place& place);

}  // namespace kerf
