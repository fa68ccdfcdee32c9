#pragma once

// How far a verdict reaches.

#include "harness/judge/verdict.h"

namespace kerf::harness {

// A line for each thing that the comparison did not look at, or could not decide.
std::vector<std::string> gaps_of(const Comparison& comparison, const Verdict& verdict);

struct Variable {
  std::string name;
  std::optional<std::string> base;
  std::optional<std::string> head;
};

// Those on the allow-list that either side had.
std::vector<Variable> recorded_variables(const Comparison& comparison);

}  // namespace kerf::harness
