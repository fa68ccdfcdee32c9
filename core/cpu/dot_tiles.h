// The tiles of a task that has dots: where they lie, the loops over one, its operands, and their product.
#pragma once

#include "core/cpu/dot_nest.h"
#include "core/cpu/tasks.h"

namespace kerf::cpu {

class DotTiles : protected TaskLowering {
 protected:
  DotTiles(const Kernel& kernel, const Schedule& schedule, loops::Function& function);

  // The current tile along one side.
  struct Span {
    Index start;
    Index length;
  };

  // Rows that are contiguous, and `stride` elements apart.
  struct Tile {
    loops::Pointer corner;
    Size stride;

    loops::Pointer at(const Index& row, const Index& column = 0) const {
      return {corner.memory, corner.offset + row * stride + column};
    }
  };

  // The variables of two loops over a tile. The inner one takes vectors.
  struct Walk {
    int slow = 0;
    int fast = 0;
    Coordinates coordinates;
    // From the tile's corner. `lane` is 0 if there are no vectors.
    Index row;
    Index column;
    Index lane;
  };

  // As add_grid(). The body is for one element of the batch. It finds the spans of the sides that have a task for each
  // tile.
  void add_tile_grid(const std::string& name, const Tiling& tiling, const std::function<loops::Block()>& make_body);

  Walk walk_of(int slow, int fast, bool has_vectors = true);
  loops::Block for_rows(const Walk& walk, loops::Block row) const;
  // Runs a body along one row, with what does not vary ahead of the loop.
  loops::Block along_row(const Walk& walk, Body body, bool unrolls = false);
  static Place place_in(const Tile& tile, const Walk& walk, DType dtype);
  Tile declare_tile(ScalarId id, std::string_view suffix, int64_t rows, int side, loops::Block& block);

  // Adds the grid that computes the shared operands, if there are any.
  void share_operands();
  std::string declare_workspace(ScalarId id, std::string_view suffix, const loops::Type& type, int64_t bytes);
  // Finds the operands' current tiles, and packs those that are kept: the ones that lie along the swept side, or the
  // others.
  loops::Block prepare_operands(bool swept);
  // Of dots with the same rows and the same wide side. `scores` are the left operands, if the dots have such.
  // `earlier` counts the terms that `results` hold.
  loops::Block multiply(const std::vector<TileProduct>& products, const std::vector<Tile>& results,
                        const std::vector<Tile>& scores, const Index& earlier);

  const DotNest dots_;
  std::vector<Span> spans_;
  // The part of the swept side that the task walks.
  Index swept_begin_;
  Index swept_end_;

 private:
  // Of a tensor, each with so many cache lines.
  struct Runs {
    loops::Pointer first;
    Size bytes_apart;
    int64_t count = 0;
    int64_t lines = 0;
  };

  loops::Pointer corner_of(ScalarId load, int slow, const Index& down, int fast, const Index& along);
  Tile shared_tile(ScalarId id) const;
  loops::Block pack(const DotOperand& operand, const Tile& tile);
  loops::Block pack_turned(const DotOperand& operand, const Tile& packed);
  loops::Pointer block_of(const DotOperand& operand, const Tile& tile, const Index& first) const;
  int64_t blocks_along(int side, int step) const;
  loops::Call multiply_block(const TileProduct& product, const Tile& result, const Tile& left, const Index& row,
                             const Index& column, const Index& earlier, loops::Block& ahead);
  std::optional<Runs> runs_of_next_tile(const DotOperand& operand, loops::Block& block);

  std::vector<Tile> operand_tiles_;
  std::map<ScalarId, std::string> workspaces_;
  // Before those of the walks, which all use the same few.
  std::optional<Names> names_before_walks_;
};

}  // namespace kerf::cpu
