#pragma once

#include "harness/judge/comparison.h"

namespace kerf::harness {

enum class FailOn { kChange, kRegression };

enum ExitStatus { kPass = 0, kFail = 1, kCannotTell = 2 };

struct Verdict {
  ExitStatus exit_status = kPass;
  std::string headline;
  size_t kernels_compared = 0;
  size_t tests_executed = 0;
  size_t tests_not_executed = 0;
};

// Adds a problem if the comparison would pass without having compared a kernel.
Verdict reach_verdict(Comparison& comparison, FailOn fail_on);

// The same code runs as fast. Nothing measures the rest.
std::string_view performance_of(const CaseResult& result);

}  // namespace kerf::harness
