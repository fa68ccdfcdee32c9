#pragma once

#include <optional>
#include <string>

#include "harness/collect/checkout.h"

namespace kerf::harness {

// A digest of the binary that `command` starts, the files that it names, and the build's shared libraries. It does not
// depend on the side that built them. Nothing if the command starts anything else, such as a script, which may run
// any file.
std::optional<std::string> digest_program(const std::string& command, const Checkout& checkout);

// A digest of all that a built revision's suites can read of it: every program and shared library of the build, and the
// files whose names have none of the `compiled` endings. It does not depend on the side either.
std::string digest_products(const Tree& tree, const std::vector<std::string>& compiled, const Checkout& checkout);

}  // namespace kerf::harness
