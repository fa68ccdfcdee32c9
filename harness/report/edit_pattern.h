#pragma once

// What an edit to a code generator leaves in every kernel that it touches, whatever their names and sizes.

#include <string>

#include "harness/syntax/outline.h"

namespace kerf::harness {

// Sorted. "+word" for a word or an operator that became more frequent, and "-word" for one that became rarer. Where
// there is none, "~word" for a word in which, or after which, a number changed.
using EditPattern = std::vector<std::string>;

EditPattern edit_pattern(const Outline& base, const Outline& head);

// "__expf in place of expf"
std::string describe(const EditPattern& pattern);

}  // namespace kerf::harness
