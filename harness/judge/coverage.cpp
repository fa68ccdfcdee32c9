#include "harness/judge/coverage.h"

namespace kerf::harness {

Coverage find_coverage(const std::vector<Case>& cases) {
  std::map<const Catalogue*, std::vector<bool>> programs;
  for (const Case& one : cases) {
    for (const ReachedSites& reached : one.reached) {
      std::vector<bool>& covered = programs[reached.catalogue.get()];
      covered.resize(reached.catalogue->sites.size());
      // What a skipped case did is not compared.
      if (one.outcome == Outcome::kSkipped) continue;
      for (const uint32_t number : reached.numbers) covered[number] = true;
    }
  }

  const auto is_before = [](const Site& a, const Site& b) {
    return std::tie(a.file, a.kind, a.text) < std::tie(b.file, b.kind, b.text);
  };
  std::map<Site, bool, decltype(is_before)> sites(is_before);
  for (const auto& [catalogue, covered] : programs) {
    for (size_t i = 0; i < covered.size(); ++i) sites[catalogue->sites[i]] |= covered[i];
  }
  Coverage coverage{sites.size()};
  for (const auto& [site, is_covered] : sites) {
    if (!is_covered) coverage.uncovered.push_back(site);
  }
  return coverage;
}

}  // namespace kerf::harness
