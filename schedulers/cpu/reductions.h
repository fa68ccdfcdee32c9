// The loops of a kernel that sweeps its rows.
#pragma once

#include "schedulers/rows.h"

namespace kerf::cpu {

// With `in_order`, one task walks each row from its start to its end.
Schedule schedule_rows(const Problem& problem, const Rows& rows, Decisions& decisions, bool in_order = false);

}  // namespace kerf::cpu
