// What all CPU kernels are made of: grids of tasks, and in those, bodies inside the loops of the nest. Bodies are
// lowered as a GPU's are. Tasks cannot wait for each other: where they would, one grid ends and the next begins.
#pragma once

#include <map>

#include "core/cpu/nest.h"
#include "core/loops/body.h"

namespace kerf::cpu {

class TaskLowering {
 public:
  TaskLowering(const Kernel& kernel, const Schedule& schedule, loops::Function& function);

 protected:
  // Each grid starts from the parameters alone, with names of its own.
  void add_grid(const std::string& name, const Tiling& tiling, const std::function<loops::Block()>& make_body);
  const Coordinates::Digits& digits(int group) const;

  Body body_with(Groups groups, const std::vector<int>& stores) const;
  Place declare_scratch(ScalarId id, std::string_view suffix, DType dtype, Index offset, loops::Block& block);
  loops::Block walk_all(const Groups& groups, loops::Block body);

  // The body, in loops over `walked`. The loops over its other groups are already open.
  loops::Block run(const Body& body, const Groups& walked = {});
  // The same, with every value outside the loops along which it does not vary.
  loops::Block descend(const Body& body, const Groups& groups, std::map<int, loops::Block> per_tile = {});
  // Before descend(). A body that is split walks the last group in tiles of its own, which digits() then gives.
  void prepare_fission(const Body& body);
  // In `per_tile` of the last group: fetches what its whole, contiguous loads will read some steps on in `group`.
  // `only_gaps` leaves out those that run on from one step into the next.
  loops::Block prefetch_along(int group, int steps, bool only_gaps = false) const;

  const Kernel& kernel_;
  const Schedule& schedule_;
  loops::Function& function_;
  Names& names_;
  Nest nest_;
  // Of the grid that is being lowered.
  std::optional<Coordinates> coordinates_;
  std::optional<Coordinates::Digits> split_;
  Scope scope_;

 private:
  loops::Block hoist(const Body& body, AxisSet axes, const Groups& walked = {});
  loops::Block run_split(Body body, loops::Block per_tile);

  const Scope parameters_;
  std::optional<Names> shared_names_;
};

// Builds the plain loops of a kernel.
void lower(const Kernel& kernel, const Schedule& schedule, loops::Function& function);
// Its parts: for a kernel without reductions, for one with them, and for one with dots.
void lower_tiles(const Kernel& kernel, const Schedule& schedule, loops::Function& function);
void lower_sweeps(const Kernel& kernel, const Schedule& schedule, loops::Function& function);
void lower_dots(const Kernel& kernel, const Schedule& schedule, loops::Function& function);

}  // namespace kerf::cpu
