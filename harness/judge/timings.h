#pragma once

// Verdicts on measured times.

#include <functional>

#include "harness/judge/speed.h"

namespace kerf::harness {

// The samples of one case, in microseconds.
struct Series {
  std::vector<double> base;
  std::vector<double> head;
};

struct TimingRule {
  double threshold = 0;  // The smallest change that counts: 0.05 is 5%.
  double alpha = 0;      // The chance of a false finding, over all cases together.
};

// `controls` are cases known to be unchanged. What they seem to change by is noise, and raises the threshold.
std::vector<Speed> judge_timings(const std::vector<Series>& cases, const std::vector<Series>& controls,
                                 const TimingRule& rule);

enum class Side { kBase, kHead };
// Runs one side once, and returns a time for each of these cases. Controls are numbered after the cases.
using Sampler = std::function<std::vector<double>(Side side, const std::vector<size_t>& numbers)>;

// Samples the sides in turn, goes on with the undecided cases only, and confirms each regression on fresh samples.
// Once `is_late`, it takes only the samples without which there can be no finding.
std::vector<Speed> sample_and_judge(
    size_t cases, size_t controls, const Sampler& sampler, const TimingRule& rule, size_t most_samples,
    const std::function<bool()>& is_late = [] { return false; });

}  // namespace kerf::harness
