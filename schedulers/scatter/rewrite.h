// Rewrites a program's scatters into what kernels can do.
//
// The one primitive stores at computed places, into memory that already holds the tensor (Program::homes). That is a
// copy which an earlier kernel made, or the input of an update. Whatever needs the old input then comes first.
#pragma once

#include <bitset>

#include "core/graph/builder.h"
#include "core/graph/program.h"

namespace kerf {

struct ScatterForm {
  enum Kind : uint8_t {
    kSelect,   // no primitive: each position compares itself with every index
    kInOrder,  // the primitive itself
    kWidened,  // the same, adding in f64
    kSorted,   // equal indices are brought together, and the last of them stores for all
  };
  Kind kind = kInOrder;
  // Of kWidened: so many runs of the indices are added up apart.
  int parts = 1;
  // Of kSorted: so many of the sorted terms are first added by themselves.
  int chunk = 1;
};

// For each node, axes along which it is known not to vary.
using Broadcasts = std::vector<std::bitset<kMaxRank>>;
Broadcasts find_broadcasts(const Graph& graph);

// Every live scatter has a form. Returns the node that each old one became.
std::vector<NodeId> rewrite_scatters(Program& program, const std::map<NodeId, ScatterForm>& forms);

}  // namespace kerf
