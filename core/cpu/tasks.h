// What all CPU kernels are made of: parallel loops over tasks, and in those, passes inside the loops of the nest.
#pragma once

#include <map>

#include "core/cpu/nest.h"
#include "core/pass.h"

namespace kerf::cpu {

class TaskLowering {
 public:
  TaskLowering(const Kernel& kernel, const Schedule& schedule, loops::Function& function);

 protected:
  // Each parallel loop starts from the parameters alone, with names of its own.
  void add_tasks(const std::string& name, const Tiling& tiling, const std::function<loops::Block()>& make_body);
  const Coordinates::Digits& digits(int group) const;

  Pass pass_with(Groups groups, const std::vector<int>& stores) const;
  Place declare_scratch(ScalarId id, std::string_view suffix, DType dtype, Index offset, loops::Block& block);
  loops::Block walk_all(const Groups& groups, loops::Block body);

  // The pass, in loops over `walked`. The loops over its other groups are already open.
  loops::Block run(const Pass& pass, const Groups& walked = {});
  // The same, with every value outside the loops along which it does not vary.
  loops::Block descend(const Pass& pass, const Groups& groups, std::map<int, loops::Block> per_tile = {});
  // Before descend(). A pass in stages walks the last group in tiles of its own, which digits() then gives.
  void prepare_stages(const Pass& pass);

  const Kernel& kernel_;
  const Schedule& schedule_;
  loops::Function& function_;
  Names& names_;
  Nest nest_;
  // Of the parallel loop that is being lowered.
  std::optional<Coordinates> coordinates_;
  std::optional<Coordinates::Digits> staged_;
  Scope scope_;

 private:
  loops::Block hoist(const Pass& pass, AxisSet axes, const Groups& walked = {});
  loops::Block run_in_stages(Pass pass, loops::Block per_tile);

  const Scope parameters_;
  std::optional<Names> shared_names_;
};

// Each adds the parallel loops of a kernel to `function`: of one without reductions, and of one with them.
void lower_tiles(const Kernel& kernel, const Schedule& schedule, loops::Function& function);
void lower_sweeps(const Kernel& kernel, const Schedule& schedule, loops::Function& function);

}  // namespace kerf::cpu
