#include <algorithm>
#include <unordered_map>

#include "emulator/decode/opcodes.h"
#include "emulator/machine/state.h"

namespace kerf::emu {
namespace {

struct Readers {
  Handler narrow, wide;
};

template <class Function, class T>
void read_register(Warp& warp, const Step& step, LaneMask mask) {
  write_lanes<T>(warp, step.slots[0], mask, [&](T* out) {
    if constexpr (std::is_invocable_v<Function, const Warp&, int>) {
      for (int lane = 0; lane < kLanes; ++lane) out[lane] = Function{}(warp, lane);
    } else {
      std::fill_n(out, kLanes, Function{}(warp));
    }
  });
}

// From a function of the warp, or of the warp and the lane.
template <class Function>
Readers from(Function) {
  return {read_register<Function, uint32_t>, read_register<Function, uint64_t>};
}

const Launch& launch_of(const Warp& warp) { return warp.block.grid.launch; }

std::unordered_map<std::string_view, Readers> make_table() {
  const Readers zero = from([](const Warp&) { return 0; }), one = from([](const Warp&) { return 1; });
  const Readers block_x = from([](const Warp& w) { return w.block.index.x; });
  const Readers block_y = from([](const Warp& w) { return w.block.index.y; });
  const Readers block_z = from([](const Warp& w) { return w.block.index.z; });
  const Readers grid_x = from([](const Warp& w) { return launch_of(w).grid.x; });
  const Readers grid_y = from([](const Warp& w) { return launch_of(w).grid.y; });
  const Readers grid_z = from([](const Warp& w) { return launch_of(w).grid.z; });
  // Time moves on only when it is read, which is enough to end a loop that waits for it.
  const Readers clock = from([](const Warp& w) { return w.block.grid.clock += 1024; });
  return {
      {"%tid.x", from([](const Warp& w, int lane) { return w.thread_index[0][lane]; })},
      {"%tid.y", from([](const Warp& w, int lane) { return w.thread_index[1][lane]; })},
      {"%tid.z", from([](const Warp& w, int lane) { return w.thread_index[2][lane]; })},
      {"%ntid.x", from([](const Warp& w) { return launch_of(w).block.x; })},
      {"%ntid.y", from([](const Warp& w) { return launch_of(w).block.y; })},
      {"%ntid.z", from([](const Warp& w) { return launch_of(w).block.z; })},
      {"%ctaid.x", block_x},
      {"%ctaid.y", block_y},
      {"%ctaid.z", block_z},
      {"%nctaid.x", grid_x},
      {"%nctaid.y", grid_y},
      {"%nctaid.z", grid_z},
      {"%laneid", from([](const Warp&, int lane) { return lane; })},
      {"%lanemask_eq", from([](const Warp&, int lane) { return lane_bit(lane); })},
      {"%lanemask_lt", from([](const Warp&, int lane) { return lane_bit(lane) - 1; })},
      {"%lanemask_le", from([](const Warp&, int lane) { return 2 * lane_bit(lane) - 1; })},
      {"%lanemask_ge", from([](const Warp&, int lane) { return -lane_bit(lane); })},
      {"%lanemask_gt", from([](const Warp&, int lane) { return -(2 * lane_bit(lane)); })},
      {"%warpid", from([](const Warp& w) { return w.index; })},
      {"%nwarpid", from([](const Warp&) { return 64; })},
      {"%smid", from([](const Warp& w) { return w.block.position % launch_of(w).multiprocessors; })},
      {"%nsmid", from([](const Warp& w) { return launch_of(w).multiprocessors; })},
      {"%gridid", one},
      {"%clock", clock},
      {"%clock64", clock},
      {"%globaltimer", clock},
      {"%globaltimer_lo", clock},
      {"%dynamic_smem_size", from([](const Warp& w) { return launch_of(w).dynamic_shared_bytes; })},
      {"%total_smem_size", from([](const Warp& w) {
         return w.block.grid.program.static_shared_bytes + launch_of(w).dynamic_shared_bytes;
       })},
      {"%envreg1", from([](const Warp& w) { return w.block.grid.workspace >> 32; })},
      {"%envreg2", from([](const Warp& w) { return w.block.grid.workspace; })},
      {"%reserved_smem_offset_1", zero},  // The scratch space of cooperative groups.
      // Each block is a cluster of its own.
      {"%clusterid.x", block_x},
      {"%clusterid.y", block_y},
      {"%clusterid.z", block_z},
      {"%nclusterid.x", grid_x},
      {"%nclusterid.y", grid_y},
      {"%nclusterid.z", grid_z},
      {"%cluster_ctarank", zero},
      {"%cluster_nctarank", one},
  };
}

}  // namespace

Handler special_register(std::string_view name, bool wide) {
  static const auto kTable = make_table();
  const auto found = kTable.find(name);
  if (found == kTable.end()) return nullptr;
  return wide ? found->second.wide : found->second.narrow;
}

}  // namespace kerf::emu
