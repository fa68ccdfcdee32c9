#pragma once

// Finds the names that a C++ declaration introduces. Without types, `a * b` may be a product or a pointer, so the
// caller says where it stands, and only forms that cannot be an expression there are accepted.

#include <vector>

#include "harness/syntax/tokens.h"

namespace kerf::harness {

enum class Place {
  kTypeOrNamespace,  // Only declarations stand here.
  kBlock,
  kCondition,  // The start of the parentheses of for, if, while or switch.
  kParameter,
  kParameterOrArgument,  // In parentheses that no body follows.
};

struct Declarators {
  std::vector<int> names;  // Token indices.
  int type_body = -1;      // The brace that opens the struct, class or union that it defines.
  bool complete = false;   // `names` is all that it declares.
};

Declarators parse_declarators(const Tokens& tokens, int start, Place place);

// The index after the `>` that closes the `<` at `open`, or -1.
int skip_template_arguments(const Tokens& tokens, int open);
// The index after the declaration, with its body, that starts at `start`.
int skip_declaration(const Tokens& tokens, int start);
// The index after the statement that starts at `start`.
int skip_statement(const Tokens& tokens, int start);

}  // namespace kerf::harness
