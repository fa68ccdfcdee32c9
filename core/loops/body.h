// Lowers one loop body, which a thread runs for each of its vectors: it computes what its results need and is not at
// hand.
#pragma once

#include "core/loops/coordinates.h"

namespace kerf {

// Memory, addressed in the loops' variables.
struct Place {
  std::string memory;
  DType dtype = DType::kF32;
  int alignment = kMaxAccessBytes;
  Index offset;
  Mask mask;
  bool streams = false;
  bool adds = false;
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

  // `stored` is the type of a pack's lanes.
  loops::Declare declaration(const Coordinates& coordinates, DType stored) const;
  loops::Variable entry(const Coordinates& coordinates) const;
  loops::Variable at(const Coordinates& coordinates) const;
};

// What is at hand when a body starts.
struct Scope {
  std::unordered_map<ScalarId, Registers> registers;  // of a reduction: its accumulator
  std::unordered_map<ScalarId, Place> shared;
  // Of a scan: the accumulator of all that is before the body's element. One body adds to it.
  std::unordered_map<ScalarId, Registers> running;
  std::vector<std::string> buffer_names;
  std::unordered_map<ScalarId, std::string> number_names;
  std::string fault_name;

  bool has(ScalarId id) const { return registers.contains(id) || shared.contains(id); }
};

// A value for registers that are declared already, in the lanes for which the mask holds.
struct Fill {
  ScalarId value = 0;
  Registers into;
  Mask lanes;
};

struct Body {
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
  // Whether the large loads of each step get registers of their own, so that all can be in flight at once.
  bool has_spare_registers = true;
  std::vector<Fill> fills;
};

// The scalars that a body reads, ascending. Those at hand are included, but not what they were made of, nor what is
// inside a branch.
std::vector<ScalarId> cone_of(const Kernel& kernel, const Scope& scope, const Body& body);

// What a body needs that does not vary along some axes and is not at hand, so that it is best computed ahead.
std::vector<ScalarId> invariants_of(const Kernel& kernel, const Scope& scope, const Body& body, AxisSet axes);

// Along the axes that something lacks, the first position acts for all.
Mask first_position(const Kernel& kernel, const Coordinates& coordinates, AxisSet lacking);

// Makes some of the kernel's stores writes of the body.
void add_stores(const Kernel& kernel, const Coordinates& coordinates, const Scope& scope,
                const std::vector<int>& stores, Body& body);

// `step` is to run for each vector of the body's groups, right after `declarations`.
struct BodyCode {
  loops::Block declarations;
  loops::Block step;
};

BodyCode lower_body(const Kernel& kernel, const Coordinates& coordinates, const Body& body, Scope& scope, Names& names);

}  // namespace kerf
