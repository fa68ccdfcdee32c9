// Every choice that a scheduler makes has a name, is recorded with its reason, and can be overridden by that name.
//
// A decision's branches are its reasons and, where it has a few named values, those values. Each is a site.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/support/refusal.h"

namespace kerf {

struct Reason {
  Reason(std::string text, const Site& site) : text(std::move(text)), site(&site) {}

  std::string text;
  const Site* site;
};

template <Literal kFormat, class... Args>
Reason because(Args&&... args) {
  return {fmt::format(kFormat.text, std::forward<Args>(args)...), kSite<Site::kDecision, kFormat>};
}

template <Literal kName, Literal kValue>
inline const Site kValueSite(Site::kDecision, kName.file, std::string(kName.text) + " = " + kValue.text);

struct Decision {
  std::string name;
  std::string value;
  std::string why;
  // Whether an override may change it: to one of `choices`, or to any number if there are none.
  bool is_settable = false;
  std::vector<std::string_view> choices;
};

// From "vector width" or "pointwise.vector width" to the value wanted.
using Overrides = std::map<std::string, std::string>;

class Decisions {
 public:
  Decisions(std::string_view scheduler, const Overrides& overrides) : scheduler_(scheduler), overrides_(overrides) {}

  // These return the heuristic's value, or the override. They throw Error for an override that is out of range.
  int choose(std::string_view name, int64_t value, Reason why);
  // `kValues` are those that the heuristic can give. An override may also ask for one of `by_override`.
  template <Literal kName, Literal... kValues>
  std::string_view choose_among(std::string_view value, Reason why,  // NOLINT(performance-unnecessary-value-param)
                                std::initializer_list<std::string_view> by_override = {}) {
    const Branch branches[] = {{kValues.text, &kValueSite<kName, kValues>}...};
    return choose_branch(kName.text, value, branches, by_override, std::move(why));
  }
  // For a decision that must come before the one that it depends on.
  bool is_forced(std::string_view name, std::string_view value) const;
  const std::string* find_override(std::string_view name) const;
  // For what follows from other decisions.
  void note(std::string name, std::string value, Reason why);

  // As "name=value", for messages.
  const std::vector<std::string>& overridden() const { return overridden_; }
  // The branches that the heuristics took. One that an override replaced is not among them.
  const std::vector<const Site*>& branches() const { return branches_; }
  std::vector<Decision> take() { return std::move(made_); }

 private:
  struct Branch {
    std::string_view value;
    const Site* site;
  };

  std::string_view choose_branch(std::string_view name, std::string_view value, std::span<const Branch> branches,
                                 std::initializer_list<std::string_view> by_override, Reason why);
  const std::string* override_of(std::string_view name);
  void record(std::string_view name, std::string value, const std::string& heuristic, Reason why,
              std::vector<std::string_view> choices = {});

  std::string_view scheduler_;
  const Overrides& overrides_;
  std::vector<Decision> made_;
  std::vector<const Site*> branches_;
  std::vector<std::string> overridden_;
};

}  // namespace kerf
