// What a schedule of dots asks for: the part that each group plays, and where each operand lies in shared memory. The
// verifier checks it and lowering uses it, so the two cannot disagree.
#pragma once

#include "core/kernel/dots.h"
#include "core/loops/loops.h"
#include "core/schedule/schedule.h"
#include "core/schedule/target.h"

namespace kerf::cuda {

// Of each 8 x 8 sums, a quad of threads has a row, and each of them a pair.
constexpr int kQuads = 8;
constexpr int kQuad = 4;
constexpr int kPair = 2;
// A fragment has so many rows or columns, and so many bytes of their terms.
constexpr int kFragmentExtent = 16;
constexpr int kFragmentBytes = 32;
constexpr int kWarpgroup = 4 * kWarp;
constexpr int kWidestWgmma = 256;
// A swizzle repeats after so many bytes, which a warpgroup and a tensor copy count from address 0.
constexpr int kSwizzlePeriod = 1024;
// The least that an asynchronous copy moves.
constexpr int kLeastCopyBytes = 4;

// A load whose vectors each thread copies ahead into slots of its own.
struct PrefetchedLoad {
  ScalarId load = 0;
  int64_t offset = 0;
};

// An operand in shared memory. Groups are positions in the tiling.
struct OperandTile {
  ScalarId value = 0;
  // The dot's, or that of a load of bytes which only its fragments widen.
  DType type = DType::kF32;
  // Its rows or columns, and its terms.
  int own = 0;
  int depth = 0;
  // The same two in the order of memory, and their extents in the tile.
  int slow = 0;
  int fast = 0;
  int height = 0;
  int width = 0;
  int swizzle = 0;
  const Tiling* layout = nullptr;
  // Whether each turn of the sweep has another.
  bool is_swept = true;
  // The load that it is a copy of. Without one, threads compute it.
  std::optional<ScalarId> copied;
  bool is_widened = false;
  std::vector<PrefetchedLoad> prefetched;
  int slots = 1;
  int64_t offset = 0;

  int elements() const { return height * width; }
  int panel_width() const { return swizzle > 0 ? swizzle / size_of(type) : width; }
  bool is_copied() const { return copied.has_value(); }
  bool is_transposed() const { return fast == own; }
};

struct DotPlan {
  Dots dots;
  int batch = 0;
  int rows = 0;
  int swept = 0;
  int columns = 0;
  std::vector<OperandTile> tiles;
  // As in loops::Pipeline.
  int lag = 0;
  // The offset of the barriers that tensor copies arrive at: one for each stage, and one for the tiles that stay.
  int64_t arrivals = 0;
  // So many warps share the terms of each turn. They merge the sums of each outer dot at these offsets.
  int term_warps = 1;
  std::vector<int64_t> scratch;
  int64_t shared_bytes = 0;

  const OperandTile& tile_of(ScalarId value) const;
};

// Throws Refusal unless the groups are those of the dots, and each operand has a tile.
DotPlan plan_dots(const Kernel& kernel, const Schedule& schedule);

// Without inner dots, rows and columns can change places.
void transpose(Dots& dots);

// As in loops::Pipeline, if all operands are copied.
int lag_of(const Dots& dots, Instruction instruction, int stages);

// All that a value is made of, ascending and with itself; and of that, the loads at plain indices.
std::vector<ScalarId> ancestors_of(const Kernel& kernel, ScalarId value);
std::vector<ScalarId> plain_loads_of(const Kernel& kernel, ScalarId value);
// The load of bytes, if a half operand is nothing but that.
std::optional<ScalarId> bytes_behind(const Kernel& kernel, ScalarId value, DType type);
// Whether vectors of so many lanes along some axes are each one asynchronous copy of a load.
bool can_copy(const Kernel& kernel, ScalarId load, const std::vector<int>& axes, int lanes);

// Whether the kernel's parameters have room for so many maps.
bool has_room_for_maps(const Kernel& kernel, size_t count);
// A load as a tensor map, whose first two axes are given. `axes` receives all of them.
std::optional<loops::TensorMap> tensor_map_of(const Kernel& kernel, ScalarId load, const std::vector<int>& fast,
                                              const std::vector<int>& slow, std::vector<int>& axes);

}  // namespace kerf::cuda
