#include "harness/judge/verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "harness/system/text.h"

namespace kerf::harness {
namespace {

bool fails_gate(Status status, FailOn fail_on) {
  if (status == Status::kFailed || status == Status::kUnstable) return true;
  return fail_on == FailOn::kChange && (status == Status::kChanged || status == Status::kRemoved);
}

// Empty if the regression stands.
std::string excuse_for(const CaseKey& key, const Times& times, const Gate& gate) {
  // It exists to reach rare paths with small tensors, and no scheduler is tuned for it.
  if (times.is_estimate && key.device == "emu:tiny") return "estimates never gate on emu:tiny";
  for (const AcceptedRegression& accepted : gate.accepted) {
    const std::vector<std::string>& devices = accepted.devices;
    if (times.ratio <= accepted.limit && accepted.cases.accepts(key.name) &&
        (devices.empty() || std::find(devices.begin(), devices.end(), key.device) != devices.end())) {
      return fmt::format("accepted up to {}x: {}", accepted.limit, accepted.reason);
    }
  }
  return "";
}

// "regressed in 3 (estimated, 1 excused)"
std::string describe_speeds(const Comparison& comparison, Performance performance) {
  const size_t count = comparison.count(performance);
  size_t estimated = 0;
  size_t excused = 0;
  for (const CaseResult& result : comparison.cases) {
    if (result.performance() != performance) continue;
    estimated += result.speed.times && result.speed.times->is_estimate ? 1 : 0;
    excused += result.speed.excuse.empty() ? 0 : 1;
  }
  return fmt::format("{} in {} ({}{})", name_of(performance), with_commas(count),
                     estimated == 0       ? "measured"
                     : estimated == count ? "estimated"
                                          : with_commas(estimated) + " estimated",
                     excused > 0 ? fmt::format(", {} excused", with_commas(excused)) : "");
}

std::string headline(const Comparison& comparison, size_t kernels_compared) {
  std::vector<std::string> differences;
  for (const Status status : kStatuses) {
    const size_t count = comparison.count(status);
    if (count == 0 || status == Status::kIdentical || status == Status::kEquivalent) continue;
    differences.push_back(fmt::format("{} {}", with_commas(count), name_of(status)));
  }
  std::string speeds;
  for (const Performance performance : {Performance::kRegressed, Performance::kImproved}) {
    if (comparison.count(performance) > 0) speeds += describe_speeds(comparison, performance) + ", ";
  }
  const std::string cases = counted(comparison.cases.size(), "case");
  const std::string kernels = counted(kernels_compared, "kernel");
  const std::string undecided = with_commas(comparison.count(Performance::kUndecided));
  const std::string compared =
      kernels_compared > 0 ? fmt::format("{} and {} compared", cases, kernels) : cases + " compared";
  const std::string found =
      fmt::format("{}; performance {}undecided in {}",
                  differences.empty() ? compared
                                      : fmt::format("{} of {}{}", join(differences, ", "), cases,
                                                    kernels_compared > 0 ? " (" + kernels + " compared)" : ""),
                  speeds, undecided);
  const bool found_any = !differences.empty() || !speeds.empty();
  if (!comparison.problems.empty()) return "Kerf cannot tell" + (found_any ? ". So far: " + found : "");
  return found_any ? found : fmt::format("No difference found: {}, {} undecided", compared, undecided);
}

// A filter may well choose cases that one side lacks, but host benchmarks that nothing was learnt of must not pass.
bool has_compared_nothing(const Comparison& comparison, size_t kernels_compared) {
  const bool knows_a_speed = std::any_of(
      comparison.cases.begin(), comparison.cases.end(),
      [](const CaseResult& result) { return result.speed.times || result.speed.performance == Performance::kSame; });
  if (kernels_compared > 0 || knows_a_speed) return false;
  return !comparison.is_filtered || comparison.base.kernel_count() + comparison.head.kernel_count() == 0;
}

}  // namespace

Verdict reach_verdict(Comparison& comparison, FailOn fail_on, const Gate& gate) {
  Verdict verdict;
  for (CaseResult& result : comparison.cases) {
    if (Speed& speed = result.speed; speed.performance == Performance::kRegressed && speed.times) {
      speed.excuse = excuse_for(result.key, *speed.times, gate);
      result.fails_gate = speed.excuse.empty();
    }
    result.fails_gate |= fails_gate(result.status, fail_on);
    if (result.fails_gate) verdict.exit_status = kFail;
    if (result.head == nullptr) continue;
    if (result.base != nullptr)
      verdict.kernels_compared += std::max(count_kernels(*result.base), count_kernels(*result.head));
    if (result.head->is_test) ++(result.was_executed ? verdict.tests_executed : verdict.tests_not_executed);
  }
  if (verdict.exit_status == kPass && comparison.problems.empty() &&
      has_compared_nothing(comparison, verdict.kernels_compared)) {
    comparison.problems.emplace_back("nothing to compare: no case with a kernel is on both sides, and no time");
  }
  if (!comparison.problems.empty()) verdict.exit_status = kCannotTell;
  verdict.headline = headline(comparison, verdict.kernels_compared);
  return verdict;
}

}  // namespace kerf::harness
