#include <CLI/CLI.hpp>
#include <map>

#include "core/support/error.h"
#include "core/support/words.h"
#include "tools/kerfc/request.h"

namespace kerf::cli {
namespace {

void add_list(CLI::App& command, const std::string& flag, std::vector<std::string>& values, const std::string& form,
              const std::string& help) {
  command.add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
}

// With the flags that fix the sizes.
CLI::App& add_sized_command(CLI::App& app, const std::string& name, const std::string& help, const std::string& example,
                            Request& request, CallFlags& call) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.footer("Example:\n  " + example);
  command.add_option("FILE", request.file, "A fusion file")->type_name("");
  add_list(command, "--input", call.inputs, "NAME=VALUE",
           name == "run"
               ? "A .npy file for a tensor, or a number for a scalar; others are seeded random data"
               : "A .npy file, for the sizes of a tensor; for check, profile and tune also a number, for a scalar");
  add_list(command, "--size", call.sizes, "M=64,N=1024", "Symbols that no input file fixes");
  return command;
}

// One that plans kernels, for which the layouts and the device matter too.
CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help, const std::string& example,
                      Request& request, CallFlags& call) {
  CLI::App& command = add_sized_command(app, name, help, example, request, call);
  add_list(command, "--strides", call.strides, "NAME=1,64", "An input's strides in device memory, in elements");
  add_list(command, "--offset", call.offsets, "NAME=1", "Where an input starts in its memory, in elements");
  command
      .add_option("--device", request.device,
                  "auto, cpu, cuda[:N], or emu: and a100, h100, b200, l40s, tiny or a device file")
      ->type_name("D");
  command.add_option("--scheduler", request.scheduler, "Force a scheduler")->type_name("NAME");
  add_list(command, "--set", request.settings, "NAME=VALUE",
           "Override a decision that `explain` shows, such as vector_width=2");
  if (name == "tune") return command;
  command.add_option("--schedule", request.schedule_file, "Use schedules as `emit --stage schedule` prints them")
      ->type_name("FILE");
  return command;
}

void add_tune(CLI::App& app, Request& request, CallFlags& call) {
  CLI::App& tune =
      add_command(app, "tune", "Search the schedulers' decisions for a faster call, or sweep sizes and decisions",
                  "kerfc tune norm.fusion --size M=8192,N=768\n"
                  "  kerfc tune norm.fusion --size M=8192,N=64..65536 --set threads=32,64,128 --plot norm.svg",
                  request, call);
  tune.get_option("--size")->description(
      "Symbols; N=64,96,100 sweeps a list, N=64..4096 doubles, and N=64..512+32 adds");
  tune.get_option("--set")->description("Fix a decision; or sweep its values, in place of the search, as --size does");
  tune.add_option("--trials", request.tune.trials,
                  "The most candidates that a search may time (200; 16 at each size of a sweep)")
      ->check(CLI::Range(0, 1 << 20).description(""))
      ->type_name("N");
  tune.add_option("--plot", request.tune.plot, "Draw a sweep, and where its decisions flip")->type_name("FILE.svg");
  tune.add_flag("--json", request.json, "Print the result and all candidates as one JSON object");
}

void add_grad(CLI::App& app, Request& request, CallFlags& call) {
  CLI::App& grad = add_sized_command(app, "grad", "Differentiate a fusion, and choose what its forward pass saves",
                                     "kerfc grad norm.fusion --size M=8192,N=768 --wrt x,w --out step", request, call);
  GradFlags& flags = request.grad;
  add_list(grad, "--wrt", flags.wrt, "x,w", "The inputs whose gradients the backward pass yields");
  grad.get_option("--wrt")->required();
  grad.add_option("--policy", flags.policy, "min-cut (the default), save-all or recompute-all")->type_name("P");
  add_list(grad, "--allow", flags.allowed, "OP,...", "Ops that the backward pass may compute again, such as sum");
  add_list(grad, "--ban", flags.banned, "OP,...", "Ops that it may not, such as rand");
  grad.add_option("--budget", flags.budget, "The most bytes to save, such as 65536, 64KiB or 2MB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("B");
  grad.add_option("--device", request.device, "Whose arithmetic is priced against its memory; as for run")
      ->type_name("D");
  grad.add_option("--out", call.out, "Write forward.fusion and backward.fusion")->type_name("DIR")->required();
}

void add_fuzzing(CLI::App& app, Request& request, CallFlags& call) {
  FuzzFlags& flags = request.fuzz;
  CLI::App& fuzz = *app.add_subcommand("fuzz", "Look for wrong code with random fusions, or replay those that failed");
  fuzz.footer("Example:\n  kerfc fuzz --seed 1 --count 500 --jobs 2");
  CLI::Option* files = fuzz.add_option("FILE", flags.files, "Replay these, each as its comments say")->type_name("");
  fuzz.add_option("--seed", flags.seed, "Of the first fusion; the others follow it")
      ->capture_default_str()
      ->check(CLI::Range(int64_t{0}, INT64_MAX).description(""));
  fuzz.add_option("--count", flags.count, "How many fusions to draw")
      ->capture_default_str()
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
  fuzz.add_option("--jobs", flags.jobs, "How many to try at a time")->capture_default_str()->check(CLI::Range(1, 256));
  add_list(fuzz, "--device", flags.devices, "D", "Draw among these only, not among all emulated GPUs and CPUs");
  fuzz.add_option("--out", flags.out, "Write SEED.fusion for each failure")->type_name("DIR")->capture_default_str();
  fuzz.add_flag("--products", flags.only_products, "Draw only fusions with a matrix product or attention");
  fuzz.add_flag("--keep-going", flags.keeps_going, "Go on after a failure");
  fuzz.add_flag("--keep-all", flags.keeps_all, "Write the fusions that pass too");
  for (const char* flag :
       {"--seed", "--count", "--jobs", "--device", "--out", "--products", "--keep-going", "--keep-all"})
    files->excludes(flag);

  CLI::App& reduce = *app.add_subcommand("reduce", "Shrink a fusion that fails in `kerfc fuzz`, and its call");
  reduce.footer("Example:\n  kerfc reduce fuzz-failures/17.fusion --out small.fusion");
  reduce.add_option("FILE", request.file, "A fusion file, with its call in comments")->type_name("");
  reduce.add_option("--out", call.out, "Write the result there, not to standard output")->type_name("FILE");
}

// The value of each flag that holds for all calls, as it was first given.
using SharedFlags = std::map<std::string, std::string>;

// Refuses what the parser takes, but would have no effect.
void check_flags(const CLI::App& command, const Request& request, SharedFlags& shared) {
  for (const CLI::Option* option : command.get_options()) {
    const std::string flag = option->get_name();
    if (option->count() == 0 || !flag.starts_with("--")) continue;
    for (const std::string& value : option->results()) {
      if (trimmed(value).empty()) fail("{} needs a value that is not empty", flag);
    }
    if (request.stage == "graph" && flag != "--stage" && flag != "--out")
      fail("{} would be ignored: the graph is the same for every call and device", flag);
    if (flag == "--after" && request.stage != "loops") fail("--after would be ignored: only the loops have passes");
    if (flag != "--device" && flag != "--scheduler" && flag != "--schedule" && flag != "--tolerance") continue;
    const std::string& value = option->results()[0];
    if (const std::string& first = shared.emplace(flag, value).first->second; first != value)
      fail("{} holds for all calls, so it cannot be both '{}' and '{}'", flag, first, value);
  }
}

// Flags that are not a call's own may stand in any call. Says whether there is more to do.
bool parse_call(std::vector<std::string> words, Request& request, SharedFlags& shared) {
  CallFlags& call = request.calls.emplace_back();
  CLI::App app("Kerf's fusion compiler. Exit status: 0 done, 1 a check failed, 2 bad input or another error.", "kerfc");
  app.set_version_flag("--version", "kerfc " KERF_VERSION);
  app.footer("Example:\n  kerfc run softmax.fusion --size M=64,N=1024 --check");

  CLI::App& run =
      add_command(app, "run", "Compile a fusion and run it; --then starts a further call on the same compiled fusion",
                  "kerfc run norm.fusion --input x=x.npy --out results --then --size M=8,N=33 --check", request, call);
  run.add_option("--out", call.out, "Write NAME.npy for each output and updated input")->type_name("DIR");
  run.add_flag("--check", request.check, "Compare with the reference evaluator");
  run.add_option("--tolerance", request.tolerance, "For --check: the error allowed, as a share of an output's scale")
      ->check(CLI::NonNegativeNumber);
  run.add_flag("--json", request.json, "Print each call's kernels as one JSON object");
  add_command(app, "check",
              "Check the kernels of a call of any size: values at a small one, and accesses at large ones",
              "kerfc check norm.fusion --size M=8192,N=768", request, call);
  add_command(app, "profile", "Time a call: measured on a GPU or a CPU, estimated from counters on the emulator",
              "kerfc profile norm.fusion --size M=8192,N=768 --device emu:a100", request, call)
      .add_flag("--json", request.json, "Print the figures as one JSON object");
  add_tune(app, request, call);
  add_command(app, "explain", "Say which scheduler takes each kernel, what it decides, and why",
              "kerfc explain norm.fusion --size M=8192,N=768", request, call);
  CLI::App& emit = add_command(app, "emit", "Print a stage of the compiler",
                               "kerfc emit norm.fusion --size M=8192,N=768 --stage source", request, call);
  emit.add_option("--stage", request.stage)
      ->required()
      ->check(CLI::IsMember({"graph", "segments", "kernel", "schedule", "loops", "source", "ptx"}));
  emit.add_option("--after", request.last_pass,
                  "For --stage loops: stop after this pass, or with `lower` before the first")
      ->type_name("PASS");
  emit.add_option("--out", call.out, "Write a file for each kernel")->type_name("DIR");
  add_grad(app, request, call);
  add_fuzzing(app, request, call);

  std::vector<std::string> commands;
  for (CLI::App* command : app.get_subcommands({})) {
    command->set_version_flag("--version", app.version());
    commands.push_back(command->get_name());
  }

  const std::string named = words.empty() || words[0].starts_with('-') ? "" : words[0];
  if (!named.empty() && std::ranges::count(commands, named) == 0)
    fail("unknown command '{}'; kerfc has {}", named, fmt::join(commands, ", "));
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::Success& done) {
    app.exit(done);
    return false;
  } catch (const CLI::ParseError& error) {
    fail("{}; see kerfc {}--help", error.what(), named.empty() ? "" : named + " ");
  }
  if (app.get_subcommands().size() != 1) fail("give one command of {}; see kerfc --help", fmt::join(commands, ", "));
  request.command = app.get_subcommands()[0]->get_name();
  check_flags(*app.get_subcommands()[0], request, shared);
  return true;
}

}  // namespace

std::optional<Request> parse_arguments(const std::vector<std::string>& arguments) {
  Request request;
  std::vector<std::string> settings;
  SharedFlags shared;
  for (auto begin = arguments.begin();;) {
    const auto end = std::find(begin, arguments.end(), "--then");
    std::vector<std::string> words(begin, end);
    if (!request.calls.empty()) {
      if (request.command != "run") fail("--then is only for kerfc run");
      words.insert(words.begin(), {request.command, request.file});
    }
    if (!parse_call(std::move(words), request, shared)) return std::nullopt;
    if (request.file.empty() && request.command != "fuzz") fail("kerfc {} needs a fusion file", request.command);
    settings.insert(settings.end(), request.settings.begin(), request.settings.end());
    request.settings.clear();
    if (end == arguments.end()) break;
    begin = end + 1;
  }
  request.settings = std::move(settings);
  if (request.tolerance && !request.check) fail("--tolerance would be ignored without --check");
  return request;
}

}  // namespace kerf::cli
