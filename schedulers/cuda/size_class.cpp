#include "schedulers/cuda/size_class.h"

#include <bit>

namespace kerf {
namespace {

// The steps past the end of a row are skipped, but take registers. That matters the more, the longer a row is.
int64_t next_class(int64_t longest, bool has_whole_vectors) {
  const auto octave = static_cast<int64_t>(std::bit_floor<uint64_t>(longest));
  if (longest < 32 && has_whole_vectors) return 4 * longest;
  if (longest >= kLongestOfTwoWidths) return longest + octave / (has_whole_vectors ? 4 : 2);
  return longest + (has_whole_vectors && longest >= 512 ? octave / 2 : octave);
}

}  // namespace

SizeClass size_class(int64_t length, bool has_whole_vectors) {
  SizeClass found{1, has_whole_vectors ? 8 : 4};
  while (found.longest < length) found = {found.longest + 1, next_class(found.longest, has_whole_vectors)};
  return found;
}

}  // namespace kerf
