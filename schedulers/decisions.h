// Every choice that a scheduler makes has a name, is recorded with its reason, and can be overridden by that name.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/error.h"

namespace kerf {

struct Decision {
  std::string name;
  std::string value;
  std::string why;
};

// From "vector width" or "pointwise.vector width" to the value wanted.
using Overrides = std::map<std::string, std::string>;

class Decisions {
 public:
  Decisions(std::string_view scheduler, const Overrides& overrides) : scheduler_(scheduler), overrides_(overrides) {}

  // These return the heuristic's value, or the override. They throw Error for an override that is out of range.
  int choose(std::string_view name, int64_t value, std::string why);
  std::string_view choose_among(std::string_view name, std::string_view value,
                                const std::vector<std::string_view>& legal, std::string why);
  // For what follows from other decisions.
  void note(std::string name, std::string value, std::string why);

  // As "name=value", for messages.
  const std::vector<std::string>& overridden() const { return overridden_; }
  std::vector<Decision> take() { return std::move(made_); }

 private:
  const std::string* override_of(std::string_view name);
  void record(std::string_view name, std::string value, const std::string& heuristic, std::string why);

  std::string_view scheduler_;
  const Overrides& overrides_;
  std::vector<Decision> made_;
  std::vector<std::string> overridden_;
};

}  // namespace kerf
