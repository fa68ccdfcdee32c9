#include "harness/judge/timings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kerf::harness {
namespace {

// Each look at the samples is a chance of a false finding, so they are few and share alpha.
constexpr int kLooks = 3;
constexpr size_t kLeastSamples = 6;

bool has_samples(const Series& series) { return !series.base.empty() && !series.head.empty(); }

// As a factor above 1.
double noise_of(const std::vector<Series>& controls) {
  double noise = 1;
  for (const Series& control : controls) {
    if (!has_samples(control)) continue;
    const double ratio = estimate_shift(control.base, control.head).ratio;
    noise = std::max({noise, ratio, 1 / ratio});
  }
  return noise;
}

Speed decide(const Times& times, const TimingRule& rule, double noise, size_t tests) {
  const double limit = 1 + rule.threshold;
  const double size = std::max(times.ratio, 1 / times.ratio);
  const bool is_significant = times.p_value <= rule.alpha;
  // A drift that moves the controls can move a case as far, in either direction.
  if (is_significant && size >= limit * noise) {
    return {times.ratio > 1 ? Performance::kRegressed : Performance::kImproved, "", times};
  }
  if (times.interval && times.interval->high < limit && times.interval->low > 1 / limit) {
    return {Performance::kSame, "", times};
  }
  std::string cause = "the interval is too wide";
  if (is_significant && size >= limit) {
    cause = fmt::format("unchanged cases moved by {:.1f}%", 100 * (noise - 1));
  } else if (smallest_p_value(times.base_samples, times.head_samples) * static_cast<double>(tests) > rule.alpha) {
    cause = "too few samples";
  }
  return {Performance::kUndecided, cause, times};
}

// The times of one case, in the order in which they were taken.
struct Sample {
  Side side;
  double run;  // Its place among the runs of both sides.
  double time;
};
using Timeline = std::vector<Sample>;

// By how much the logarithm of a time grows from one run to the next: the median slope between samples of one side.
double drift_of(const std::vector<Timeline>& timelines) {
  std::vector<double> drifts;
  for (const Timeline& timeline : timelines) {
    std::vector<double> slopes;
    for (auto early = timeline.begin(); early != timeline.end(); ++early) {
      for (auto late = early + 1; late != timeline.end(); ++late) {
        if (late->side == early->side) slopes.push_back(std::log(late->time / early->time) / (late->run - early->run));
      }
    }
    if (!slopes.empty()) drifts.push_back(median(std::move(slopes)));
  }
  return drifts.empty() ? 0 : median(std::move(drifts));
}

// Taking turns keeps a drift from favouring a side, but it would still spread the samples until nothing shows.
std::vector<Series> without_drift(const std::vector<Timeline>& timelines) {
  const double drift = drift_of(timelines);
  std::vector<Series> all;
  for (const Timeline& timeline : timelines) {
    Series& series = all.emplace_back();
    for (const Sample& sample : timeline) {
      const double middle = (timeline.front().run + timeline.back().run) / 2;
      (sample.side == Side::kBase ? series.base : series.head)
          .push_back(sample.time * std::exp(drift * (middle - sample.run)));
    }
  }
  return all;
}

class Experiment {
 public:
  Experiment(std::vector<size_t> cases, std::vector<size_t> controls, const Sampler& sampler)
      : numbers_(std::move(cases)), cases_(numbers_.size()), sampler_(sampler) {
    numbers_.insert(numbers_.end(), controls.begin(), controls.end());
    timelines_.resize(numbers_.size());
  }

  std::vector<Speed> run(TimingRule rule, size_t most_samples, const std::function<bool()>& is_late) {
    rule.alpha /= kLooks;
    // With fewer, not even samples that never overlap would be a finding.
    size_t samples = kLeastSamples;
    while (smallest_p_value(samples, samples) * static_cast<double>(cases_) > rule.alpha) ++samples;

    std::vector<Speed> speeds(cases_);
    for (int look = 1; look <= kLooks; ++look, samples *= 2) {
      std::vector<size_t> open;
      for (size_t i = 0; i < timelines_.size(); ++i) {
        if (i >= cases_ || speeds[i].performance == Performance::kUndecided) open.push_back(i);
      }
      if (open.empty() || open[0] >= cases_) break;
      const size_t wanted = look == kLooks ? most_samples : std::min(samples, most_samples);
      while (rounds_ < wanted && (look == 1 || !is_late())) sample_both_sides(open);
      const std::vector<Series> series = without_drift(timelines_);
      const auto controls = series.begin() + static_cast<ptrdiff_t>(cases_);
      speeds = judge_timings({series.begin(), controls}, {controls, series.end()}, rule);
    }
    return speeds;
  }

 private:
  // Base, head, head, base: a steady drift of the machine then favours neither.
  void sample_both_sides(const std::vector<size_t>& open) {
    std::vector<size_t> numbers;
    numbers.reserve(open.size());
    for (const size_t i : open) numbers.push_back(numbers_[i]);
    const bool base_first = rounds_++ % 2 == 0;
    for (const bool is_base : {base_first, !base_first}) {
      const Side side = is_base ? Side::kBase : Side::kHead;
      const std::vector<double> times = sampler_(side, numbers);
      ++runs_;
      for (size_t i = 0; i < open.size(); ++i) {
        if (times[i] > 0) timelines_[open[i]].push_back({side, runs_, times[i]});
      }
    }
  }

  std::vector<size_t> numbers_;  // The cases, then the controls.
  size_t cases_;
  const Sampler& sampler_;
  std::vector<Timeline> timelines_;
  size_t rounds_ = 0;
  double runs_ = 0;
};

std::vector<size_t> numbers_from(size_t first, size_t count) {
  std::vector<size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

}  // namespace

std::vector<Speed> judge_timings(const std::vector<Series>& cases, const std::vector<Series>& controls,
                                 const TimingRule& rule) {
  std::vector<size_t> tested;
  std::vector<Shift> shifts;
  std::vector<double> p_values;
  for (size_t i = 0; i < cases.size(); ++i) {
    if (!has_samples(cases[i])) continue;
    tested.push_back(i);
    p_values.push_back(shifts.emplace_back(estimate_shift(cases[i].base, cases[i].head)).p_value);
  }
  p_values = adjust_p_values(p_values);
  const double noise = noise_of(controls);

  std::vector<Speed> speeds(cases.size(), {.cause = "a side has no usable time"});
  for (size_t i = 0; i < tested.size(); ++i) {
    const Series& series = cases[tested[i]];
    const Times times{.base_us = median(series.base),
                      .head_us = median(series.head),
                      .ratio = shifts[i].ratio,
                      .interval = shifts[i].interval,
                      .p_value = p_values[i],
                      .base_samples = series.base.size(),
                      .head_samples = series.head.size()};
    speeds[tested[i]] = decide(times, rule, noise, tested.size());
  }
  return speeds;
}

std::vector<Speed> sample_and_judge(size_t cases, size_t controls, const Sampler& sampler, const TimingRule& rule,
                                    size_t most_samples, const std::function<bool()>& is_late) {
  const std::vector<size_t> control_numbers = numbers_from(cases, controls);
  std::vector<Speed> speeds =
      Experiment(numbers_from(0, cases), control_numbers, sampler).run(rule, most_samples, is_late);

  // A regression fails the comparison, so chance would have to fake it twice.
  std::vector<size_t> suspects = numbers_from(0, cases);
  std::erase_if(suspects, [&](size_t i) { return speeds[i].performance != Performance::kRegressed; });
  const std::vector<Speed> again = Experiment(suspects, control_numbers, sampler).run(rule, most_samples, is_late);
  for (size_t i = 0; i < suspects.size(); ++i) {
    Speed& speed = speeds[suspects[i]] = again[i];
    if (speed.performance == Performance::kRegressed) continue;
    speed.performance = Performance::kUndecided;
    speed.cause = "fresh samples did not confirm a slowdown";
  }
  return speeds;
}

}  // namespace kerf::harness
