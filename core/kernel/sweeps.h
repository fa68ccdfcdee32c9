// Orders a kernel's work into sweeps: passes over the swept axes, each of which needs the reductions or sorts of the
// one before.
//
// A value that varies along the swept axes is *wide*; the others are computed once a row, between the sweeps.
// A reduction over other axes is an *outer* one: it runs beside the sweeps, and is finished after the last row.
#pragma once

#include "core/kernel/kernel.h"
#include "core/support/refusal.h"

namespace kerf {

struct Sweep {
  std::vector<ScalarId> reductions;
  std::vector<int> stores;
  // Those that it leaves their rows to.
  std::vector<ScalarId> sorts;
};

struct Sweeps {
  AxisSet swept = 0;
  // What the outer reductions reduce: the axes of the rows, or else some of those and some of the swept ones.
  AxisSet outer = 0;
  std::vector<Sweep> list;
  std::vector<int> row_stores;
  std::vector<ScalarId> outer_reductions;
  std::vector<int> outer_stores;
  // For each scalar, the first sweep in which it can be known.
  std::vector<int> earliest;

  bool reduces_columns(const Kernel& kernel) const { return outer == (kernel.all_axes() & ~swept) && outer != 0; }
  bool is_wide(const Scalar& scalar) const { return (scalar.axes & swept) != 0 && !is_reduction(scalar.op); }
};

// The distinct sets of axes that the kernel reduces, scans or sorts, those with inner axes first.
std::vector<AxisSet> reduced_axis_sets(const Kernel& kernel);

OrRefusal<Sweeps> plan_sweeps(const Kernel& kernel, AxisSet swept);

// "Sweep 2 of 3: sum, store."
std::string describe_sweep(const Kernel& kernel, const Sweeps& sweeps, int sweep);

struct Lifetime {
  int first = -1;  // sweep
  int last = -1;
  int computations = 0;

  bool crosses_sweeps() const { return last > first; }
};

// When each wide value is needed, if the `held` ones are computed once and the others once in each sweep that needs
// them. All of a sweep's uses are gathered before anything is recomputed, however many there are.
std::vector<Lifetime> trace_lifetimes(const Kernel& kernel, const Sweeps& sweeps, const std::vector<bool>& held);

}  // namespace kerf
