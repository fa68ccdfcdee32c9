// A scatter in a kernel: a store whose offset and mask use scalars.
#pragma once

#include "core/kernel/kernel.h"
#include "core/support/refusal.h"

namespace kerf {

// The index if it is in [0, extent), else `outside`. Unlike kCheckedIndex it reports nothing.
ScalarId confined(const Kernel& kernel, KernelWriter& writer, ScalarId index, const Size& extent, int outside = 0);

// The store of the scatter `id`, without its buffer. `index` and `value` are its operands at `at`. Throws Refusal.
Store scattered_store(const Program& program, NodeId id, std::vector<Index> at, ScalarId index, ScalarId value,
                      const Kernel& kernel, KernelWriter& writer);

// The axes that one thread or task must walk in order, the most significant first.
std::vector<int> ordered_axes(const Kernel& kernel);

// What no schedule could keep apart.
std::optional<Refusal> find_scatter_race(const Kernel& kernel);

}  // namespace kerf
