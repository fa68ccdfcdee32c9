#include "harness/collect/benchmark_json.h"
#include "harness/collect/folders.h"
#include "harness/collect/nvfuser_folder.h"
#include "harness/collect/toolchain.h"
#include "harness/commands/steps.h"
#include "harness/judge/compile.h"
#include "harness/judge/measure.h"
#include "harness/system/error.h"

namespace kerf::harness {
namespace {

// Stored runs belong to no repository, so the current folder's files set the gate, if it has them.
Gate local_gate() {
  Gate gate = fs::is_regular_file(kConfigFile) ? parse_config(read_file(kConfigFile), kConfigFile).gate : Gate();
  if (fs::is_regular_file(kAcceptedFile)) gate.accepted = parse_accepted(read_file(kAcceptedFile), kAcceptedFile);
  return gate;
}

int diff_benchmark_files(const Options& options, const Output& output) {
  for (const std::string& side : {*options.base, *options.head}) {
    if (!fs::exists(side)) throw Error("{} does not exist", side);
    if (fs::is_directory(side))
      throw Error("of {} and {}, one is a folder and the other a file; give two of a kind", *options.base,
                  *options.head);
  }
  const Gate gate = local_gate();
  Run base = read_benchmark_file(*options.base);
  Comparison comparison(std::move(base), read_benchmark_file(*options.head), /*filtered=*/false);
  comparison.invocation = {"diff", *options.base, *options.head};
  judge_stored_times(comparison, gate);
  return conclude(comparison, gate, options, output);
}

}  // namespace

int diff(const Options& options) {
  const Output output(options.out.value_or(kDefaultOutput));
  if (fs::is_regular_file(*options.base) || fs::is_regular_file(*options.head))
    return diff_benchmark_files(options, output);
  auto [base, head] = read_folders(*options.base, *options.head);
  const Environment environment = current_environment();
  if (options.compile) {
    assume_compiler(base, environment);
    assume_compiler(head, environment);
  }
  Comparison comparison(std::move(base), std::move(head), /*filtered=*/false);
  comparison.invocation = {
      .subcommand = "diff", .base = *options.base, .head = *options.head, .compile = options.compile};
  if (options.compile) compile_changes(comparison, Cache(environment));
  if (!is_nvfuser_folder(*options.head)) return conclude(comparison, Gate(), options, output);
  const Gate gate = local_gate();
  judge_stored_times(comparison, gate);
  return conclude(comparison, gate, options, output);
}

}  // namespace kerf::harness
