#pragma once

// As much of a source file's structure as the normaliser needs: its top-level declarations, and what each word refers
// to. Whatever is not understood stays as written, so a gap in the parsing can report a renaming as a change, but
// does not hide a change.

#include <string_view>
#include <vector>

#include "harness/syntax/tokens.h"

namespace kerf::harness {

struct Declaration {
  int begin = 0;  // Its tokens.
  int end = 0;
  std::vector<std::string_view> names;
  std::vector<std::string_view> members;
  std::vector<std::string_view> namespaces;  // Outermost first.
  bool is_kernel = false;
  bool always_used = false;  // It may matter though nothing names it, as an operator or an #include does.
  bool keeps_name = false;   // It is defined elsewhere, so the name is its meaning.
};

struct Meaning {
  enum Kind : uint8_t {
    kFixed,    // Counts as written.
    kLocal,    // A name that its declaration binds. Equal `local` numbers are the same thing.
    kGlobal,   // A top-level name if the file declares it, and else a built-in.
    kMember,   // A word after `.` or `->`.
    kIgnored,  // Line numbers, register counts and the like.
  };

  Kind kind = kFixed;
  int local = 0;
  std::string_view detail;  // What counts beside the text, such as the type of a register.
};

struct Outline {
  // Binding the words is most of the work, and listing the kernels does not need it.
  enum Depth { kDeclarations, kMeanings };

  Outline(std::string_view source, Language language, Depth wanted);

  Depth depth;

  Tokens tokens;
  std::vector<Meaning> meanings;  // One for each token.
  std::vector<Declaration> declarations;
  bool order_matters = false;  // Conditional compilation gives positions a meaning.
};

// The parts of the constructor.
void outline_cpp(Outline& outline, Language language);
void outline_ptx(Outline& outline);

}  // namespace kerf::harness
