#include "core/sweeps.h"

#include <algorithm>

namespace kerf {

std::vector<AxisSet> reduced_axis_sets(const Kernel& kernel) {
  std::vector<AxisSet> sets;
  for (const Scalar& scalar : kernel.scalars) {
    if (is_reduction(scalar.op) && std::ranges::count(sets, scalar.reduced) == 0) sets.push_back(scalar.reduced);
  }
  std::ranges::sort(sets, std::greater());
  return sets;
}

OrRefusal<Sweeps> plan_sweeps(const Kernel& kernel, AxisSet swept) {
  Sweeps plan{.swept = swept, .stage = std::vector<int>(kernel.scalars.size())};
  const auto pass = [&](int stage) -> Sweep& {
    plan.passes.resize(std::max<size_t>(plan.passes.size(), stage + 1));
    return plan.passes[stage];
  };
  const auto too_early = [&](ScalarId id) {
    return refuse<"{} needs a reduction over the rows before the last row is done">(describe(kernel, id));
  };
  std::vector<bool> after_rows(kernel.scalars.size());
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    const Scalar& scalar = kernel[id];
    int& stage = plan.stage[id];
    for (const ScalarId operand : scalar.operands) {
      stage = std::max(stage, plan.stage[operand]);
      after_rows[id] = after_rows[id] || after_rows[operand];
    }
    if (after_rows[id] && (is_reduction(scalar.op) || stage > 0 || (scalar.axes & ~swept) != 0)) return too_early(id);
    if (!is_reduction(scalar.op)) continue;
    pass(stage).reductions.push_back(id);
    if (scalar.reduced == swept) {
      ++stage;
    } else if (scalar.reduced == (kernel.all_axes() & ~swept) && scalar.axes == swept) {
      plan.crosswise.push_back(id);
      after_rows[id] = true;
      stage = 0;
    } else {
      return refuse<"{} reduces neither the swept axes nor all the others">(describe(kernel, id));
    }
  }

  std::vector<int> overwrites;
  for (int id = 0; id < std::ssize(kernel.stores); ++id) {
    const Store& store = kernel.stores[id];
    if (after_rows[store.value]) {
      if ((store.axes & ~swept) != 0) return too_early(store.value);
      plan.crosswise_stores.push_back(id);
    } else if ((store.axes & swept) == 0) {
      plan.row_stores.push_back(id);
    } else {
      Sweep& earliest = pass(plan.stage[store.value]);
      (kernel.overwrites_input(store) ? overwrites : earliest.stores).push_back(id);
    }
  }
  // An earlier sweep's old value may be read again by a later one.
  for (const int id : overwrites) plan.passes.back().stores.push_back(id);
  return plan;
}

std::vector<Lifetime> trace_lifetimes(const Kernel& kernel, const Sweeps& sweeps, const std::vector<bool>& held) {
  std::vector<Lifetime> lifetimes(kernel.scalars.size());
  for (int sweep = 0; sweep < std::ssize(sweeps.passes); ++sweep) {
    std::vector<bool> needed(kernel.scalars.size());
    const auto need_operands = [&](ScalarId id) {
      for (const ScalarId operand : kernel[id].operands) needed[operand] = true;
    };
    std::ranges::for_each(sweeps.passes[sweep].reductions, need_operands);
    for (const int store : sweeps.passes[sweep].stores) needed[kernel.stores[store].value] = true;
    for (ScalarId id = kernel.size() - 1; id >= 0; --id) {
      if (!needed[id] || !sweeps.is_wide(kernel[id])) continue;
      Lifetime& lifetime = lifetimes[id];
      lifetime.last = sweep;
      if (lifetime.first >= 0 && held[id]) continue;
      if (lifetime.computations++ == 0) lifetime.first = sweep;
      need_operands(id);
    }
  }
  return lifetimes;
}

}  // namespace kerf
