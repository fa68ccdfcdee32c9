#include "core/kernel/scans.h"

#include <algorithm>

namespace kerf {

std::optional<std::vector<int>> in_index_order(const Kernel& kernel, AxisSet swept) {
  std::vector<int> axes = axes_in(swept);
  bool is_first = true;
  for (const Scalar& scalar : kernel.scalars) {
    if (!is_scan(scalar.op) && !is_sort(scalar.op)) continue;
    if (scalar.reduced != swept) return std::nullopt;
    const auto counts_them = [&] {
      Index position;
      for (const int axis : axes) position = position * kernel.axes[axis] + kernel.axis(axis);
      return position == scalar.index;
    };
    if (is_first && !counts_them()) {
      std::ranges::stable_sort(axes, std::greater(),
                               [&](int axis) { return scalar.index.coefficient_of(kernel.axis(axis)).value(); });
    }
    if (!counts_them()) return std::nullopt;
    is_first = false;
  }
  return axes;
}

}  // namespace kerf
