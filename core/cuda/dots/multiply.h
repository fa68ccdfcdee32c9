// Lowers the products of one turn's tiles, with the schedule's instruction. Those of wide types always take fma.
#pragma once

#include "core/cuda/dots/staging.h"

namespace kerf::cuda {

// One dot's part in a turn.
struct TileProduct {
  Dot dot;
  Registers sums;
  // The left operand, if it lies as sums do and not in shared memory.
  std::optional<Registers> scores;
};

// `sums` deals out the results: the plan's rows, and the group `across` in pairs. With a lag, a warpgroup's products
// are still in flight afterwards.
loops::Block multiply(const Schedule& schedule, const DotPlan& plan, const Staging& staging, const Coordinates& sums,
                      int across, const std::vector<TileProduct>& products, loops::Function& function);

}  // namespace kerf::cuda
