// Short rows without vectors. Their stores would write parts of sectors, and each element would draw four random
// numbers to use one. So a block's rows pass through shared memory, where they are one run of aligned vectors.
#pragma once

#include "schedulers/rows.h"

namespace kerf {

// The least rows of a block with which its run is whole vectors.
constexpr int kRowsOfARun = 4;

// The rows are taken for the longest of their class.
bool choose_flat_stores(const Kernel& kernel, const Rows& rows, const Target& target, Decisions& decisions);
// The steps of a thread along such a row.
int unroll_of_short_row(const Rows& rows);
void add_flat_stores(const Kernel& kernel, const Rows& rows, Schedule& schedule);

}  // namespace kerf
