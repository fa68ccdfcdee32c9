// Copies a row's loads into shared memory asynchronously, so that all are in flight at once and take no registers. A
// block that loops over rows fetches the next while it works on this one. A thread refills only its own slots, each
// right after its last use, so one buffer is enough and no barrier is needed.
#pragma once

#include "core/loops/body.h"
#include "core/schedule/schedule.h"

namespace kerf::cuda {

class Prefetch {
 public:
  // Throws Refusal unless at most one group loops over the rows, and the loads kept in shared have whole vectors.
  Prefetch(const Kernel& kernel, const Schedule& schedule, const Coordinates& coordinates);

  const std::vector<ScalarId>& loads() const { return loads_; }
  // Loads that are kept in shared and are the same in every row, so that a loop over the rows needs them only once.
  const std::vector<ScalarId>& weights() const { return weights_; }
  bool loops_over_rows() const { return rows_ != nullptr; }
  // The copies of the thread's current vector. The scope has the slots.
  loops::Block this_row(const Scope& scope) const { return copy(scope, false); }
  loops::Block next_row(const Scope& scope) const;

 private:
  VectorAccess access_to(ScalarId load) const;
  loops::Block copy(const Scope& scope, bool is_next) const;

  const Kernel& kernel_;
  const Coordinates& coordinates_;
  const Coordinates::Digits* rows_ = nullptr;
  Index lane_;
  Mask lane_mask_;
  std::vector<ScalarId> loads_;
  std::vector<ScalarId> weights_;
};

}  // namespace kerf::cuda
