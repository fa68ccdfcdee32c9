// Lowers one pass over a thread's part of a tile: it computes what the pass's results need and is not at hand.
#pragma once

#include "core/coordinates.h"

namespace kerf {

// Memory, addressed in the loops' variables.
struct Place {
  std::string memory;
  DType dtype = DType::kF32;
  int alignment = kMaxAccessBytes;
  Index offset;
  Mask mask;
  bool streams = false;
};

// An array of registers with an entry for each of a thread's elements along some groups.
struct Registers {
  std::string name;
  Groups groups;
  bool per_lane = false;
  // Whether its entries are packs. A pack may have one lane, which is then not per lane.
  bool packed = false;
  // Picks the entry of an array that no unroll digit indexes.
  std::optional<Index> slot;

  loops::Variable entry(const Coordinates& coordinates) const;
  loops::Variable at(const Coordinates& coordinates) const;
};

// What is at hand when a pass starts.
struct Scope {
  std::unordered_map<ScalarId, Registers> registers;  // of a reduction: its accumulator
  std::unordered_map<ScalarId, Place> shared;
  std::vector<std::string> buffer_names;
  std::unordered_map<ScalarId, std::string> number_names;
  std::string fault_name;

  bool has(ScalarId id) const { return registers.contains(id) || shared.contains(id); }
};

struct Pass {
  Groups groups;
  Mask guard;
  std::vector<ScalarId> reductions;
  std::vector<std::pair<ScalarId, Place>> writes;
  // Left in registers, and added to the scope.
  std::vector<ScalarId> holds;
  // If set, each of them is an array that this variable indexes.
  std::optional<Index> slot;
  // Whether held halves stay halves, or are converted once and take twice the registers.
  bool packs_holds = false;
  // Whether all large loads are issued before any is used. That takes registers for all of them.
  bool fetches_early = true;
};

// The scalars that a pass reads, ascending. Those at hand are included, but not what they were made of.
std::vector<ScalarId> cone_of(const Kernel& kernel, const Scope& scope, const Pass& pass);

// What a pass needs that does not vary along some axes and is not at hand, so that it is best computed ahead.
std::vector<ScalarId> invariants_of(const Kernel& kernel, const Scope& scope, const Pass& pass, AxisSet axes);

// Along the axes that something lacks, the first position acts for all.
Mask first_position(const Kernel& kernel, const Coordinates& coordinates, AxisSet lacking);

// Makes some of the kernel's stores writes of the pass.
void add_stores(const Kernel& kernel, const Coordinates& coordinates, const Scope& scope,
                const std::vector<int>& stores, Pass& pass);

// `fetch` and then `body` are to run for each vector of the pass's groups.
struct PassCode {
  loops::Block declarations;
  loops::Block fetch;
  loops::Block body;
};

PassCode lower_pass(const Kernel& kernel, const Coordinates& coordinates, const Pass& pass, Scope& scope, Names& names);

}  // namespace kerf
