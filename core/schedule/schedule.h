// How a kernel runs: plain data, which prints and parses (docs/reference/schedules.md). A verifier says whether it is
// legal.
#pragma once

#include "core/schedule/group.h"

namespace kerf {

// Another way to deal out the threads of a block, over some of the tiling's groups.
struct ThreadLayout {
  std::string name;
  Tiling tiling;
  bool operator==(const ThreadLayout&) const = default;
};

// Where the elements of a block's tile lie in shared memory.
struct SharedLayout {
  // The names of groups, the fastest last. Without any, it is the order of the thread layout.
  std::vector<std::string> order;
  // `pad` slots are skipped after every `period`, or with 0 after every row.
  int pad = 0;
  int64_t period = 0;
  // Each row is rotated by this many slots more than the one before.
  int skew = 0;
  // Of a dot's operand: the tile is cut into panels whose rows have so many bytes, and each row permutes its 16-byte
  // chunks in a way of its own.
  int swizzle = 0;
  bool operator==(const SharedLayout&) const = default;
};

// The stack is a CPU's, and registers and shared memory are a GPU's.
enum class Space : uint8_t { kRecompute, kRegister, kShared, kStack };
std::string_view name_of(Space space);

struct Placement {
  Space space = Space::kRecompute;
  // Among the schedule's layouts: the threads that compute a kept value, or write a store. -1 is the tiling itself.
  int layout = -1;
  SharedLayout shared;
  bool operator==(const Placement&) const = default;
};

// Where a value is between its computation and its uses: in later sweeps, or with a layout, in other threads.
struct Keep {
  ScalarId value = 0;
  Placement placement;

  Space space() const { return placement.space; }
  bool changes_layout() const { return placement.layout >= 0; }
  bool operator==(const Keep&) const = default;
};

// A store whose value passes through a tile on its way out.
struct TiledStore {
  int store = 0;
  Placement placement;
  bool operator==(const TiledStore&) const = default;
};

// What multiplies the tiles of a GPU's dots.
enum class Instruction : uint8_t { kFma, kMma, kWgmma };
std::string_view name_of(Instruction instruction);

struct Schedule {
  std::string scheduler;
  // Whether it is for the kernel with online statistics.
  bool online = false;
  bool wide_index = false;
  Tiling tiling;
  // A group that is reduced, or -1. The reductions over it part one sweep from the next.
  int swept = -1;
  std::vector<Keep> keeps;
  std::vector<TiledStore> tiled_stores;

  // Only on a GPU.

  // Promised to the compiler as launch bounds, which cap the registers. 0 promises nothing.
  int blocks_per_sm = 0;
  std::vector<ThreadLayout> layouts;
  // The layout under which the whole grid finishes the outer reductions, or -1.
  int finish = -1;
  Instruction instruction = Instruction::kFma;
  // The turns of the swept loop whose operands have room in shared memory at once.
  int stages = 1;
  // The blocks go down so many tiles of rows before they take the next tile of columns.
  int band = 1;
  // Whether a tile is copied by one instruction, and not by all threads.
  bool has_tensor_copies = false;

  // Only on a CPU.

  // Each of these values ends a loop: it is computed for several vectors before any of them is used.
  std::vector<ScalarId> splits;
  // Whether whole vectors are stored past the caches.
  bool streams = false;
  // The sweep during which the next row is fetched, or -1.
  int prefetch = -1;

  bool operator==(const Schedule&) const = default;
};

// Of all the groups that are swept together with `schedule.swept`.
AxisSet swept_axes(const Kernel& kernel, const Schedule& schedule);

}  // namespace kerf
