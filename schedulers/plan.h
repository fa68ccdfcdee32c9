// The compiler, from a graph and the layouts of one call to the source and the launch of each kernel. It is pure: the
// same graph, layouts and target give the same bytes.
#pragma once

#include "core/source/spelling.h"
#include "schedulers/dispatch.h"
#include "schedulers/segment/segmenter.h"

namespace kerf {

struct PlannedKernel {
  std::string name;
  Segment segment;
  Scheduled scheduled;
  Source source;
  loops::Launch launch;
};

// What the device is given: one kernel, or several that are independent.
struct PlannedLaunch {
  std::vector<int> kernels;
  std::string name;
  Source source;
  loops::Launch launch;
};

struct Plan {
  Program program;
  Target target;
  std::vector<PlannedKernel> kernels;  // producers first
  std::vector<PlannedLaunch> launches;
  std::vector<Cut> cuts;
  Sites refusals;                   // all that were met, in trials too
  std::vector<Overrides> scatters;  // as in Controls
};

// Throws Error if the layouts do not fit the graph, or the controls do not fit the kernels.
Plan make_plan(const Graph& graph, std::span<const Layout> inputs, const Target& target, const Controls& controls = {});

// A plan of general kernels: fused like any others, but for any size, stride and alignment.
Plan make_general_plan(const Graph& graph, std::span<const Layout> inputs, const Target& target);
// Every kernel that such a plan can have. They are only to be compiled: their launches mean nothing.
std::vector<PlannedKernel> all_general_kernels(const Graph& graph, const Target& target);

// The two halves of make_plan: everything up to the schedules, and what follows from them.
Plan schedule_program(Program program, const Target& target, const Controls& controls);
void generate_source(PlannedKernel& kernel, const Target& target);
loops::Function lower(const PlannedKernel& kernel, const Target& target, std::string_view last_pass = "");

}  // namespace kerf
