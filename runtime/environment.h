// All that the runtime reads from the environment (docs/kerfc.md, docs/records.md).
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "schedulers/controls.h"

namespace kerf::environment {

// KERF_MODE=generate: kernels are recorded, and nothing is compiled, allocated, launched or checked.
bool only_generates();
// Whether KERF_MODE is set at all, as it is under the harness.
bool is_steered();

std::string device();
// The device that the emulator offers by itself.
std::string emulated_device();
std::filesystem::path emulator_library();
// Paths and names to try in order.
std::vector<std::string> nvrtc_libraries();
std::vector<std::string> nvrtc_options();
// These are empty if there is none.
std::filesystem::path cache_folder();
std::filesystem::path record_file();
std::filesystem::path debug_folder();

// KERF_SET. It applies to whole suites, so a scheduler named there takes only the kernels that it can.
Controls controls();

}  // namespace kerf::environment
