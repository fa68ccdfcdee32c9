// A random trial: a fusion whose outputs the oracle can judge sharply, with its data and its layouts.
//
// It has up to 14 steps, each an op, a layer or a pattern. Pointwise ops come from the op table, so a new one is drawn
// with no change here. The data includes ties, cancellation, subnormal and huge values, NaN and integers that wrap.
#pragma once

#include "tools/fuzz/sketch.h"
#include "tools/fuzz/trial.h"

namespace kerf::fuzz {

// With one call, and no device or settings. It asks nothing of the compiler.
Trial draw_fusion(Random& random, Focus focus = Focus::kAnything);

}  // namespace kerf::fuzz
