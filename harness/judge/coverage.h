#pragma once

// What a comparison cannot vouch for: the refusals and branches of decisions that no case reaches.

#include "harness/collect/run.h"

namespace kerf::harness {

struct Coverage {
  size_t site_count = 0;
  std::vector<Site> uncovered;  // In the order of their files.
};

// A site that several programs have counts once, and is covered if a case of any of them reached it.
Coverage find_coverage(const std::vector<Case>& cases);

}  // namespace kerf::harness
