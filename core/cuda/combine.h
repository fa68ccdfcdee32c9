// Lowers the steps that merge accumulators: across a warp, a block, a cluster and the grid, always in a fixed order.
#pragma once

#include "core/cuda/resources.h"
#include "core/loops/body.h"

namespace kerf::cuda {

struct Accumulator {
  Registers registers;
  loops::Type type;
  // In shared memory; the last two only with owners.
  std::string scratch;
  std::string results;
  std::string inbox;
  // In the workspace: for each block along the reduced groups, an entry for each element of the others.
  std::string partials;
};

class Combiner {
 public:
  // With `cluster`, so many blocks merge their results as the warps of one do.
  Combiner(const Coordinates& coordinates, const Groups& reduced, std::vector<Accumulator> accumulators,
           loops::Function& function, int cluster = 1);

  // Afterwards every thread has the result of the block, or of its cluster; or only the first thread along the reduced
  // groups.
  loops::Block within_block(bool for_all) const;
  loops::Block publish_partials() const;
  // Each thread along the reduced groups starts afresh, and merges its share of the partial results.
  loops::Block merge_partials(const Size& count) const;

 private:
  template <class Make>
  loops::Block for_each_accumulator(Make make) const;
  loops::Block merge_parts(std::string Accumulator::*memory, int parts, const Index& lane, int lanes,
                           const std::function<Index(const Index&)>& offset_of) const;
  loops::Block for_all_slots(loops::Block body) const;
  loops::Block shuffle_across(int lanes) const;
  // Of threads that all have the result. `lane` counts them.
  loops::Block publish(const Index& lane, int lanes, std::string Accumulator::*memory, const Index& offset,
                       int blocks) const;
  loops::Block by_owners(const Owners& owners) const;
  Index count_through(const std::vector<ThreadMerge::Run>& runs) const;

  const Coordinates& coordinates_;
  Groups kept_groups_;
  Coordinates::Joint reduced_;
  Coordinates::Joint kept_;
  ThreadMerge merge_;
  std::vector<Accumulator> accumulators_;
  loops::Function& function_;
  int cluster_;
};

// An accumulator for each step of the groups' unroll digits, and each value of `lane`.
Registers declare_accumulator(const Coordinates& coordinates, std::string name, const loops::Type& type,
                              const Groups& groups, const Index& lane, loops::Block& block);

Mask first_thread(const Coordinates::Joint& groups);

}  // namespace kerf::cuda
