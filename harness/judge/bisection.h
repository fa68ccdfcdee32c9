#pragma once

// Searches a history, merges included, for the commit at which something first shows.

#include <functional>

#include "harness/collect/repository.h"

namespace kerf::harness {

struct History {
  std::vector<Commit> commits;               // The head is the first.
  std::vector<std::vector<size_t>> parents;  // Of each commit, those that are in the list.
};

// The commits that descend from `base` and lead to `head`. Any other lacks part of the base's work, and would differ
// from it for that reason. Throws if there is none.
History history_between(const Repository& repository, const Commit& base, const Commit& head);

enum class Symptom { kAbsent, kPresent, kUnknown };

// The symptom is absent at the base and present at the head. Returns the commits at which it may first show, newest
// first. All but the first of them gave kUnknown.
std::vector<size_t> find_first(const History& history, const std::function<Symptom(size_t commit)>& examine);

}  // namespace kerf::harness
