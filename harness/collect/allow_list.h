#pragma once

// An environment may hold secrets, and runs and reports get published. So a value is recorded only if its variable is
// known to steer a compiler. docs/report.md lists the names.

#include <map>
#include <string>
#include <string_view>

namespace kerf::harness {

bool is_allowed_variable(std::string_view name);
std::map<std::string, std::string> allowed_variables(std::map<std::string, std::string> environment);

}  // namespace kerf::harness
