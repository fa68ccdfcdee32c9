#pragma once

#include <optional>
#include <string>

#include "harness/collect/checkout.h"

namespace kerf::harness {

// A digest of the binary that `command` starts, the files that it names, and the build's shared libraries. It does not
// depend on the side that built them. Nothing if the command starts anything else, such as a script, which may run
// any file.
std::optional<std::string> digest_program(const std::string& command, const Checkout& checkout);

}  // namespace kerf::harness
