#pragma once

// The text of baselines. docs/baselines.md describes it.

#include "harness/collect/run.h"

namespace kerf::harness {

// The lines of each file, by its path below baselines/.
using BaselineFiles = std::map<std::string, std::vector<std::string>>;

inline constexpr std::string_view kBaselineExtension = ".baseline";

std::string baseline_folder(const std::string& device);

// One line for each case with a kernel, sorted. It shows the named decisions, or all if none is named.
BaselineFiles describe_run(const Run& run, const std::vector<std::string>& decisions);

}  // namespace kerf::harness
