#include "core/kernel/sweeps.h"

#include <algorithm>

namespace kerf {

std::vector<AxisSet> reduced_axis_sets(const Kernel& kernel) {
  std::vector<AxisSet> sets;
  for (const Scalar& scalar : kernel.scalars) {
    if (spans_rows(scalar.op) && std::ranges::count(sets, scalar.reduced) == 0) sets.push_back(scalar.reduced);
  }
  std::ranges::sort(sets, std::greater());
  return sets;
}

OrRefusal<Sweeps> plan_sweeps(const Kernel& kernel, AxisSet swept) {
  Sweeps plan{.swept = swept, .earliest = std::vector<int>(kernel.scalars.size())};
  const auto sweep_at = [&](int at) -> Sweep& {
    plan.list.resize(std::max<size_t>(plan.list.size(), at + 1));
    return plan.list[at];
  };
  const auto too_early = [&](ScalarId id) {
    return refuse<"{} needs a reduction over the rows before the last row is done">(describe(kernel, id));
  };
  std::vector<bool> after_rows(kernel.scalars.size());
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    const Scalar& scalar = kernel[id];
    int& earliest = plan.earliest[id];
    for (const ScalarId operand : scalar.operands) {
      earliest = std::max(earliest, plan.earliest[operand]);
      after_rows[id] = after_rows[id] || after_rows[operand];
    }
    if (after_rows[id] && (spans_rows(scalar.op) || earliest > 0 || (scalar.axes & plan.outer) != 0))
      return too_early(id);
    if (is_sort(scalar.op)) sweep_at(earliest++).sorts.push_back(id);
    if (!is_reduction(scalar.op)) continue;
    sweep_at(earliest).reductions.push_back(id);
    if (scalar.reduced == swept) {
      ++earliest;
    } else if ((scalar.reduced & ~swept) != 0 && scalar.axes == (kernel.all_axes() & ~scalar.reduced) &&
               (plan.outer == 0 || plan.outer == scalar.reduced)) {
      plan.outer = scalar.reduced;
      plan.outer_reductions.push_back(id);
      after_rows[id] = true;
      earliest = 0;
    } else {
      return refuse<"{} reduces neither the swept axes nor all the others">(describe(kernel, id));
    }
  }

  std::vector<int> overwrites;
  for (int id = 0; id < std::ssize(kernel.stores); ++id) {
    const Store& store = kernel.stores[id];
    if (after_rows[store.value]) {
      if ((store.axes & plan.outer) != 0) return too_early(store.value);
      plan.outer_stores.push_back(id);
    } else if ((store.axes & swept) == 0) {
      plan.row_stores.push_back(id);
    } else {
      Sweep& own = sweep_at(plan.earliest[store.value]);
      (kernel.overwrites_input(store) ? overwrites : own.stores).push_back(id);
    }
  }
  // An earlier sweep's old value may be read again by a later one.
  for (const int id : overwrites) plan.list.back().stores.push_back(id);
  return plan;
}

std::string describe_sweep(const Kernel& kernel, const Sweeps& sweeps, int sweep) {
  std::vector<std::string> work;
  for (const ScalarId id : sweeps.list[sweep].reductions) {
    if (const std::string name(info(kernel[id].op).name); std::ranges::count(work, name) == 0) work.push_back(name);
  }
  if (!sweeps.list[sweep].sorts.empty()) work.emplace_back("sort");
  if (!sweeps.list[sweep].stores.empty()) work.emplace_back("store");
  return fmt::format("Sweep {} of {}: {}.", sweep + 1, sweeps.list.size(), fmt::join(work, ", "));
}

std::vector<Lifetime> trace_lifetimes(const Kernel& kernel, const Sweeps& sweeps, const std::vector<bool>& held) {
  std::vector<Lifetime> lifetimes(kernel.scalars.size());
  for (int sweep = 0; sweep < std::ssize(sweeps.list); ++sweep) {
    std::vector<bool> needed(kernel.scalars.size());
    const auto need_operands = [&](ScalarId id) {
      for (const ScalarId operand : kernel[id].operands) needed[operand] = true;
    };
    std::ranges::for_each(sweeps.list[sweep].reductions, need_operands);
    std::ranges::for_each(sweeps.list[sweep].sorts, need_operands);
    for (const int store : sweeps.list[sweep].stores) needed[kernel.stores[store].value] = true;
    for (ScalarId id = kernel.size() - 1; id >= 0; --id) {
      if (!needed[id] || !sweeps.is_wide(kernel[id]) || is_sort(kernel[id].op)) continue;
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
