// Sorts on a GPU. The swept group decides how: a row that is one tile goes through a network in its block. One that
// takes a loop has its window selected tile by tile, if that is small, and is radix sorted otherwise.
#pragma once

#include "core/cuda/exchange.h"
#include "core/kernel/sorts.h"

namespace kerf::cuda {

// The widest window that a network selects in registers, and the widest that a block selects from a loop.
constexpr int64_t kWidestShortWindow = 16;
constexpr int64_t widest_long_window(int threads) { return threads / 2; }
// A radix sort has a thread for each value of a byte.
constexpr int kRadix = 256;

// Throws Refusal.
void check_sorts(const Kernel& kernel, const Schedule& schedule);
int64_t shared_bytes_of(const Kernel& kernel, const Schedule& schedule, const Sort& sort);

// Around the sweep's loop, and at the end of each of its turns.
struct SortCode {
  loops::Block before;
  loops::Block per_tile;
  loops::Block after;
};

// For the sorts that end a sweep. It adds their rows to the body, and their results to the scope. `grid_sync` gives
// that of the blocks of a row.
SortCode lower_sorts(ExchangeContext& context, const Coordinates& coordinates, Sweeps& sweeps, int sweep, Scope& scope,
                     Body& body, const std::function<loops::Statement()>& grid_sync);

}  // namespace kerf::cuda
