// The ways to tile a kernel's dots that fit a GPU, each with a rough time.
#pragma once

#include "core/schedule/schedule.h"
#include "core/schedule/target.h"
#include "schedulers/cuda/matmul_operands.h"

namespace kerf {

// A quad can swap its pairs of so many columns, so that each thread has eight neighbours.
constexpr int kWideColumns = 32;

struct DotShape {
  Instruction instruction = Instruction::kFma;
  // Of a block's tile.
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int warps = 0;
  int column_warps = 1;
  int term_warps = 1;
  int splits = 1;
  int stages = 1;
  bool has_tensor_copies = false;

  // These follow.
  int64_t blocks = 0;
  int residents = 0;
  double cycles = 0;

  int row_warps() const { return warps / column_warps / term_warps; }
};

struct DotProblem {
  const Kernel& kernel;
  const Target& target;
  Dots dots;
  std::vector<DotOperand> operands;
  // The lanes that the stores would best have, if a warp has a multiple of kWideColumns.
  int vector = 0;

  // Of the first dots and of the last. Scores that are not rounded make those differ.
  DType type() const { return (dots.inner.empty() ? dots.outer : dots.inner)[0].type; }
  DType last_type() const { return (dots.outer.empty() ? dots.inner : dots.outer)[0].type; }
  // The extent of some axes that the shape is chosen for. Sizes that change from call to call then share kernels.
  int64_t planned(AxisSet axes) const;
  // The terms of an inner dot, in whole steps of its instruction.
  int padded(AxisSet terms) const;
  int extent_of(const DotShape& shape, DotOperand::Part part, AxisSet axes) const;
};

// With `all`, also those that are never the quickest but that an override may ask for.
std::vector<DotShape> shapes_for(const DotProblem& problem, bool all);

}  // namespace kerf
