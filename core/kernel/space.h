// Finds one iteration space for a segment.
//
// The largest tensor lends its axes, which spread through the ops in both directions and are split where a reshape
// asks. The result is a proposal: the kernel builder proves it, so a poor one costs a cut and never a wrong value.
#pragma once

#include <unordered_map>

#include "core/kernel/segment.h"
#include "core/support/refusal.h"
#include "core/symbolic/index.h"

namespace kerf {

// Axis `id` of a space, as an index.
Index axis_index(int id, const Size& extent);

struct Space {
  std::vector<Size> axes;
  // The tensor that lent them.
  NodeId lender = 0;
  // Where the operand of each reduction, scan and sort lies, and each stored node that fits. Each of its elements is
  // met exactly once by the axes that its coordinates use.
  std::unordered_map<NodeId, std::vector<Index>> coordinates;
};

OrRefusal<Space> find_space(const Program& program, const Segment& segment);
Refusal misfit(const Graph& graph, NodeId id, NodeId lender);

// Runs of axes of two shapes that hold the same elements, as a reshape pairs them. Axes of extent 1 may be in none.
struct AxisRuns {
  int first_begin, first_end;
  int second_begin, second_end;
};
std::vector<AxisRuns> match_reshape(const Shape& first, const Shape& second);

}  // namespace kerf
