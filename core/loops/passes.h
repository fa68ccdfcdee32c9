// The passes from Loops to Loops. Each has a file of its name, and backend.cpp gives their order.
#pragma once

#include "core/loops/loops.h"

namespace kerf::loops {

// The most terms that one loop may add into a float accumulator.
constexpr int64_t kMaxChain = 256;

// For a loop that merges `count` partial results. A general kernel never has more than one chain of them.
inline std::optional<Size> trips_of_merge(const Size& count) {
  return count.is_dynamic() ? std::optional<Size>(kMaxChain) : std::nullopt;
}

void pipeline_loops(Function& function);
void place_barriers(Function& function);
void batch_loads(Function& function);
void peel_vectors(Function& function);
void merge_guards(Function& function);
void bound_chains(Function& function);
void remove_unused(Function& function);

}  // namespace kerf::loops
