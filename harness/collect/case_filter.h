#pragma once

#include <functional>
#include <string>

namespace kerf::harness {

struct CaseFilter {
  // Accepts the names in which the regular expression is found. An empty one accepts all.
  explicit CaseFilter(const std::string& expression = "");

  std::string pattern;
  std::function<bool(const std::string& name)> accepts;
};

}  // namespace kerf::harness
