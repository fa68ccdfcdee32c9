#include "schedulers/scans.h"

#include <algorithm>

#include "core/kernel/scans.h"

namespace kerf {
namespace {

// Moves all but `lanes` of a group's threads into a warp digit, right after the outer ones.
void split_off_warps(Group& group, int64_t lanes) {
  const int64_t warps = group.threads() / lanes;
  if (warps <= 1) return;
  std::ranges::find(group.digits, Binding::kThread, &Digit::binding)->extent = lanes;
  std::erase(group.digits, Digit{Binding::kThread, 1});
  group.digits.insert(std::ranges::find_if_not(group.digits, &Digit::is_outer), {Binding::kWarp, warps});
}

}  // namespace

OrRefusal<Rows> scanned_rows(const Kernel& kernel) {
  OrRefusal<Rows> found = rows_of(kernel);
  if (auto* rows = std::get_if<Rows>(&found)) {
    const std::optional<std::vector<int>> axes = in_index_order(kernel, rows->sweeps.swept);
    if (!axes) return refuse<"the scans and sorts do not all go the same way">();
    rows->reduced.axes = *axes;
  }
  return found;
}

bool can_look_back(const Kernel& kernel, const Rows& rows) {
  return rows.sweeps.row_stores.empty() || kernel.has(OpKind::kReduction);
}

Schedule scan_schedule(const Rows& rows, int lanes) {
  Schedule schedule = rows.schedule();
  if (rows.reduced.threads <= lanes) return schedule;
  for (Group& group : schedule.tiling)
    split_off_warps(group, group.name == rows.reduced.name ? lanes : std::max(kWarp / lanes, 1));
  return schedule;
}

}  // namespace kerf
