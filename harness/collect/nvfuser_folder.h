#pragma once

// The folders that nvFuser's run_command.sh writes. docs/other-compilers.md says how they are read.

#include "harness/collect/run.h"
#include "harness/system/files.h"

namespace kerf::harness {

// Whether this is such a folder, or holds some, as a revision's folder of compare_codegen.sh does.
bool is_nvfuser_folder(const fs::path& folder);
Run read_nvfuser_folder(const fs::path& folder);

// Launches and the toolkit are not always logged. What only one run knows is no change, and is dropped with a warning.
void drop_one_sided_facts(Run& base, Run& head);

}  // namespace kerf::harness
