// Schedules for the kernels of a general program. Each serves any size, stride and alignment, so a few can be compiled
// before any call; a call then takes the one that suits it. None holds a row on chip: later sweeps read it again.
#pragma once

#include "core/schedule/factors.h"
#include "schedulers/dispatch.h"

namespace kerf {

// The schedule that suits the call. Whether it refuses does not depend on the call.
OrRefusal<Scheduled> schedule_general(Kernel kernel, const Target& target);

// All that schedule_general() can give for other calls of this kernel, which is in the form that it returned.
std::vector<Schedule> general_schedules(const Scheduled& scheduled, const Target& target);

// What the two targets share.
struct GeneralProblem {
  const Kernel& kernel;
  const Target& target;
  std::vector<int> kept;
  std::vector<int> reduced;
  // In this call.
  int64_t rows = 0;
  int64_t length = 0;
  // The axis along which the largest load is contiguous in this call, or the last.
  int contiguous = 0;

  // Those that may be tiled together with the last, for a load that is contiguous along another.
  std::vector<int> crossing_axes() const;
  bool crosses(int axis) const;
};

struct GeneralChoice {
  std::string_view name;
  Schedule schedule;
  // The first choice that suits the call is taken, and the last suits all.
  bool suits = true;
};

std::vector<GeneralChoice> general_choices_on_gpu(const GeneralProblem& problem);
// For a kernel that walks indices in order.
Schedule general_scatter_on_gpu(const Kernel& kernel);
namespace cpu {
Schedule general_scatter(const Kernel& kernel, int lanes, int64_t tasks);
std::vector<GeneralChoice> general_choices(const GeneralProblem& problem);
}  // namespace cpu

}  // namespace kerf
