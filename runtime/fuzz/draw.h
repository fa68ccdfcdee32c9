// A random trial: a fusion whose outputs the oracle can judge sharply, with its data and its layouts.
#pragma once

#include "runtime/fuzz/random.h"
#include "runtime/fuzz/trial.h"

namespace kerf::fuzz {

// With one call, and no device or settings. It asks nothing of the compiler.
Trial draw_fusion(Random& random);

}  // namespace kerf::fuzz
