#include "harness/collect/run.h"

#include <algorithm>
#include <iterator>

namespace kerf::harness {

void Run::append(Run other) {
  std::move(other.cases.begin(), other.cases.end(), std::back_inserter(cases));
  problems.insert(problems.end(), other.problems.begin(), other.problems.end());
}

size_t Run::kernel_count() const {
  size_t count = 0;
  for (const Case& one : cases) count += count_kernels(one);
  return count;
}

bool Run::all_passed() const {
  return problems.empty() &&
         std::none_of(cases.begin(), cases.end(), [](const Case& one) { return one.outcome == Outcome::kFailed; });
}

size_t count_kernels(const Case& of) {
  if (of.outcome == Outcome::kSkipped) return 0;
  return std::count_if(of.kernels.begin(), of.kernels.end(), [](const Kernel& kernel) { return !kernel.name.empty(); });
}

}  // namespace kerf::harness
