#include <CLI/CLI.hpp>
#include <algorithm>

#include "harness/build_facts.h"
#include "harness/commands/commands.h"
#include "harness/system/interrupt.h"
#include "harness/system/progress.h"

namespace kerf::harness {
namespace {

constexpr int kCannotTell = 2;

constexpr const char* kOverview = R"(Examples:
  kerf compare                 what the working tree changes against main
  kerf diff old/ new/          two captured runs, or two folders of .cu, .ptx or .cpp files
  kerf diff old.json new.json  two result files of Google Benchmark

Exit status: 0 passed, 1 a case failed, regressed, is unstable or changed, 2 Kerf cannot tell.)";

constexpr const char* kCompareFooter =
    R"(After --, a COMMAND runs in place of the suites of kerf.toml. Its paths under build/ mean each side's own build.

Examples:
  kerf compare --device emu:h100 --filter 'Softmax|layer_norm'
  kerf compare --head-env KERF_NVRTC_OPTIONS=--use_fast_math
  kerf compare -- build/bin/kerf_tests --gtest_filter='Softmax*')";

constexpr const char* kCaptureFooter = R"(After --, a COMMAND runs in place of the suites of kerf.toml.

Example:
  kerf capture --rev main -o runs/main && kerf capture -o runs/mine && kerf diff runs/main runs/mine)";

constexpr const char* kDiffFooter = R"(Examples:
  kerf diff dumps/before dumps/after --compile
  kerf diff before.json after.json      from --benchmark_repetitions=10 --benchmark_out=FILE)";

CLI::Option* add_text(CLI::App& app, const std::string& names, std::optional<std::string>& value,
                      const std::string& type, const std::string& description) {
  const auto store = [&value](const std::string& text) { value = text; };
  const auto reject_empty = [](const std::string& text) { return text.empty() ? "it is empty" : ""; };
  return app.add_option_function<std::string>(names, store, description)->type_name(type)->check(reject_empty);
}

void add_list(CLI::App& app, const std::string& names, std::vector<std::string>& values, const std::string& type,
              const std::string& description) {
  app.add_option(names, values, description + "; may be repeated")->type_name(type)->allow_extra_args(false);
}

void add_selection(CLI::App& app, Options& options) {
  add_list(app, "--device", options.devices, "D", "In place of the devices of kerf.toml");
  app.add_option("--filter", options.filter, "Only the cases in whose name this is found")->type_name("REGEX");
  const auto store_timeout = [&options](const std::string& text) {
    char* end = nullptr;
    options.timeout_seconds = std::strtod(text.c_str(), &end);
    if (*end != '\0' || !(*options.timeout_seconds > 0))
      throw CLI::ValidationError("--timeout", "give seconds above 0");
  };
  app.add_option_function<std::string>("--timeout", store_timeout, "The longest that one case may take")
      ->type_name("SECONDS");
}

void add_reporting(CLI::App& app, Options& options) {
  add_text(app, "-o,--out", options.out, "DIR", "Where summary.json, report.md and changes.diff go [kerf-out]");
  const auto is_gate = [](const std::string& gate) {
    return gate == "change" || gate == "regression" ? "" : "choose change or regression";
  };
  app.add_option("--fail-on", options.fail_on, "With regression, changed and removed cases pass [change]")
      ->type_name("change|regression")
      ->check(is_gate);
  app.add_flag("-q,--quiet", options.quiet, "Print neither progress nor diffs");
}

CLI::App* add_compare(CLI::App& kerf, Options& options) {
  CLI::App& app =
      *kerf.add_subcommand("compare", "Build two revisions, and compare the kernels of their tests and benchmarks");
  add_text(app, "-r,--base", options.base, "REV", "[the merge base with origin/main, else with main]");
  add_text(app, "--head", options.head, "REV", "[the working tree, with untracked files]");
  add_list(app, "--base-env", options.base_settings, "K=V", "For the base's build and programs");
  add_list(app, "--head-env", options.head_settings, "K=V", "For the head's build and programs");
  add_selection(app, options);
  app.add_flag("--run-all", options.run_all, "Execute every test, not only those that changed");
  app.add_flag("--no-host-timing", options.no_host_timing, "Do not time the benchmarks that have no kernels");
  add_reporting(app, options);
  return app.footer(kCompareFooter);
}

CLI::App* add_capture(CLI::App& kerf, Options& options) {
  CLI::App& app = *kerf.add_subcommand("capture", "Store the kernels of one revision, for a later kerf diff");
  add_text(app, "-r,--rev,--head", options.head, "REV", "[the working tree, with untracked files]");
  add_list(app, "--env,--head-env", options.head_settings, "K=V", "For the build and the programs");
  add_selection(app, options);
  add_text(app, "-o,--out", options.out, "DIR", "The run folder to write [kerf-out/run]");
  app.add_flag("-q,--quiet", options.quiet, "Print no progress");
  return app.footer(kCaptureFooter);
}

CLI::App* add_diff(CLI::App& kerf, Options& options) {
  CLI::App& app =
      *kerf.add_subcommand("diff", "Compare two captured runs, plain dump folders or Google Benchmark files");
  add_text(app, "BASE", options.base, "PATH", "The older side")->required();
  add_text(app, "HEAD", options.head, "PATH", "The newer side")->required();
  app.add_flag("--compile", options.compile, "Compile changed kernels, for their figures and machine code");
  add_reporting(app, options);
  return app.footer(kDiffFooter);
}

int run(int argc, char** argv) {
  Options options;
  CLI::App kerf("Kerf tells which generated kernels a change alters, why, and whether they got slower.", "kerf");
  kerf.set_version_flag("--version", std::string("kerf ") + kVersion);
  kerf.footer(kOverview)->get_formatter()->column_width(32);
  const CLI::App* compare_command = add_compare(kerf, options);
  const CLI::App* capture_command = add_capture(kerf, options);
  const CLI::App* diff_command = add_diff(kerf, options);
  for (CLI::App* command : kerf.get_subcommands({})) command->set_version_flag("--version", kerf.version());
  kerf.require_subcommand(0, 1);

  // All after `--` is the user's command, whatever it looks like.
  char** const end = argv + argc;
  const bool takes_command = argc > 1 && std::string_view(argv[1]) != "diff";
  char** const separator = takes_command ? std::find(argv, end, std::string_view("--")) : end;
  try {
    kerf.parse(static_cast<int>(separator - argv), argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return kerf.exit(error);
    throw std::runtime_error(std::string(error.what()) + " (see kerf --help)");
  }
  if (separator != end) {
    options.command.assign(separator + 1, end);
    if (options.command.empty()) throw std::runtime_error("a command must follow --");
  }

  if (options.quiet) silence_progress();
  catch_interrupts();
  if (compare_command->parsed()) return compare(options);
  if (capture_command->parsed()) return capture(options);
  if (diff_command->parsed()) return diff(options);
  std::cerr << kerf.help();
  return kCannotTell;
}

}  // namespace
}  // namespace kerf::harness

int main(int argc, char** argv) {
  try {
    return kerf::harness::run(argc, argv);
  } catch (const std::exception& error) {
    kerf::harness::remark(std::string("error: ") + error.what());
    return kerf::harness::kCannotTell;
  }
}
