// How a CPU reads the schedule of a kernel with dots. Its groups are the batch, the rows, the terms of inner dots if
// there are any, the swept group and the columns. A task has one tile of rows and of columns, and walks its part of the
// swept group tile by tile. The unroll digits give the *block* of a tile whose sums are in registers.
#pragma once

#include "core/kernel/dots.h"
#include "core/schedule/schedule.h"

namespace kerf::cpu {

// A length in elements, padded so that rows this far apart do not crowd into a few sets of the cache.
int64_t padded_length(int64_t length);

// Some axes, flattened, along which tiles have one extent.
struct Side {
  std::string name;
  std::vector<int> axes;
  int64_t tile = 1;
  int unroll = 1;
};

// A tile of an operand, as the product reads it: contiguous along the side `fast`.
struct DotOperand {
  ScalarId id = 0;
  int slow = 0;
  int fast = 0;
  // If not 0, a packed tile is cut into panels with so many elements of `fast`, so that a block reads one run.
  int panel = 0;
  // Whether each task computes its tile into its stack, or a grid of its own computes all of it into the workspace.
  bool is_packed = false;
  bool is_shared = false;
  // Whether that is done along `slow`, so that it must be turned over.
  bool is_turned = false;

  bool operator==(const DotOperand&) const = default;
};

// A dot over tiles: rows x `summed` times `summed` x `wide`.
struct TileProduct {
  Dot dot;
  int summed = 0;
  int wide = 0;
  // Whether the lanes lie along the terms, and not across the results.
  bool is_along = false;
  // Among the operands. Scores are none.
  int left = -1;
  int right = 0;
};

struct DotNest {
  // The first sides. The terms of each inner dot follow.
  static constexpr int kRows = 0, kSwept = 1, kColumns = 2;

  // The schedule has the groups above.
  DotNest(const Kernel& kernel, const Schedule& schedule, Dots found);

  // The distance between the rows of a tile.
  int64_t pitch(int side) const;
  // The elements of a packed tile, and the runs of it that are computed before they are turned over.
  int64_t packed_elements(const DotOperand& operand) const;
  int64_t turned_width(const DotOperand& operand) const;
  // How often so many terms of the sweep add a block's sums to a result.
  int64_t additions(int64_t terms) const;
  int64_t stack_bytes(const Kernel& kernel) const;

  // Oriented as the schedule is.
  Dots dots;
  int lanes = 0;
  // The tasks that share the swept group, and the elements of each.
  int64_t parts = 1;
  int64_t share = 0;
  std::vector<Side> sides;
  std::vector<DotOperand> operands;
  std::vector<TileProduct> inner;
  std::vector<TileProduct> outer;
};

// A load whose address is linear along two sides.
struct StridedLoad {
  ScalarId id = 0;
  Size slow_stride;
  Size fast_stride;
};
std::optional<StridedLoad> strided_load(const Kernel& kernel, ScalarId id, const Side& slow, const Side& fast);

// The load that has an operand's values, if a product can read it where it lies.
std::optional<StridedLoad> load_in_place(const Kernel& kernel, ScalarId id, const Side& slow, const Side& fast);

// The loads that a value is made of.
std::vector<ScalarId> loads_of(const Kernel& kernel, ScalarId id);

}  // namespace kerf::cpu
