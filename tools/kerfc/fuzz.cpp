#include "tools/kerfc/fuzz.h"

#include <chrono>
#include <cstdlib>

#include "base/cache_folder.h"
#include "base/files.h"
#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "runtime/environment.h"
#include "tools/fuzz/aim.h"
#include "tools/fuzz/draw.h"
#include "tools/fuzz/reduce.h"
#include "tools/fuzz/workers.h"
#include "tools/kerfc/input_files.h"

namespace kerf::cli {
namespace {

using namespace kerf::fuzz;

constexpr int kFoundFault = 1;
constexpr int64_t kProgressEvery = 100;

// Before any worker reads it.
void prepare_environment() {
  if (!environment::computes_values()) fail("KERF_MODE keeps kernels from running; unset it");
  setenv("KERF_EMU_CHECKS", "1", 1);
  // Waiting threads would spin for longer than the kernels run.
  setenv("OMP_WAIT_POLICY", "passive", 0);
  // Kernels that are used once must not push the user's own out of the cache.
  if (const auto cache = cache_folder(); !cache.empty()) setenv("KERF_CACHE", (cache / "fuzz").c_str(), 1);
  setenv("KERF_KERNEL_CACHE_LIMIT", "64M", 0);
}

// For the life of a worker.
const std::shared_ptr<Device>& device_named(const std::string& name) {
  static std::map<std::string, std::shared_ptr<Device>> devices;
  if (!devices.contains(name)) devices.emplace(name, Device::open(name));
  return devices.at(name);
}

Trial draw(uint64_t seed, const FuzzFlags& flags, const Announce& announce) {
  const std::vector<std::string>& devices = flags.devices;
  Random random(seed);
  const std::string device = !devices.empty() ? random.among(devices)
                                              : random.weighted<std::string>({{"emu:h100", 17},
                                                                              {"emu:a100", 10},
                                                                              {"emu:b200", 10},
                                                                              {"emu:l40s", 6},
                                                                              {"emu:tiny", 25},
                                                                              {"cpu:avx2", 22},
                                                                              {"cpu:portable", 14},
                                                                              {"cpu:avx512", 2}});
  while (true) {
    Trial trial = draw_fusion(random, flags.only_products ? Focus::kProducts : Focus::kAnything);
    trial.device = device;
    trial.shuffle = random.between(1, 1000);
    announce(trial);
    // What runs is what the file of a failure would give.
    trial = parse_trial(to_string(trial));
    // Each kernel costs a compilation, so a fusion of many is kept less often.
    const size_t kernels = aim(trial, device_named(device)->target(), random, announce);
    if (kernels <= 1 || random.below(kernels * kernels) == 0) return trial;
  }
}

Verdict announce_and_attempt(const Trial& trial, const Announce& announce) {
  announce(trial);
  return attempt(trial, device_named(trial.device));
}

// Empty if it passes. Throws Error if the trial itself is wrong.
std::string fault_of(const Trial& trial) {
  fuzz::Outcome outcome;
  in_workers(
      1, 1, [&](int64_t, const Announce& announce) { return announce_and_attempt(trial, announce); },
      [&](const fuzz::Outcome& done) { return outcome = done, true; });
  if (!outcome.error.empty()) throw Error(outcome.error);
  return outcome.verdict.fault;
}

// A compiler's first error follows, if there is one.
std::string in_one_line(const std::string& fault) {
  const auto line_from = [&](size_t start) { return fault.substr(start, fault.find('\n', start) - start); };
  const size_t error = fault.find(" error: ", fault.find('\n'));
  return line_from(0) + (error == std::string::npos ? "" : line_from(error));
}

std::string with_fault(const std::string& trial, const std::string& fault) {
  return fmt::format("# Fails with: {}\n{}", in_one_line(fault), trial);
}

void print_tally(const Tally& tally) {
  std::map<std::string, std::vector<std::string>> groups;
  for (const auto& [key, count] : tally)
    groups[key.substr(0, key.find('/'))].push_back(fmt::format("{} {}", key.substr(key.find('/') + 1), count));
  for (const auto& [group, entries] : groups) {
    if (group != "op" && group != "branch") fmt::print("  {}: {}\n", group, fmt::join(entries, ", "));
  }
  std::vector<std::string_view> unused;
  for (const OpInfo& entry : all_ops()) {
    if (!has(entry.op, Trait::kInternal) && !tally.contains(fmt::format("op/{}", entry.name)))
      unused.push_back(entry.name);
  }
  fmt::print("  ops not drawn: {}\n", unused.empty() ? "none" : fmt::to_string(fmt::join(unused, ", ")));
  std::set<std::string> branches;
  for (const Site* site : all_sites()) {
    if (site->kind == Site::kDecision) branches.insert(fmt::format("{}: {}", site->file, site->text));
  }
  fmt::print("  branches that the heuristics took: {} of {}\n", groups["branch"].size(), branches.size());
}

Trial read_trial(const std::string& file) { return parse_trial(read_file(file, kMaxFileBytes), file); }

int replay(const std::vector<std::string>& files) {
  int status = 0;
  for (const std::string& file : files) {
    const std::string fault = fault_of(read_trial(file));
    fmt::print("{}: {}\n", file, fault.empty() ? "passes" : fault);
    if (!fault.empty()) status = kFoundFault;
  }
  return status;
}

int campaign(const FuzzFlags& flags, const InputFiles& inputs) {
  const auto start = std::chrono::steady_clock::now();
  Tally tally;
  std::map<std::string, std::vector<uint64_t>> seeds_by_symptom;
  int64_t tried = 0;
  int64_t failed = 0;
  std::string error;
  const auto work = [&](int64_t item, const Announce& announce) {
    return announce_and_attempt(draw(flags.seed + item, flags, announce), announce);
  };
  in_workers(flags.count, flags.jobs, work, [&](const fuzz::Outcome& outcome) {
    const uint64_t seed = flags.seed + outcome.item;
    const std::string& fault = outcome.verdict.fault;
    if (!outcome.error.empty()) return error = fmt::format("seed {}: {}", seed, outcome.error), false;
    for (const auto& [name, count] : outcome.verdict.tally) tally[name] += count;
    const std::filesystem::path file = std::filesystem::path(flags.out) / fmt::format("{}.fusion", seed);
    inputs.check_output(file);
    if (!fault.empty()) {
      ++failed;
      seeds_by_symptom[symptom_of(fault)].push_back(seed);
      write_file(file, with_fault(outcome.trial, fault));
      fmt::print("{}: {}\n", file.string(), in_one_line(fault));
      std::fflush(stdout);
    } else if (flags.keeps_all) {
      write_file(file, outcome.trial);
    }
    if (++tried % kProgressEvery == 0) fmt::print(stderr, "{} tried, {} failed, at seed {}\n", tried, failed, seed);
    return fault.empty() || flags.keeps_going;
  });
  if (!error.empty()) throw Error(error);

  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  fmt::print("Seeds {} to {}: {} passed and {} failed, in {:.0f} s. To go on: --seed {}\n", flags.seed,
             flags.seed + tried - 1, tried - failed, failed, time.count(), flags.seed + tried);
  print_tally(tally);
  for (const auto& [symptom, seeds] : seeds_by_symptom) fmt::print("{}: seeds {}\n", symptom, fmt::join(seeds, ", "));
  return failed > 0 ? kFoundFault : 0;
}

}  // namespace

int run_fuzzer(const Request& request) {
  prepare_environment();
  const InputFiles inputs(request);
  return request.fuzz.files.empty() ? campaign(request.fuzz, inputs) : replay(request.fuzz.files);
}

int run_reducer(const Request& request) {
  prepare_environment();
  const std::string& file = request.file;
  const std::string& out = request.calls[0].out;
  const Trial trial = read_trial(file);
  Request on_its_device = request;
  on_its_device.device = trial.device;
  const InputFiles inputs(on_its_device);
  if (!out.empty()) inputs.check_output(out);
  std::string fault = fault_of(trial);
  if (fault.empty()) fail("{} passes on {}, so there is nothing to reduce", file, trial.device);
  const Trial least = fuzz::reduce(trial, [&](const Trial& candidate) {
    try {
      const std::string other = fault_of(candidate);
      if (other.empty() || symptom_of(other) != symptom_of(fault)) return false;
      return fault = other, true;
    } catch (const Error&) {
      return false;
    }
  });
  const std::string text = with_fault(to_string(least), fault);
  out.empty() ? fmt::print("{}", text) : write_file(out, text);
  return 0;
}

}  // namespace kerf::cli
