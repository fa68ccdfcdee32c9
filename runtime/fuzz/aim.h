// Fits a trial to its device's schedulers, by asking them. It knows no threshold and no parameter itself.
#pragma once

#include <functional>

#include "core/target.h"
#include "runtime/fuzz/random.h"
#include "runtime/fuzz/trial.h"

namespace kerf::fuzz {

// Sometimes moves a size to where a heuristic changes its mind, adds overrides that are legal, and adds a second call.
// A plan may crash, so `planning` first hears of each trial that is planned. Returns the number of kernels.
size_t aim(Trial& trial, const Target& target, Random& random, const std::function<void(const Trial&)>& planning);

}  // namespace kerf::fuzz
