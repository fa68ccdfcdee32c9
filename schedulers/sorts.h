// The schedulers of sorts, and their general kernels.
#pragma once

#include "core/kernel/sorts.h"
#include "schedulers/general.h"
#include "schedulers/scans.h"

namespace kerf {

Scheduler sort_scheduler();
std::vector<GeneralChoice> general_sorts_on_gpu(const Rows& rows, const Target& target);
namespace cpu {
Scheduler sort_scheduler();
std::vector<GeneralChoice> general_sorts(const Kernel& kernel, const Rows& rows, const Target& target);
}  // namespace cpu

}  // namespace kerf
