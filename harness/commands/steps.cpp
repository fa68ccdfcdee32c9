#include "harness/commands/steps.h"

#include <fmt/core.h>

#include <cstdio>

namespace kerf::harness {

Selection selection_of(const Options& options) {
  return {options.devices, CaseFilter(options.filter), options.command, options.timeout_seconds};
}

int conclude(Comparison& comparison, const Gate& gate, const Options& options, const Output& output) {
  const Verdict verdict =
      reach_verdict(comparison, options.fail_on == "change" ? FailOn::kChange : FailOn::kRegression, gate);
  output.publish(comparison, verdict, options.quiet);
  std::fflush(stdout);
  if (!comparison.problems.empty()) remark("error: " + comparison.problems[0]);
  return verdict.exit_status;
}

}  // namespace kerf::harness
