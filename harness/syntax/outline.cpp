#include "harness/syntax/outline.h"

namespace kerf::harness {

Outline::Outline(std::string_view source, Language language, Depth wanted, WordRoles earlier)
    : depth(wanted), tokens(source, language), roles(std::move(earlier)) {
  if (depth == kMeanings) meanings.resize(tokens.size());
  if (language == Language::kPtx) {
    outline_ptx(*this);
  } else {
    outline_cpp(*this, language);
  }
}

}  // namespace kerf::harness
