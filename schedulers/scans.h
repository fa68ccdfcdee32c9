// What the schedulers of scans share.
#pragma once

#include "schedulers/rows.h"

namespace kerf {

// The rows of a kernel with scans or sorts. `reduced` has its axes in their order.
OrRefusal<Rows> scanned_rows(const Kernel& kernel);

// Whether blocks may share a row. With several sweeps, they must all be resident.
bool can_look_back(const Kernel& kernel, const Rows& rows);

// A GPU's schedule, in which a warp has `lanes` of a row's threads, and `rows.reduced.unroll` steps of them in a run.
Schedule scan_schedule(const Rows& rows, int lanes);

}  // namespace kerf
