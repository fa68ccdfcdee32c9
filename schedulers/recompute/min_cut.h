// A minimum cut of a flow network. Boost.Graph stays behind this header.
#pragma once

#include <optional>
#include <vector>

namespace kerf::recompute {

// Wide enough for a product of two byte counts.
__extension__ using Capacity = __int128;

struct Edge {
  int from = 0;
  int to = 0;
  // Without one, the edge is never cut. Some cut must be possible.
  std::optional<Capacity> capacity;
};

// Whether each vertex lies on the side of the sink. Of all minimum cuts, it is the one with the fewest that do.
std::vector<bool> sink_side(int vertices, const std::vector<Edge>& edges, int source, int sink);

}  // namespace kerf::recompute
