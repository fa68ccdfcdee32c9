// A flat layout deals out a tile of whole rows as one run of elements. Rows of any length then move in aligned vectors.
#pragma once

#include "core/schedule/group.h"

namespace kerf {

// The name of its one group.
constexpr std::string_view kFlat = "*";

inline bool is_flat(const Tiling& layout) { return layout.size() == 1 && layout[0].name == kFlat; }

// Still without digits.
inline Group flat_group(const Tiling& tiling) {
  Group flat{std::string(kFlat)};
  for (const Group& group : tiling) flat.axes.insert(flat.axes.end(), group.axes.begin(), group.axes.end());
  return flat;
}

// The first group counts the rows, and the others lie along them.
inline Size row_length(const Kernel& kernel, const Tiling& tiling) {
  return kernel.extent(flat_group({tiling.begin() + 1, tiling.end()}).axes);
}

}  // namespace kerf
