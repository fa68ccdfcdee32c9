#include "core/schedule/schedule.h"

#include <array>

#include "core/kernel/sweeps.h"

namespace kerf {

std::string_view name_of(Space space) {
  constexpr std::array<std::string_view, 4> kNames = {"recompute", "register", "shared", "stack"};
  return kNames[static_cast<int>(space)];
}

std::string_view name_of(Instruction instruction) {
  constexpr std::array<std::string_view, 3> kNames = {"fma", "mma", "wgmma"};
  return kNames[static_cast<int>(instruction)];
}

AxisSet swept_axes(const Kernel& kernel, const Schedule& schedule) {
  if (schedule.swept < 0) return 0;
  // Of two that share the group, such as an image's pixels and those of the batch, the later has the fewer outer axes.
  AxisSet swept = 0;
  for (const AxisSet reduced : reduced_axis_sets(kernel)) {
    if ((reduced & schedule.tiling[schedule.swept].axis_set()) != 0) swept = reduced;
  }
  return swept;
}

}  // namespace kerf
