#pragma once

// Rank statistics. They assume nothing about the shape of timing noise, and one slow outlier cannot move them.

#include <cstddef>
#include <optional>
#include <vector>

namespace kerf::harness {

struct Interval {
  double low = 0;
  double high = 0;
};

// How two sets of samples differ.
struct Shift {
  double p_value = 1;                // Two-sided, of the Mann-Whitney U test.
  double ratio = 1;                  // Head over base: the median over all pairs of samples (Hodges-Lehmann).
  std::optional<Interval> interval;  // The ratio's, at 95%. Fewer than four samples a side may have none.
};

// Each side needs a sample, and all must be finite and above 0.
Shift estimate_shift(const std::vector<double>& base, const std::vector<double>& head);

// The p-value of samples that do not overlap at all.
double smallest_p_value(size_t base_samples, size_t head_samples);

// Benjamini-Hochberg: the tests whose adjusted p-value is at most q hold a share of at most q of false findings.
std::vector<double> adjust_p_values(const std::vector<double>& p_values);

double median(std::vector<double> values);

}  // namespace kerf::harness
