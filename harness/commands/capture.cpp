#include "harness/collect/folders.h"
#include "harness/collect/sides.h"
#include "harness/commands/steps.h"
#include "harness/system/error.h"
#include "harness/system/text.h"

namespace kerf::harness {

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

}  // namespace kerf::harness
