// Grows a sketch by ops of every kind, in the patterns that make schedulers decide.
#pragma once

#include "tools/fuzz/sketch.h"

namespace kerf::fuzz {

// Returns false if it has found no way to begin.
bool add_random_ops(Sketch& sketch);

}  // namespace kerf::fuzz
