// Spells a lowered kernel in CUDA C++, for compute capability 8.0 and up. Compile it with --fmad=false: every fused
// multiply-add that is wanted is written out.
#pragma once

#include "core/loops.h"

namespace kerf {

struct Source {
  std::string text;
  // Sizes are among these, so calls that differ only in them share the text.
  std::vector<loops::Argument> arguments;
};

Source emit_cuda(const loops::Function& function);

}  // namespace kerf
