// Which scatters can write straight into a result of the call, so that nothing copies it afterwards.
#pragma once

#include "core/graph/program.h"

namespace kerf {

// Whether a scatter that writes each place once may do so in memory of its own type. One of a half type may not, if
// the store would round what some reader is to see unrounded.
std::vector<bool> find_storable(const Program& program);

// The memory of an output or of an updated input, in the shape of each `eligible` scatter that it is a view of. The
// scatters of an update must lead back to the same elements of its input.
std::map<NodeId, Buffer> find_homes(const Program& program, const std::vector<bool>& eligible);

}  // namespace kerf
