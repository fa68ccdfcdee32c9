#pragma once

#include "harness/judge/verdict.h"

namespace kerf::harness {

// The text of summary.json. docs/comparing.md describes the fields.
std::string render_summary(const Comparison& comparison, const Verdict& verdict);

}  // namespace kerf::harness
