#include "core/kernel/branches.h"

#include <algorithm>
#include <cmath>

namespace kerf {
namespace {

// A warp's load of 32 floats holds the L1 cache for as long as it takes to issue four instructions. Vectors that
// overlap, as a stencil's do, are loaded once for several.
constexpr int kLoadWork = 3;
// A load at a computed position is no vector, and its lanes may each need a cache line.
constexpr int kLookupWork = 12;
// Less than this is cheaper to compute and drop than to jump over, since the loads in a branch wait on their own.
constexpr int kLeastBranchWork = 24;
// So few loads stay ahead of their branch, where they are in flight together with all others.
constexpr int kMaxLoadsAhead = 4;

// A pad chooses too, but between a number and nearly everything.
bool chooses_a_part(const Kernel& kernel, const Scalar& scalar) {
  if (scalar.op != Op::kWhere || kernel[scalar.operands[2]].axes == 0) return false;
  const Scalar& test = kernel[scalar.operands[0]];
  return test.op == Op::kTest && test.operands.empty() && test.mask.size() == 1;
}

// The operand of a choice that all uses of a value lead to.
struct Side {
  ScalarId choice = -1;
  int operand = 0;
  bool operator==(const Side&) const = default;
};

std::vector<Side> find_sides(const Kernel& kernel) {
  std::vector<std::optional<Side>> users(kernel.scalars.size());
  const auto use = [&](ScalarId id, Side from) { users[id] = users[id].value_or(from) == from ? from : Side(); };
  for (const Store& store : kernel.stores) use(store.value, {});
  std::vector<Side> sides(kernel.scalars.size());
  for (ScalarId id = kernel.size() - 1; id >= 0; --id) {
    const Scalar& scalar = kernel[id];
    if (!spans_rows(scalar.op)) sides[id] = users[id].value_or(Side());
    const bool chooses = chooses_a_part(kernel, scalar);
    for (int at = 0; at < std::ssize(scalar.operands); ++at)
      use(scalar.operands[at], chooses && at > 0 ? Side{id, at} : sides[id]);
  }
  return sides;
}

}  // namespace

int work_of(const Scalar& scalar) {
  if (scalar.op == Op::kLoad) return (scalar.operands.empty() ? kLoadWork : kLookupWork) + !scalar.mask.empty();
  return info(scalar.op).cost * (size_of(scalar.dtype) == 8 ? 2 : 1);
}

double share_of(const Scalar& scalar) { return std::ldexp(1, -scalar.depth); }

double work_of(const Kernel& kernel) {
  double work = 0;
  for (const Scalar& scalar : kernel.scalars) work += share_of(scalar) * work_of(scalar);
  return work;
}

void find_branches(Kernel& kernel) {
  const std::vector<Side> sides = find_sides(kernel);
  // Of all that is inside each choice.
  std::vector<int> work(kernel.scalars.size());
  std::vector<int> loads(kernel.scalars.size());
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    if (sides[id].choice < 0) continue;
    work[sides[id].choice] += work[id] + work_of(kernel[id]);
    loads[sides[id].choice] += loads[id] + (kernel[id].op == Op::kLoad);
  }
  for (ScalarId id = kernel.size() - 1; id >= 0; --id) {
    const ScalarId choice = sides[id].choice;
    if (choice < 0) continue;
    // From here on, those of the outermost choice.
    loads[id] = loads[choice];
    Scalar& scalar = kernel.scalars[id];
    const bool stays_ahead = scalar.op == Op::kLoad && scalar.operands.empty() && loads[id] <= kMaxLoadsAhead;
    if (!stays_ahead) scalar.depth = kernel[choice].depth + (work[choice] >= kLeastBranchWork);
  }
}

bool is_branch(const Kernel& kernel, ScalarId id) {
  return std::ranges::any_of(kernel[id].operands,
                             [&](ScalarId operand) { return kernel[operand].depth > kernel[id].depth; });
}

}  // namespace kerf
