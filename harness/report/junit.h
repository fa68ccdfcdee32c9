#pragma once

#include "harness/judge/verdict.h"

namespace kerf::harness {

// JUnit XML, in which the cases that fail the gate are failures, and the reasons why Kerf cannot tell are errors.
std::string render_junit(const Comparison& comparison, const Verdict& verdict);

}  // namespace kerf::harness
