// Cuts a joint graph into a forward and a backward fusion, which hold for all sizes.
#pragma once

#include <map>

#include "core/gradients/joint.h"

namespace kerf {

struct Passes {
  // In the fusion language.
  std::string forward;
  std::string backward;
  // The name under which the backward pass reads a node.
  std::map<NodeId, std::string> names;
  // An input's extent cannot be an expression, so the backward pass has a symbol for each of these.
  std::map<std::string, Size> extents;
};

// The backward pass reads the nodes that `kept` marks, and computes all else that it needs. The forward pass outputs
// those of them that have no home.
Passes split_passes(const JointGraph& joint, const std::vector<bool>& kept);

}  // namespace kerf
