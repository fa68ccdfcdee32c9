// Lowers the way of the dots' operands into shared memory: copied where they are plain loads, and else computed. All
// that lies outside an extent is zero there.
#pragma once

#include "core/cuda/dots/plan.h"
#include "core/loops/body.h"

namespace kerf::cuda {

// An element of an array's current slot.
struct InSlot {
  loops::Pointer slot;
  Index offset;

  loops::Pointer pointer() const { return {slot.memory, slot.offset + offset}; }
};

class Staging {
 public:
  // `turn` counts the turns of the sweep.
  Staging(const Kernel& kernel, const Schedule& schedule, const DotPlan& plan, const Coordinates& main,
          const Scope& parameters, Index turn, loops::Function& function);

  // For the tiles that all turns share. The first turn's barrier completes it.
  loops::Block before_sweep();
  // The first three statements of a turn, as pipeline_loops() takes them. Each starts with `place`. What they need
  // ahead of the loop goes to `declarations`.
  loops::Block start_turn(const loops::Statement& place, loops::Block& declarations);
  loops::Pipeline pipeline() const { return {turn_ % schedule_.stages, plan_.lag, arrivals_}; }

  // The element at these positions in the current slot, without and with the swizzle. `block` gets what the second
  // needs.
  InSlot unswizzled(const OperandTile& tile, const Index& own, const Index& depth) const;
  InSlot element(const OperandTile& tile, const Index& own, const Index& depth, loops::Block& block) const;

 private:
  // Of a tile that threads compute: its loads into registers, and what uses those.
  struct Computation {
    loops::Block declarations;
    loops::Block loads;
    loops::Block stores;
  };

  loops::Block start_copies(bool swept);
  Computation compute(bool swept) const;
  Coordinates coordinates_of(const OperandTile& tile) const;
  InSlot vector_of(const OperandTile& tile, const Coordinates& dealt, loops::Block& block) const;
  InSlot own_slot(const OperandTile& tile, const Coordinates& dealt, ScalarId load) const;
  loops::Block copy(const Coordinates& dealt, ScalarId load, const InSlot& to) const;
  loops::Block copy_by_threads(const OperandTile& tile) const;
  loops::Block copy_tensors(bool swept);
  void compute(const OperandTile& tile, Computation& all) const;
  loops::Block in_threads_of(const Coordinates& dealt, loops::Block block) const;

  const Kernel& kernel_;
  const Schedule& schedule_;
  const DotPlan& plan_;
  const Coordinates& main_;
  const Scope& parameters_;
  const Index turn_;
  loops::Function& function_;
  // The arrays in shared memory: of each tile, and of each of its prefetched loads.
  std::map<ScalarId, std::string> tiles_;
  std::map<std::pair<ScalarId, ScalarId>, std::string> prefetched_;
  std::string arrivals_;
};

// Names `value`, held within [least, most]. `least` is not negative.
Index name_clamped(Names& names, std::string_view wish, const Index& value, const Index& least, const Index& most,
                   loops::Block& block);

// What a store or a fragment of that type makes the value of, since it rounds by itself.
ScalarId before_rounding(const Kernel& kernel, ScalarId value, DType type);

}  // namespace kerf::cuda
