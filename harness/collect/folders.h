#pragma once

// Runs as folders: plain dumps of any compiler, and the run folders of `kerf capture`.

#include "harness/collect/run.h"
#include "harness/system/files.h"

namespace kerf::harness {

// One case for each folder that holds sources, named by its path below `root`. Only `key.name` is set in the keys.
std::vector<Case> read_dump(const fs::path& root);

bool is_run_folder(const fs::path& folder);
// Reads a folder of either kind.
Run read_folder(const fs::path& folder);

// Refuses a folder that holds anything but an earlier run.
void prepare_run_folder(const fs::path& folder);
void write_run_folder(const Run& run, const fs::path& folder);

}  // namespace kerf::harness
