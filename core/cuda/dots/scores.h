// Lowers what a turn does between its inner dots and its outer ones, and finds the turns that a mask leaves.
#pragma once

#include "core/cuda/dots/multiply.h"
#include "core/kernel/visibility.h"

namespace kerf::cuda {

class Scores {
 public:
  // `scope` has the accumulators of the sweep.
  Scores(const Kernel& kernel, const DotPlan& plan, const Coordinates& main, Scope scope, loops::Function& function);

  // Deals out a tile of scores: the plan's rows, and its swept group in pairs.
  const Coordinates& coordinates() const { return dealt_; }
  // Narrows [begin, end) along the swept group to what the block's rows can see. `block` gets their definitions.
  void narrow_to_visible(Index& begin, Index& end, loops::Block& block) const;

  // What each row has subtracted from its scores in the place of their maximum, once the sweep has begun.
  const Registers& shift() const { return shift_; }

  // These are called in this order. The first computes what all turns share.
  loops::Block before_sweep();
  std::vector<TileProduct> declare_inner_dots(loops::Block& block);
  // Adds to the statistics, and leaves the outer dots their left operands.
  loops::Block compute(std::vector<TileProduct>& outer);

 private:
  Index margin_at(const Visibility& visibility, bool is_best_row, const Index& position) const;
  Mask is_plain() const;
  Registers declare(ScalarId id, loops::Block& block) const;
  Body last_body() const;
  loops::Block run_either_way(const Body& body, loops::Block if_masked);
  loops::Block follow_maximum(const RunningMaximum& maximum);

  const Kernel& kernel_;
  const DotPlan& plan_;
  const Coordinates& main_;
  Scope scope_;
  Names& names_;
  const Coordinates dealt_;
  const Groups groups_;
  std::vector<Visibility> visibilities_;
  Registers shift_;
};

// For one of a thread's rows: multiplies all that is weighed by the running maximum.
loops::Block scale_weighed(const RunningMaximum& maximum, const Scope& scope, const Coordinates& coordinates, int rows,
                           const loops::Variable& factor);

}  // namespace kerf::cuda
