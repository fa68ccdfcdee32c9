// A kernel's sorts. One ends a sweep, which leaves it a row, and later sweeps read its values and positions.
//
// Where only its first few are used, those are its *window*: the mask of its scalars. They need only be selected, and a
// sweep that works on nothing else ends with them.
#pragma once

#include "core/kernel/sweeps.h"

namespace kerf {

// The scalars that one ordering of one operand gives.
struct Sort {
  ScalarId operand = 0;
  bool descending = false;
  std::vector<ScalarId> results;
  // Of the values, as they lie in memory.
  DType type = DType::kF32;
  std::optional<Size> window;
};

std::vector<Sort> sorts_of(const Kernel& kernel);

// What a reduction over a window takes beyond it.
Element neutral_term(Op reduction, DType type);

// The bound that a mask puts on a position, if that leaves out some of the `length`.
std::optional<Size> window_of(const Mask& mask, const Index& position, int64_t length);
// Beyond it, neither this sweep nor a later one has anything to do.
std::optional<Size> window_of(const Kernel& kernel, const Sweeps& sweeps, int sweep);
// For each scalar, the share of a row in which it is needed, as far as windows tell.
std::vector<double> shares_within_windows(const Kernel& kernel);

}  // namespace kerf
