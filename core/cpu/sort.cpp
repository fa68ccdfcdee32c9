#include "core/cpu/sort.h"

#include <algorithm>

#include "core/loops/sorts.h"

namespace kerf::cpu {
namespace {

// A vector of keys to spare, and a cache line between two tasks' rows.
constexpr int kSpareElements = 32;

}  // namespace

loops::Block lower_sorts(const Kernel& kernel, const Coordinates& coordinates, loops::Function& function,
                         Sweeps& sweeps, int sweep, Scope& scope, Body& body) {
  loops::Block block;
  if (sweeps.list[sweep].sorts.empty()) return block;
  const loops::Grid& grid = function.grids.back();
  const int64_t tasks = grid.blocks.value();
  for (const Sort& sort : sorts_of(kernel)) {
    if (std::ranges::count(sweeps.list[sweep].sorts, sort.results[0]) == 0) continue;
    SortRouting routing(kernel, sort, coordinates, function, scope, body);
    const Size pitch = routing.length() + kSpareElements;
    auto [arguments, position_bytes] = routing.through_memory(grid.block, tasks, pitch, sort.window, sweeps);
    const DType key = size_of(sort.type) == 8 ? DType::kI64 : DType::kI32;
    arguments.emplace_back(routing.in_workspace("_keys", key, pitch * 2, grid.block, tasks));
    arguments.emplace_back(routing.in_workspace("_order", DType::kI32, pitch * 2, grid.block, tasks));
    for (const Size& size : {pitch, routing.length(), sort.window.value_or(routing.length())})
      arguments.emplace_back(Index(size));
    block.push_back(
        {loops::Call{"sort_row", {routing.ordering(), std::to_string(position_bytes)}, std::move(arguments)}});
  }
  return block;
}

}  // namespace kerf::cpu
