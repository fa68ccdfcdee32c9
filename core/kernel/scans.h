// What scans ask of a kernel's loops, on any target.
#pragma once

#include "core/kernel/kernel.h"

namespace kerf {

// The swept axes, outermost first, in the order in which every scan and sort counts them. Nothing if they disagree, or
// if one runs backward.
std::optional<std::vector<int>> in_index_order(const Kernel& kernel, AxisSet swept);

}  // namespace kerf
