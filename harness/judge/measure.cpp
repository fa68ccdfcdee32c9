#include "harness/judge/measure.h"

#include <fmt/core.h>

#include <algorithm>

#include "harness/judge/profiles.h"
#include "harness/judge/timings.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

using Results = std::vector<CaseResult*>;

constexpr size_t kMostControls = 8;
constexpr size_t kMessageLines = 8;

bool passes_on_both_sides(const CaseResult& result) {
  return result.base != nullptr && result.head != nullptr && result.base->outcome == Outcome::kPassed &&
         result.head->outcome == Outcome::kPassed && !result.fails_on_both_sides;
}

bool has_recorded_kernel(const Case& one) {
  return std::any_of(one.kernels.begin(), one.kernels.end(), [](const Kernel& kernel) { return !kernel.is_dumped(); });
}

bool can_be_profiled(const CaseResult& result) {
  return passes_on_both_sides(result) && (has_recorded_kernel(*result.base) || has_recorded_kernel(*result.head));
}

// For each result, its case in `run`. Nothing if that failed or is missing, which is then a problem.
std::vector<const Case*> measured_cases(Comparison& comparison, const Run& run, const Results& results,
                                        const Revision& revision) {
  comparison.add_problems(run, revision.side());
  std::vector<const Case*> cases = find_cases(run, results);
  for (size_t i = 0; i < cases.size(); ++i) {
    if (cases[i] != nullptr && cases[i]->outcome == Outcome::kPassed) continue;
    results[i]->speed = {.cause = fmt::format("the {} could not be measured", revision.side())};
    const CaseKey& key = results[i]->key;
    if (run.problems.empty()) {
      comparison.problems.push_back(fmt::format(
          "measuring {}{}{} failed at the {}: {}", key.name, key.device.empty() ? "" : " on ", key.device,
          revision.side(), cases[i] != nullptr ? first_lines(cases[i]->message, kMessageLines) : "it did not run"));
    }
    cases[i] = nullptr;
  }
  return cases;
}

Gate gate_for(const CaseKey& key, const Config& config) {
  Gate gate = config.gate;
  if (const Suite* suite = config.find_suite(key.suite)) gate.estimated = suite->estimated.value_or(gate.estimated);
  return gate;
}

using Measurement = Run (Revision::*)(const std::set<CaseKey>&);

// `results` holds the cases, then the controls.
void take_samples(Comparison& comparison, Revision& base, Revision& head, Measurement measurement,
                  const Results& results, size_t controls, double threshold, const std::string& title) {
  struct Abandoned {};
  Step step(title);
  size_t processes = 0;
  const Sampler sampler = [&](Side side, const std::vector<size_t>& numbers) {
    Revision& revision = side == Side::kBase ? base : head;
    Results chosen;
    for (const size_t number : numbers) chosen.push_back(results[number]);
    step.update(fmt::format("run {}, {}", ++processes, counted(chosen.size(), "case")));
    const Run run = (revision.*measurement)(keys_of(chosen));
    std::vector<double> times;
    for (const Case* one : measured_cases(comparison, run, chosen, revision)) {
      if (!comparison.problems.empty()) throw Abandoned();
      // Repetitions within a process share its luck, so together they are one sample.
      times.push_back(one->samples.times_us.empty() ? total_time_us(one->profiles) : median(one->samples.times_us));
    }
    return times;
  };
  const Gate& gate = head.config().gate;
  const size_t cases = results.size() - controls;
  try {
    const std::vector<Speed> speeds =
        sample_and_judge(cases, controls, sampler, {threshold, gate.alpha}, gate.max_samples);
    for (size_t i = 0; i < cases; ++i) results[i]->speed = speeds[i];
    step.finish(fmt::format("{} in {}", counted(cases, "case"), counted(processes, "run")));
  } catch (const Abandoned&) {
    step.finish("failed");
  }
}

// Unchanged cases of the same suites and devices, evenly spread, so that they run in the same processes.
Results choose_controls(Comparison& comparison, const Results& timed) {
  std::set<std::pair<std::string, std::string>> places;
  for (const CaseResult* result : timed) places.emplace(result->key.suite, result->key.device);
  const Results unchanged = select(comparison, [&](const CaseResult& result) {
    return !result.differs() && can_be_profiled(result) && places.contains({result.key.suite, result.key.device});
  });
  Results controls(std::min(unchanged.size(), kMostControls));
  for (size_t i = 0; i < controls.size(); ++i) controls[i] = unchanged[i * unchanged.size() / controls.size()];
  return controls;
}

}  // namespace

void measure_kernels(Comparison& comparison, Revision& base, Revision& head) {
  const Results changed = select(comparison, [](const CaseResult& result) {
    return result.status == Status::kChanged && can_be_profiled(result);
  });
  if (changed.empty() || !comparison.problems.empty()) return;
  for (const Revision* revision : {&head, &base}) {
    if (revision->config().profiles) continue;
    for (CaseResult* result : changed)
      result->speed.cause = fmt::format("the {}'s kerf.toml does not set profiles", revision->side());
    return;
  }

  const Run at_head = head.profile(keys_of(changed));
  const Run at_base = base.profile(keys_of(changed));
  const std::vector<const Case*> after = measured_cases(comparison, at_head, changed, head);
  const std::vector<const Case*> before = measured_cases(comparison, at_base, changed, base);
  std::vector<size_t> on_hardware;
  Results timed;
  for (size_t i = 0; i < changed.size(); ++i) {
    if (before[i] == nullptr || after[i] == nullptr) continue;
    changed[i]->base_profiles = before[i]->profiles;
    changed[i]->head_profiles = after[i]->profiles;
    if (const std::optional<std::string> mismatch = explain_mismatch(before[i]->profiles, after[i]->profiles)) {
      changed[i]->speed.cause = *mismatch;
    } else if (after[i]->profiles[0].is_estimate) {
      changed[i]->speed =
          judge_profiles(before[i]->profiles, after[i]->profiles, gate_for(changed[i]->key, head.config()));
    } else {
      on_hardware.push_back(i);
      timed.push_back(changed[i]);
    }
  }
  if (timed.empty() || !comparison.problems.empty()) return;

  // The profiles above shared the device with each other, so they serve as a warm-up and for their figures only.
  const Results controls = choose_controls(comparison, timed);
  timed.insert(timed.end(), controls.begin(), controls.end());
  take_samples(comparison, base, head, &Revision::sample_kernels, timed, controls.size(), head.config().gate.measured,
               "time kernels");
  for (const size_t i : on_hardware) {
    Speed& speed = changed[i]->speed;
    if (speed.cause.empty()) speed.cause = explain_change(before[i]->profiles, after[i]->profiles, speed.performance);
  }
}

void time_host_benchmarks(Comparison& comparison, Revision& base, Revision& head) {
  if (!comparison.problems.empty()) return;
  std::map<std::string, bool> is_same_program;
  Results timed;
  for (CaseResult& result : comparison.cases) {
    if (!result.is_host_benchmark() || !passes_on_both_sides(result)) continue;
    const std::string& suite = result.key.suite;
    if (!is_same_program.contains(suite)) is_same_program[suite] = head.runs_same_program(base, suite);
    const Suite* settings = head.config().find_suite(suite);
    if (is_same_program[suite]) {
      result.speed = {.performance = Performance::kSame};
    } else if (settings != nullptr && settings->untimed && settings->untimed->accepts(result.key.name)) {
      result.speed.cause = "kerf.toml leaves it untimed";
    } else {
      timed.push_back(&result);
    }
  }
  if (timed.empty()) return;
  take_samples(comparison, base, head, &Revision::sample_host, timed, 0, head.config().gate.host, "time host");
}

void judge_stored_times(Comparison& comparison, const Gate& gate) {
  Results measured;
  std::vector<Series> series;
  for (CaseResult* result : select(comparison, passes_on_both_sides)) {
    const Samples& base = result->base->samples;
    const Samples& head = result->head->samples;
    if (base.is_estimate != head.is_estimate) {
      result->speed = {.cause = "an estimate cannot be compared with a measurement"};
    } else if (base.is_divided_by_threads != head.is_divided_by_threads) {
      result->speed = {.cause = "Google Benchmark 1.9 changed what the time of several threads means"};
    } else if (base.is_estimate && !base.times_us.empty() && !head.times_us.empty()) {
      result->speed = judge_estimate(median(base.times_us), median(head.times_us), gate);
    } else {
      measured.push_back(result);
      series.push_back({base.times_us, head.times_us});
    }
  }
  const std::vector<Speed> speeds = judge_timings(series, {}, {gate.measured, gate.alpha});
  for (size_t i = 0; i < measured.size(); ++i) {
    measured[i]->speed = speeds[i];
    if (measured[i]->base->samples.is_aggregate || measured[i]->head->samples.is_aggregate) {
      measured[i]->speed.performance = Performance::kUndecided;
      measured[i]->speed.cause = "a file holds only aggregates, not the repetitions";
    }
  }
}

}  // namespace kerf::harness
