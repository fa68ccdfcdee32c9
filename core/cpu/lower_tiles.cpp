// Kernels without reductions: one pass, and around it the tiles that are turned over.
#include <algorithm>

#include "core/cpu/tasks.h"

namespace kerf::cpu {
namespace {

using loops::Block;

class TileLowering : TaskLowering {
 public:
  using TaskLowering::TaskLowering;

  void lower() {
    add_tasks("tiles", schedule_.tiling, [&] { return lower_task(); });
  }

 private:
  Block lower_task() {
    std::vector<int> direct;
    for (int id = 0; id < std::ssize(kernel_.stores); ++id) {
      if (std::ranges::count(schedule_.staged_stores, id) == 0) direct.push_back(id);
    }
    Pass pass = pass_with(nest_.outer, direct);
    prepare_stages(pass);
    if (!transposes(schedule_)) return descend(pass, nest_.outer);
    const auto tile = nest_.outer.end() - 2;
    return walk_all({nest_.outer.begin(), tile}, with_transposes(std::move(pass), tile[0], tile[1]));
  }

  // What runs across the tile is transposed into scratch before the pass, or out of it afterwards.
  Block with_transposes(Pass pass, int across, int along) {
    Block block;
    const auto length_of = [&](const Coordinates::Digits& side) {
      Index length = new_variable(names_, side.group.name + "_length", side.group.tile() + 1);
      block.push_back({loops::Clip{length, side.extent + side.tile_start * -1, side.group.tile()}});
      return length;
    };
    const Index height = length_of(digits(across));
    const Index width = length_of(digits(along));
    const Size pitch = digits(along).group.tile();
    const Index in_tile = coordinates_->in_tile(across) * pitch + coordinates_->in_tile(along);
    const auto stride_of = [&](const Index& offset) {
      return *crossing_stride(kernel_, offset, digits(across).group.axes[0], digits(along).group.axes[0]);
    };
    const auto corner_of = [&](int buffer, const Index& offset) {
      Index corner = coordinates_->flattening().apply(offset).substitute(coordinates_->lane({along}), 0);
      for (const int side : {across, along}) corner = corner.substitute(digits(side).position, digits(side).tile_start);
      return loops::Address{scope_.buffer_names[buffer], kernel_.buffers[buffer].dtype, corner};
    };

    for (const Keep& keep : schedule_.keeps) {
      const Scalar& load = kernel_[keep.value];
      const Place& tile = scope_.shared[keep.value] =
          declare_scratch(keep.value, "_tile", load.storage_type(), in_tile, block);
      block.push_back({loops::Transpose{
          {tile.memory, tile.dtype}, pitch, corner_of(load.source, load.index), stride_of(load.index), width, height}});
    }
    Block exits;
    for (const int id : schedule_.staged_stores) {
      const Store& store = kernel_.stores[id];
      const Place tile = declare_scratch(store.value, "_tile", kernel_.buffers[store.buffer].dtype, in_tile, block);
      pass.writes.emplace_back(store.value, tile);
      exits.push_back({loops::Transpose{corner_of(store.buffer, store.offset),
                                        stride_of(store.offset),
                                        {tile.memory, tile.dtype},
                                        pitch,
                                        height,
                                        width}});
    }
    append(block, descend(pass, {across, along}));
    append(block, std::move(exits));
    return block;
  }
};

}  // namespace

void lower_tiles(const Kernel& kernel, const Schedule& schedule, loops::Function& function) {
  TileLowering(kernel, schedule, function).lower();
}

}  // namespace kerf::cpu
