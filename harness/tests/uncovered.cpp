// kerf_uncovered SOURCE BUILD: fails if the compiler has a refusal or a branch of a decision that no case reaches.
// It generates the suites of kerf.toml with the build's own programs, device by device, and stops once none is left.

#include <fmt/core.h>

#include "harness/collect/revision.h"
#include "harness/collect/variables.h"
#include "harness/judge/comparison.h"
#include "harness/judge/coverage.h"
#include "harness/system/error.h"

namespace kerf::harness {
namespace {

Coverage cover(const fs::path& source, const fs::path& build) {
  const Config config = parse_config(read_file(source / kConfigFile), kConfigFile);
  const fs::path scratch = build / "uncovered";
  Environment environment = environment_for_programs(current_environment());
  environment["KERF_SOURCE"] = source;
  environment["KERF_BUILD"] = build;
  environment["KERF_MODE"] = "generate";
  Run all;
  Coverage coverage;
  for (const Suite& suite : config.suites) {
    for (const std::string& device : config.devices_for(suite, {})) {
      environment["KERF_DEVICE"] = device;
      fs::remove_all(scratch);
      all.append(run_suite({.suite = suite,
                            .device = device,
                            .folder = source,
                            .environment = environment,
                            .scratch = scratch,
                            .sources = SourceStore(scratch / "sources"),
                            .timeout_seconds = config.timeout_seconds,
                            .wanted = [](const std::string&) { return true; },
                            .on_progress = [](size_t) {}}));
      fs::remove_all(scratch);
      if (!all.problems.empty()) throw Error("{}", describe(all.problems[0]));
      coverage = find_coverage(all.cases);
      fmt::print("after {} on {}: {} of {} sites are left\n", suite.name, device, coverage.uncovered.size(),
                 coverage.site_count);
      if (coverage.site_count > 0 && coverage.uncovered.empty()) return coverage;
    }
  }
  return coverage;
}

}  // namespace
}  // namespace kerf::harness

int main(int argc, char** argv) {
  using namespace kerf::harness;
  try {
    if (argc != 3) throw Error("give the source folder and the build folder");
    const Coverage coverage = cover(fs::absolute(argv[1]), fs::absolute(argv[2]));
    if (coverage.site_count == 0) throw Error("no program lists its sites");
    for (const Site& site : coverage.uncovered)
      fmt::print("{}: no case reaches the {} \"{}\"; add a test that does, or delete it\n", site.file, site.kind,
                 site.text);
    return coverage.uncovered.empty() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kerf_uncovered: error: %s\n", error.what());
    return 2;
  }
}
