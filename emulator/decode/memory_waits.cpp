// A warp stops at the first use of a value that is still on its way from global memory, and by then every load that it
// has issued is on its way too. ptxas hoists independent loads to the top of a basic block, so a wait also covers the
// loads further down that block, unless they need a loaded address.
#include <algorithm>

#include "emulator/decode/code.h"

namespace kerf::emu {

void mark_memory_waits(Code& code) {
  const std::vector<bool> starts = find_block_starts(code);
  // Loads go out in numbered batches. Each register has the number of the last batch that its value depends on.
  std::vector<uint32_t> batch_of(code.registers.size());
  uint32_t issued = 0, arrived = 0, arrived_before_block = 0;
  for (size_t i = 0; i < code.steps.size(); ++i) {
    Step& step = code.steps[i];
    if (starts[i] || step.flow == Flow::kBarrier) arrived_before_block = arrived;
    uint32_t needed = is_virtual(step.guard) ? batch_of[virtual_index(step.guard)] : 0;
    for (int input = 0; input < step.inputs; ++input) {
      if (is_virtual(step.input(input))) needed = std::max(needed, batch_of[virtual_index(step.input(input))]);
    }
    // What is still on its way at the end of a loop is wanted in the next trip.
    if (step.flow == Flow::kBranch && step.immediate <= i) needed = issued;
    if (needed > arrived) {
      step.cost.memory_waits = 1;
      arrived = needed;
    }
    const Access& access = step.access;
    const bool gives_value = !access.writes() || access.needed_elements != 0;
    if (access.bytes != 0 && access.space <= Space::kGlobal && gives_value) {
      needed = std::max(needed, arrived_before_block) + 1;
      issued = std::max(issued, needed);
    }
    for (int output = 0; output < step.outputs; ++output) {
      if (is_virtual(step.slots[output])) batch_of[virtual_index(step.slots[output])] = needed;
    }
  }
}

}  // namespace kerf::emu
