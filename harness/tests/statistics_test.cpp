// Verdicts on measured times, from samples that are made up with a fixed seed.

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "harness/judge/timings.h"

namespace kerf::harness {
namespace {

constexpr TimingRule kRule = {.threshold = 0.05, .alpha = 0.05};

class Noise {
 public:
  Noise(unsigned seed, double deviation) : engine_(seed), normal_(0, deviation) {}

  double around(double time) { return time * std::exp(normal_(engine_)); }

  std::vector<double> samples(size_t count, double time) {
    std::vector<double> times(count);
    for (double& sample : times) sample = around(time);
    return times;
  }

 private:
  std::mt19937 engine_;
  std::normal_distribution<double> normal_;
};

std::vector<double> counting(double first, size_t count) {
  std::vector<double> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

std::vector<size_t> those_that(const std::vector<Speed>& speeds, Performance performance) {
  std::vector<size_t> numbers;
  for (size_t i = 0; i < speeds.size(); ++i) {
    if (speeds[i].performance == performance) numbers.push_back(i);
  }
  return numbers;
}

TEST(Statistics, PValuesAreThoseOfCountingByHand) {
  EXPECT_DOUBLE_EQ(smallest_p_value(3, 3), 2.0 / 20);
  EXPECT_DOUBLE_EQ(smallest_p_value(10, 10), 2.0 / 184'756);
  // U = 2. Of the 126 ways to interleave 4 and 5 samples, 1 + 1 + 2 have at most that.
  EXPECT_DOUBLE_EQ(estimate_shift({1, 2, 3, 6}, {4, 5, 7, 8, 9}).p_value, 2 * 4.0 / 126);
  EXPECT_DOUBLE_EQ(estimate_shift({5, 5, 5, 5}, {5, 5, 5, 5}).p_value, 1);
  const std::vector<double> adjusted = adjust_p_values({0.04, 0.01, 0.03, 0.5});
  EXPECT_DOUBLE_EQ(adjusted[0], 0.04 * 4 / 3);
  EXPECT_DOUBLE_EQ(adjusted[1], 0.04);
  EXPECT_DOUBLE_EQ(adjusted[2], 0.04 * 4 / 3);
  EXPECT_DOUBLE_EQ(adjusted[3], 0.5);
}

TEST(Statistics, TheNormalCurveTakesOverSmoothly) {
  const double exact = estimate_shift(counting(100, 50), counting(106.5, 50)).p_value;
  EXPECT_NEAR(estimate_shift(counting(100, 51), counting(106.5, 51)).p_value, exact, 0.1 * exact);
  const Speed apart = judge_timings({{counting(10'000, 5000), counting(20'000, 5000)}}, {}, kRule)[0];
  EXPECT_EQ(apart.performance, Performance::kRegressed) << "a p-value that rounds to 0 is still a finding";
}

TEST(Statistics, TheIntervalHoldsTheTrueRatioNineteenTimesInTwenty) {
  Noise noise(1, 0.05);
  int held = 0;
  for (int i = 0; i < 2000; ++i) {
    const Interval interval = estimate_shift(noise.samples(10, 7), noise.samples(10, 14)).interval.value_or(Interval());
    held += interval.low <= 2 && interval.high >= 2 ? 1 : 0;
  }
  EXPECT_NEAR(held, 1914, 30) << "ten samples a side allow 95.7%";
}

TEST(Timings, AThousandBenchmarksRaiseNoAlarmAndHideNoSlowdown) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    Noise noise(seed, 0.02);
    std::vector<Series> cases(1000);
    for (Series& series : cases) series = {noise.samples(10, 100), noise.samples(10, 100)};
    const std::vector<Speed> equal = judge_timings(cases, {}, kRule);
    EXPECT_TRUE(those_that(equal, Performance::kRegressed).empty()) << seed;
    EXPECT_TRUE(those_that(equal, Performance::kImproved).empty()) << seed;
    EXPECT_GE(those_that(equal, Performance::kSame).size(), 990U) << seed;

    std::vector<size_t> slowed;
    for (size_t i = seed; i < cases.size(); i += 50) {
      cases[i].head = noise.samples(10, 110);
      slowed.push_back(i);
    }
    EXPECT_EQ(those_that(judge_timings(cases, {}, kRule), Performance::kRegressed), slowed) << seed;
  }
}

TEST(Timings, APValueThatUnderflowsStillDecides) {
  const std::vector<Speed> speeds = judge_timings({{counting(10'000, 1500), counting(20'000, 1500)}}, {}, kRule);
  EXPECT_EQ(speeds[0].performance, Performance::kRegressed);
}

TEST(Timings, TooFewSamplesDecideNothing) {
  for (const Series& series : {Series{{5}, {5}}, Series{{5, 5, 5}, {5, 5, 5}}, Series{{5, 5, 5}, {50, 50, 50}}}) {
    const Speed speed = judge_timings({series}, {}, kRule)[0];
    EXPECT_EQ(speed.performance, Performance::kUndecided);
    EXPECT_EQ(speed.cause, "too few samples");
  }
  EXPECT_EQ(judge_timings({{counting(1, 10), {}}}, {}, kRule)[0].performance, Performance::kUndecided);
}

TEST(Timings, AClearButSmallChangeIsTheSame) {
  Noise noise(2, 0.001);
  EXPECT_EQ(judge_timings({{noise.samples(20, 100), noise.samples(20, 102)}}, {}, kRule)[0].performance,
            Performance::kSame);
}

TEST(Timings, ControlsThatMoveRaiseTheThreshold) {
  Noise noise(3, 0.005);
  const auto slower_by = [&](double ratio) { return Series{noise.samples(10, 1), noise.samples(10, ratio)}; };
  const std::vector<Speed> speeds = judge_timings({slower_by(1.1), slower_by(1.5)}, {slower_by(1.1)}, kRule);
  EXPECT_EQ(speeds[0].performance, Performance::kUndecided);
  EXPECT_TRUE(speeds[0].cause.starts_with("unchanged cases moved by"));
  EXPECT_EQ(speeds[1].performance, Performance::kRegressed);
}

TEST(Sampling, AlternatesAndGoesOnOnlyWhereUndecided) {
  Noise quiet(4, 0.002);
  Noise loud(5, 0.5);
  std::string order;
  std::vector<int> runs(4);
  const Sampler sampler = [&](Side side, const std::vector<size_t>& numbers) {
    order += side == Side::kBase ? 'b' : 'h';
    std::vector<double> times;
    for (const size_t number : numbers) {
      ++runs[number];
      times.push_back((number == 1 ? loud : quiet).around(number == 2 && side == Side::kHead ? 2 : 1));
    }
    return times;
  };
  const std::vector<Speed> speeds = sample_and_judge(3, 1, sampler, kRule, 24);
  EXPECT_EQ(speeds[0].performance, Performance::kSame);
  EXPECT_EQ(speeds[1].performance, Performance::kUndecided);
  EXPECT_EQ(speeds[2].performance, Performance::kRegressed);
  EXPECT_EQ(runs, (std::vector{12, 48, 12 + 12, 48 + 12}))
      << "the regression is sampled afresh, and the control always";
  EXPECT_TRUE(order.starts_with("bhhbbhhb"));
}

TEST(Sampling, WhenLateTakesOnlyTheFirstLookAndTheConfirmation) {
  std::vector<int> runs(2);
  const Sampler sampler = [&](Side side, const std::vector<size_t>& numbers) {
    std::vector<double> times;
    for (const size_t number : numbers) {
      const double wild = 1 + ++runs[number] % 3;
      times.push_back(number == 0 ? wild : side == Side::kHead ? 2.0 : 1.0);
    }
    return times;
  };
  const std::vector<Speed> speeds = sample_and_judge(2, 0, sampler, kRule, 24, [] { return true; });
  EXPECT_EQ(speeds[0].performance, Performance::kUndecided);
  EXPECT_EQ(speeds[1].performance, Performance::kRegressed);
  EXPECT_EQ(runs, (std::vector{12, 12 + 12}));
}

TEST(Sampling, ADriftingMachineWithTwoSpeedsRaisesNoAlarm) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    Noise noise(seed, 0.03);
    double drift = 1;
    const Sampler sampler = [&](Side, const std::vector<size_t>& numbers) {
      drift *= 1.01;
      const double process = noise.around(1) > 1 ? 1.4 : 1;
      return noise.samples(numbers.size(), drift * process);
    };
    EXPECT_TRUE(those_that(sample_and_judge(5, 0, sampler, kRule, 24), Performance::kRegressed).empty()) << seed;
  }
}

TEST(Sampling, FivePercentIsFoundAmongAThousandOnSuchAMachine) {
  for (const double slowdown : {1.0, 1.05}) {
    Noise noise(1, 0.005);
    double drift = 1;
    const Sampler sampler = [&](Side side, const std::vector<size_t>& numbers) {
      const double process = noise.around(drift *= 1.01);
      std::vector<double> times = noise.samples(numbers.size(), process);
      for (size_t i = 0; i < numbers.size(); ++i) {
        if (noise.around(1) > 1.005) times[i] *= 1.3;  // One sample in six is of the slow kind.
        if (side == Side::kHead && numbers[i] == 7) times[i] *= slowdown;
      }
      return times;
    };
    const std::vector<Speed> speeds = sample_and_judge(1000, 0, sampler, {.threshold = 0.03, .alpha = 0.05}, 24);
    EXPECT_EQ(those_that(speeds, Performance::kRegressed), std::vector<size_t>(slowdown > 1 ? 1 : 0, 7));
    EXPECT_TRUE(those_that(speeds, Performance::kImproved).empty());
  }
}

TEST(Sampling, ASlowdownThatDoesNotComeBackIsUndecided) {
  int runs = 0;
  const Sampler sampler = [&](Side side, const std::vector<size_t>&) {
    return std::vector{++runs <= 12 && side == Side::kHead ? 2.0 : 1.0};
  };
  EXPECT_EQ(sample_and_judge(1, 0, sampler, kRule, 24)[0].performance, Performance::kUndecided);
}

}  // namespace
}  // namespace kerf::harness
