// How each operand of a kernel's dots can reach shared memory, whatever the size of its tile.
#pragma once

#include "core/kernel/dots.h"

namespace kerf {

struct DotOperand {
  ScalarId value = 0;
  DType type = DType::kF32;
  // The parts of the groups along its rows or columns, and along its terms.
  enum Part : uint8_t { kRows, kSwept, kColumns, kInnerTerms };
  Part own = kRows;
  Part depth = kSwept;
  AxisSet own_axes = 0;
  AxisSet depth_axes = 0;
  // Whether its tile is contiguous along its rows or columns.
  bool is_transposed = false;
  // Whether memory is, although the tile cannot be.
  bool is_gathered = false;
  int lanes = 1;
  bool is_copied = false;
  // Whether the tile has a load's bytes, which only the fragments widen. `type` is then theirs.
  bool is_widened = false;
  bool has_tensor_map = false;
  // For an element that is computed: what is copied ahead, what is loaded into registers a turn ahead, and the
  // instructions.
  double prefetched_bytes = 0;
  double register_bytes = 0;
  double work = 0;
  int prefetched_loads = 0;

  bool is_swept() const { return own == kSwept || depth == kSwept; }
  double loaded_bytes() const { return is_copied ? size_of(type) : prefetched_bytes + register_bytes; }
};

// Each once, and without the scores.
std::vector<DotOperand> operands_of(const Kernel& kernel, const Dots& dots);

}  // namespace kerf
