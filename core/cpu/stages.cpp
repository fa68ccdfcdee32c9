#include "core/cpu/stages.h"

#include <algorithm>

namespace kerf::cpu {

std::vector<std::vector<ScalarId>> stages_of(const Kernel& kernel, const Schedule& schedule, const Scope& scope,
                                             const Pass& pass) {
  std::vector<bool> ends(kernel.scalars.size());
  for (const Keep& keep : schedule.keeps) ends[keep.value] = keep.placement == Placement::kRegister;
  std::vector<ScalarId> cone = cone_of(kernel, scope, pass);
  // What does not vary in the innermost loop is computed outside it.
  const AxisSet inner = schedule.tiling.back().axis_set();
  std::erase_if(cone, [&](ScalarId id) { return scope.has(id) || (kernel[id].axes & inner) == 0; });

  // An end comes as early as it can, and every other value as late as its users allow.
  std::vector<int> ends_before(kernel.scalars.size());
  int last = 0;
  for (const ScalarId id : cone) {
    for (const ScalarId operand : kernel[id].operands)
      ends_before[id] = std::max(ends_before[id], ends_before[operand]);
    last = std::max(last, ends_before[id] += ends[id] ? 1 : 0);
  }
  std::vector<int> first_use(kernel.scalars.size(), last);
  std::vector<int> last_use(kernel.scalars.size());
  for (const auto& write : pass.writes) last_use[write.first] = last;
  for (const ScalarId id : pass.reductions) {
    for (const ScalarId operand : kernel[id].operands) last_use[operand] = last;
  }
  std::vector<std::vector<ScalarId>> stages(last);
  for (auto id = cone.rbegin(); id != cone.rend(); ++id) {
    const Scalar& scalar = kernel[*id];
    const int stage = ends[*id] ? ends_before[*id] - 1 : first_use[*id];
    const bool is_read_again = scalar.op == Op::kLoad && scalar.operands.empty() && !ends[*id];
    if (last_use[*id] > stage && !is_read_again) stages[stage].push_back(*id);
    for (const ScalarId operand : scalar.operands) {
      first_use[operand] = std::min(first_use[operand], stage);
      last_use[operand] = std::max(last_use[operand], stage);
    }
  }
  return stages;
}

}  // namespace kerf::cpu
