#pragma once

#include "harness/judge/comparison.h"

namespace kerf::harness {

// A shell line that compares this case again, and alone where the subcommand can choose. It takes the value of a
// variable that is not on the allow-list from the reader's environment. Empty if there is no such line.
std::string reproducing_command(const Invocation& invocation, const CaseResult& result);

}  // namespace kerf::harness
