#include "core/kernel/in_place.h"

#include <algorithm>

#include "core/kernel/sweeps.h"

namespace kerf {
namespace {

// Whether what is read from the store's buffer reaches only stores that have its axes. Lowering computes such
// values in one loop body, on the threads that write them or else behind the barrier of a tile.
bool stays_with_writer(const Kernel& kernel, const Store& update) {
  std::vector<bool> tainted(kernel.scalars.size());
  const std::vector<AxisSet> sets = reduced_axis_sets(kernel);
  AxisSet reduced = 0;
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    const Scalar& scalar = kernel[id];
    tainted[id] = (scalar.op == Op::kLoad && scalar.source == update.buffer) ||
                  std::ranges::any_of(scalar.operands, [&](ScalarId operand) { return tainted[operand]; });
    if (!spans_rows(scalar.op)) continue;
    if (tainted[id]) return false;
    // The results of two reductions that overlap may have the same axes, and are yet finished apart.
    for (const AxisSet other : sets) {
      if (other != scalar.reduced && (other & scalar.reduced) != 0) return false;
    }
    reduced |= scalar.reduced;
  }
  return (update.axes ^ reduced) == kernel.all_axes() && std::ranges::all_of(kernel.stores, [&](const Store& store) {
           return !tainted[store.value] || store.axes == update.axes;
         });
}

}  // namespace

std::optional<Refusal> find_update_race(const Kernel& kernel) {
  for (const Store& store : kernel.stores) {
    if (!kernel.overwrites_input(store)) continue;
    for (const Scalar& load : kernel.scalars) {
      if (load.op != Op::kLoad || load.source != store.buffer) continue;
      if (load.index == store.offset && store.mask.empty() &&
          (store.axes == kernel.all_axes() || stays_with_writer(kernel, store)))
        continue;
      return refuse<"'{}' is read by other threads than the one that would overwrite it">(
          kernel.buffers[store.buffer].name);
    }
  }
  return std::nullopt;
}

}  // namespace kerf
