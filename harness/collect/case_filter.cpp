#include "harness/collect/case_filter.h"

#include <regex>

#include "harness/system/error.h"

namespace kerf::harness {

CaseFilter::CaseFilter(const std::string& expression) : pattern(expression) {
  try {
    accepts = [regex = std::regex(pattern)](const std::string& name) { return std::regex_search(name, regex); };
  } catch (const std::regex_error& error) {
    throw Error("the pattern '{}' is not a regular expression: {}", pattern, error.what());
  }
}

}  // namespace kerf::harness
