// Where a thread stands under one tiling, and the loops that move it.
#pragma once

#include "core/loops/loops.h"
#include "core/loops/vectorize.h"
#include "core/schedule/group.h"

namespace kerf {

class Coordinates {
 public:
  // The digits of one group. All those of a binding share one counter.
  struct Digits {
    Group group;
    Size extent;
    // Of each digit.
    std::vector<Size> extents;
    Size blocks = 1;
    Index block;
    Index thread;
    Index unroll;
    Index lane;
    // What the outer digits add to the position, and what the others do.
    Index tile_start;
    Index from_tile_start;
    // What the serial digits would add if there were no other blocks.
    Index earlier_tiles;
    // Of the thread's current vector within the group. Only under the guard is it below the extent.
    Index position;
    Mask guard;
    // The steps of the unroll digit that are within the extent for every thread.
    Mask whole_steps;
    // Those of the serial digits, outermost first and without their bodies.
    std::vector<loops::For> loops;
  };

  // Several groups, taken as one.
  struct Joint {
    Size blocks = 1;
    Index block;
    int threads = 1;
    Index thread;
    // Counts the elements that one thread has in a tile.
    Index slot;
    Size extent = 1;
    Index element;
  };

  // Of the function's last grid. The code is fitted to how the groups along `fitted` divide into tiles; the other
  // extents, which change from call to call, are always guarded.
  Coordinates(const Kernel& kernel, const Tiling& tiling, loops::Function& function, AxisSet fitted = 0);
  // Deals out the current tile of `outer` anew.
  Coordinates(const Kernel& kernel, const Tiling& layout, loops::Function& function, const Coordinates& outer);

  // The same, but for walks of a group that end early. On a GPU its last vector may reach further.
  Coordinates up_to(int group, const Size& end) const;

  // The same for a tile that is known to lie within the extents.
  Coordinates unguarded() const;

  const Digits& operator[](int group) const { return digits_[group]; }
  const Tiling& tiling() const { return tiling_; }
  Joint joint(const Groups& groups) const;
  Groups all_groups() const;
  AxisSet axes_of(const Groups& groups) const;
  // Those of `groups` along which something with these axes varies.
  Groups spanned_by(AxisSet axes, const Groups& groups) const;

  // The lane variable if one of the groups has the vector digit, else 0.
  Index lane(const Groups& groups) const;
  // Which lanes are elements, if the vector may be partial.
  Mask lane_mask(const Groups& groups) const;
  // Of a misaligned anchor's memory: an offset whose address is that of a whole vector. Else 0.
  Index aligned_offset(const std::string& memory) const { return memory == misaligned_ ? aligned_offset_ : 0; }
  // Finds out how a misaligned anchor lies, ahead of all loops.
  const loops::Block& prologue() const { return prologue_; }
  // Whether a variable holds all lanes, as on a CPU, and not one of them.
  bool has_whole_vectors() const { return whole_vectors_; }
  const Flattening& flattening() const { return flattening_; }
  // The position of the current element within the block's tile.
  Index in_tile(int group) const;
  // The same within all the tiles of the block.
  Index in_block(int group) const;

  // An array with an entry for each step of the groups' unroll digits.
  std::vector<int> array_extents(const Groups& groups) const;
  std::vector<Index> array_subscripts(const Groups& groups) const;

  // Runs `body` for each of the block's tiles along the groups.
  loops::Block for_tiles(const Groups& groups, loops::Block body) const;
  // Runs `body` for each of the thread's vectors in the tile, or for those that are within the extents.
  loops::Block for_slots(const Groups& groups, loops::Block body) const;
  loops::Block for_vectors(const Groups& groups, loops::Block body, Mask guard = {}) const;
  // Runs `body` for each lane of a vector, or within for_vectors() for those that are elements.
  loops::Block for_lanes(const Groups& groups, loops::Block body) const;
  loops::Block for_elements(const Groups& groups, loops::Block body) const;

 private:
  void count_tiles(Digits& digits, Index& blocks_left, bool is_outermost, Names& names) const;
  void count_elements(const Kernel& kernel, int at, const Index& thread, Names& names);
  void align(const Kernel& kernel, const Digits& digits, loops::Function& function);
  Index first_element(const Digits& digits) const;

  Tiling tiling_;
  std::vector<Digits> digits_;
  bool whole_vectors_;
  Flattening flattening_;
  // How far before its first element the vectors of an aligned row start.
  Index shift_;
  loops::Block shift_definition_;
  Index aligned_offset_;
  std::string misaligned_;
  loops::Block prologue_;
};

const Buffer& buffer_of(const Kernel& kernel, Anchor anchor);
// Where a row of the group starts in its anchor. Nothing unless that access is plain, and contiguous along it.
std::optional<Index> aligned_row_start(const Kernel& kernel, const Group& group);

// A thread's counters under a tiling, and the value of its lane.
struct Counters {
  Index thread;
  Index unroll;
  Index lane;
};
// Those with which a thread has the element `in_tile` of group `at`. `thread` is its term in the thread's number.
Counters owner_of(const Tiling& tiling, int at, const Index& in_tile);

}  // namespace kerf
