#pragma once

// Reduces a kernel to what it means. Comments, layout, names, the order of helpers and unused helpers fall away;
// operands, constants, operators, types and built-ins stay.

#include <string>
#include <string_view>
#include <vector>

#include "harness/syntax/tokens.h"

namespace kerf::harness {

struct NormalForm {
  std::string name;  // Empty for a file with code but no kernel, such as a header. Such a file counts as a whole.
  std::string fingerprint;
  std::vector<std::pair<size_t, size_t>> spans;  // Offset and length of the lines that it uses, in the file's order.
  std::vector<std::string> vocabulary;           // The operators, built-ins and constants of its body, sorted.
};

// One for each kernel of the file, in order.
std::vector<NormalForm> normalise(std::string_view source, Language language);

// The names that `normalise` gives, for less work.
std::vector<std::string> kernel_names(std::string_view source, Language language);

}  // namespace kerf::harness
