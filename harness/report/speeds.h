#pragma once

// Says in words and tables how the cases' speeds changed.

#include "harness/report/findings.h"

namespace kerf::harness {

// "100 -> 131 us estimated", in the unit that suits the smaller.
std::string times_text(const Times& times);

// The figures that explain the verdict or, where none does, what changed in the kernels.
std::string cause_of(const CaseResult& result);

// Over the cases that have a time on both sides. Estimates and measurements are never mixed.
struct SpeedTotal {
  std::string suite;
  std::string device;
  std::string source;
  size_t cases = 0;
  double geometric_mean = 1;
  std::array<size_t, 4> by_performance{};
};
std::vector<SpeedTotal> total_speeds(const Comparison& comparison);

// Tables, with the heading first. The largest change comes first.
std::vector<std::vector<std::string>> speed_rows(const Comparison& comparison, const Analysis& analysis,
                                                 Performance performance, bool excused);
std::vector<std::vector<std::string>> total_rows(const Comparison& comparison);

}  // namespace kerf::harness
