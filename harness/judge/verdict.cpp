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

std::string headline(const Comparison& comparison, size_t kernels_compared) {
  std::vector<std::string> differences;
  size_t undecided = 0;
  for (const Status status : kStatuses) {
    const size_t count = comparison.count(status);
    if (count == 0 || status == Status::kIdentical || status == Status::kEquivalent) continue;
    differences.push_back(fmt::format("{} {}", with_commas(count), name_of(status)));
    undecided += count;
  }
  const std::string cases = counted(comparison.cases.size(), "case");
  const std::string kernels = counted(kernels_compared, "kernel");
  const std::string found = fmt::format("{} of {} ({} compared); performance undecided in {}", join(differences, ", "),
                                        cases, kernels, with_commas(undecided));
  if (!comparison.problems.empty()) return "Kerf cannot tell" + (differences.empty() ? "" : ". So far: " + found);
  return differences.empty() ? fmt::format("No difference found: {} and {} compared, 0 undecided", cases, kernels)
                             : found;
}

}  // namespace

Verdict reach_verdict(Comparison& comparison, FailOn fail_on) {
  Verdict verdict;
  for (const CaseResult& result : comparison.cases) {
    if (fails_gate(result.status, fail_on)) verdict.exit_status = kFail;
    if (result.head == nullptr) continue;
    if (result.base != nullptr)
      verdict.kernels_compared += std::max(count_kernels(*result.base), count_kernels(*result.head));
    if (result.head->is_test) ++(result.was_executed ? verdict.tests_executed : verdict.tests_not_executed);
  }
  if (verdict.exit_status == kPass && verdict.kernels_compared == 0 && comparison.problems.empty() &&
      !comparison.is_filtered) {
    comparison.problems.emplace_back("nothing to compare: no case with a kernel is on both sides");
  }
  if (!comparison.problems.empty()) verdict.exit_status = kCannotTell;
  verdict.headline = headline(comparison, verdict.kernels_compared);
  return verdict;
}

std::string_view performance_of(const CaseResult& result) { return result.differs() ? "undecided" : "same"; }

}  // namespace kerf::harness
