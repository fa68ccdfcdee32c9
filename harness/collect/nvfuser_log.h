#pragma once

// The standard output that nvFuser's run_command.sh stores: which test dumped which file, and how it was launched.

#include "harness/collect/run.h"
#include "harness/system/files.h"

namespace kerf::harness {

// The case of the kernels that belong to no test. The name is nvFuser's.
inline constexpr const char* kUngroupedKernels = "Ungrouped Kernels";

// "gtest", "gbench" or "pytest" by the folder's `command_type`, or else by the log's lines; "command" if neither tells.
std::string nvfuser_suite(std::string command_type, const fs::path& log);

// Kernels get only `file`, `launch` and `ptxas_log`. Keys and problems get no suite.
Run read_nvfuser_log(const fs::path& log, const std::string& suite);

}  // namespace kerf::harness
