#include "harness/commands.h"

#include "harness/collect/benchmark_json.h"
#include "harness/collect/folders.h"
#include "harness/collect/sides.h"
#include "harness/collect/toolchain.h"
#include "harness/judge/compile.h"
#include "harness/judge/measure.h"
#include "harness/judge/rerun.h"
#include "harness/report/output.h"
#include "harness/system/error.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

constexpr const char* kDefaultOutput = "kerf-out";

Selection selection_of(const Options& options) {
  return {options.devices, CaseFilter(options.filter), options.command, options.timeout_seconds};
}

// Stored runs belong to no repository, so the current folder's files set the gate, if it has them.
Gate local_gate() {
  Gate gate = fs::is_regular_file(kConfigFile) ? parse_config(read_file(kConfigFile), kConfigFile).gate : Gate();
  if (fs::is_regular_file(kAcceptedFile)) gate.accepted = parse_accepted(read_file(kAcceptedFile), kAcceptedFile);
  return gate;
}

int conclude(Comparison& comparison, const Gate& gate, const Options& options, const Output& output) {
  const Verdict verdict =
      reach_verdict(comparison, options.fail_on == "change" ? FailOn::kChange : FailOn::kRegression, gate);
  output.publish(comparison, verdict, options.quiet);
  std::fflush(stdout);
  if (!comparison.problems.empty()) remark("error: " + comparison.problems[0]);
  return verdict.exit_status;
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
  judge_stored_times(comparison, gate);
  return conclude(comparison, gate, options, output);
}

}  // namespace

int compare(const Options& options) {
  const Workspace workspace(fs::current_path());
  const Output output(options.out.value_or(workspace.repository.root() / kDefaultOutput));
  const Selection selection = selection_of(options);
  // Both sides are settled before either is built, so that a bad call fails at once and later edits change nothing.
  const SideOptions head_options{options.head, options.head_settings};
  const Revision::Definition head_definition = define_head(workspace, selection, head_options, output.files());
  Revision base(workspace, selection,
                define_base(workspace, {options.base, options.base_settings}, head_options, head_definition));
  Revision head(workspace, selection, head_definition);

  // The head goes first: it is the side that may not build.
  Run head_run = head.generate();
  Comparison comparison(base.generate(), std::move(head_run), !options.filter.empty() || !options.command.empty());
  // From here on only what differs costs anything. Each step leaves fewer cases for the next, dearer one.
  find_unstable(comparison, base, head);
  compile_changes(comparison, workspace.cache);
  execute_tests(comparison, base, head, options.run_all);
  measure_kernels(comparison, base, head);
  if (!options.no_host_timing) time_host_benchmarks(comparison, base, head);
  return conclude(comparison, head.config().gate, options, output);
}

int capture(const Options& options) {
  const Workspace workspace(fs::current_path());
  const fs::path default_output = workspace.repository.root() / kDefaultOutput;
  if (!options.out) make_ignored_folder(default_output);
  const fs::path folder = fs::weakly_canonical(fs::absolute(options.out.value_or(default_output / "run")));
  const Selection selection = selection_of(options);
  prepare_run_folder(folder);
  Revision revision(workspace, selection,
                    define_head(workspace, selection, {options.head, options.head_settings}, {folder}));

  const Run run = revision.generate();
  write_run_folder(run, folder);
  fmt::print("Captured {} and {} in {}\n", counted(run.cases.size(), "case"), counted(run.kernel_count(), "kernel"),
             printable(folder.native()));
  for (const Case& one : run.cases) {
    if (one.outcome == Outcome::kFailed)
      remark(fmt::format("{} failed: {}", one.key.name, first_lines(one.message, 1)));
  }
  if (!run.problems.empty()) throw Error("the run was cut short in {}", describe(run.problems[0]));
  if (run.kernel_count() == 0) throw Error("the run has no kernel, so it gives nothing to compare");
  return run.all_passed() ? kPass : kFail;
}

int diff(const Options& options) {
  const Output output(options.out.value_or(kDefaultOutput));
  if (fs::is_regular_file(*options.base) || fs::is_regular_file(*options.head))
    return diff_benchmark_files(options, output);
  Run base = read_folder(*options.base);
  Run head = read_folder(*options.head);
  if (is_run_folder(*options.base) != is_run_folder(*options.head)) {
    throw Error("of {} and {}, one is a captured run and the other a plain dump; give two of a kind", *options.base,
                *options.head);
  }
  const Environment environment = current_environment();
  if (options.compile) {
    assume_compiler(base, environment);
    assume_compiler(head, environment);
  }
  Comparison comparison(std::move(base), std::move(head), /*filtered=*/false);
  if (options.compile) compile_changes(comparison, Cache(environment));
  return conclude(comparison, Gate(), options, output);
}

}  // namespace kerf::harness
