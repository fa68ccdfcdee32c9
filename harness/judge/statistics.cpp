#include "harness/judge/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kerf::harness {
namespace {

constexpr double kIntervalTail = 0.025;
// Beyond this many pairs the counts outgrow a double's digits, and the normal curve is close.
constexpr size_t kMostExactPairs = 2500;

// The distribution of U, the number of pairs in which the head is slower, when the sides do not differ. Ties only
// narrow it, so ignoring them errs on the quiet side.
class RankSum {
 public:
  RankSum(size_t n, size_t m) : pairs_(n * m), deviation_(std::sqrt(static_cast<double>(n * m * (n + m + 1)) / 12)) {
    if (pairs_ > kMostExactPairs) return;
    // The coefficients of the Gaussian binomial: the product over i of (1 - x^(larger + i)) / (1 - x^i).
    const size_t larger = std::max(n, m);
    exact_.assign(pairs_ + 1, 0);
    exact_[0] = 1;
    for (size_t i = 1; i <= std::min(n, m); ++i) {
      for (size_t u = pairs_; u >= larger + i; --u) exact_[u] -= exact_[u - larger - i];
      for (size_t u = i; u <= pairs_; ++u) exact_[u] += exact_[u - i];
    }
    std::partial_sum(exact_.begin(), exact_.end(), exact_.begin());
  }

  double at_most(size_t u) const {
    if (!exact_.empty()) return exact_[u] / exact_.back();
    const double below_mean = static_cast<double>(pairs_) / 2 - static_cast<double>(u) - 0.5;
    return std::erfc(below_mean / deviation_ / std::sqrt(2.0)) / 2;
  }

  // How many of the lowest values of U are together no likelier than `tail`.
  size_t values_within(double tail) const {
    size_t low = 0;
    for (size_t high = pairs_; low < high;) {
      const size_t middle = std::midpoint(low, high);
      if (at_most(middle) <= tail) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

 private:
  size_t pairs_;
  double deviation_;
  std::vector<double> exact_;
};

// The ratios of every head sample to every base sample, which may be too many to store.
class PairRatios {
 public:
  PairRatios(std::vector<double> base, std::vector<double> head) : base_(std::move(base)), head_(std::move(head)) {
    std::sort(base_.begin(), base_.end());
    std::sort(head_.begin(), head_.end());
  }

  size_t count_up_to(double limit) const {
    size_t count = 0;
    size_t within = 0;
    for (const double base : base_) {
      while (within < head_.size() && head_[within] / base <= limit) ++within;
      count += within;
    }
    return count;
  }

  // Counted from 1. Bisection ends on two neighbouring doubles, of which the upper is the ratio itself.
  double smallest(size_t rank) const {
    double low = 0;
    double high = head_.back() / base_.front();
    while (true) {
      const double middle = std::midpoint(low, high);
      if (middle <= low || middle >= high) return high;
      (count_up_to(middle) >= rank ? high : low) = middle;
    }
  }

 private:
  std::vector<double> base_;
  std::vector<double> head_;
};

}  // namespace

Shift estimate_shift(const std::vector<double>& base, const std::vector<double>& head) {
  const size_t pairs = base.size() * head.size();
  const RankSum distribution(base.size(), head.size());
  const PairRatios ratios(base, head);
  const size_t faster = ratios.count_up_to(std::nextafter(1.0, 0.0));
  const size_t slower = pairs - ratios.count_up_to(1);
  const size_t tied = pairs - faster - slower;

  Shift shift{.p_value = std::min(1.0, 2 * distribution.at_most(std::min(faster, slower) + (tied + 1) / 2)),
              .ratio = std::sqrt(ratios.smallest((pairs + 1) / 2) * ratios.smallest(pairs / 2 + 1))};
  if (const size_t rank = distribution.values_within(kIntervalTail); rank > 0) {
    shift.interval = {ratios.smallest(rank), ratios.smallest(pairs + 1 - rank)};
  }
  return shift;
}

double smallest_p_value(size_t base_samples, size_t head_samples) {
  return 2 * RankSum(base_samples, head_samples).at_most(0);
}

std::vector<double> adjust_p_values(const std::vector<double>& p_values) {
  std::vector<size_t> order(p_values.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return p_values[a] < p_values[b]; });
  std::vector<double> adjusted(p_values.size());
  double least = 1;
  for (size_t rank = order.size(); rank > 0; --rank) {
    least = std::min(least, p_values[order[rank - 1]] * static_cast<double>(order.size()) / static_cast<double>(rank));
    adjusted[order[rank - 1]] = least;
  }
  return adjusted;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

}  // namespace kerf::harness
