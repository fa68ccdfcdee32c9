// Lowers the scans of a loop body. A first pass over the tile adds up each vector; the threads turn these sums into
// those of all that is before the vector; and the body goes on from there.
#pragma once

#include "core/cuda/exchange.h"

namespace kerf::cuda {

struct ScanCode {
  // Before the loop over the tiles, and in it before the body.
  loops::Block carries;
  loops::Block ahead;
  // What it has added to the scope, for this body alone.
  std::vector<ScalarId> lent;
};

// Replaces `block` by its place in the order in which the blocks start.
loops::Block take_turn(ExchangeContext& context, Index& block);

ScanCode lower_scans(ExchangeContext& context, const Coordinates& coordinates, const Body& body, Scope& scope);

// Throws Refusal unless the schedule is one that these can be lowered under.
void check_scans(const Kernel& kernel, const Schedule& schedule, const Sweeps& sweeps);

}  // namespace kerf::cuda
