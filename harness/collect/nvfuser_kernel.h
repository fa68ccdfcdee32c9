#pragma once

#include "harness/collect/run.h"
#include "harness/system/files.h"

namespace kerf::harness {

// Completes a kernel from its `file` in one of nvFuser's run folders, and from the PTX beside it. Neither is parsed.
void read_nvfuser_kernel(const fs::path& folder, Kernel& kernel);

}  // namespace kerf::harness
