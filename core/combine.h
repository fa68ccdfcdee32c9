// Lowers the steps that merge accumulators: across a warp, a block and the grid, always in a fixed order.
#pragma once

#include "core/pass.h"

namespace kerf {

struct Accumulator {
  Registers registers;
  std::string scratch;   // in shared memory
  std::string partials;  // in the workspace: for each block along the group, an entry per element of the other group
};

// Accumulators that reduce one group of a tiling with at most two.
class Combiner {
 public:
  Combiner(const Coordinates& coordinates, int group, std::vector<Accumulator> accumulators, Names& names);

  // Afterwards every thread has the block's result, or only the first thread along the group.
  loops::Block within_block(bool for_all) const;
  loops::Block publish_partials() const;
  // Each thread along the group starts afresh, and merges its share of the partial results.
  loops::Block merge_partials(const Size& count) const;

 private:
  template <class Make>
  loops::Block for_each_accumulator(Make make) const;
  loops::Block for_all_slots(loops::Block body) const;
  Index partial_offset(const Index& part) const;

  const Coordinates& coordinates_;
  const Coordinates::Digits& reduced_;
  const int group_;
  Groups others_;
  std::vector<Accumulator> accumulators_;
  Names& names_;
};

}  // namespace kerf
