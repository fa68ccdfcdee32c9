#include "core/cuda/dots/verify.h"

#include <algorithm>
#include <bit>
#include <set>

#include "core/cuda/dots/plan.h"
#include "core/schedule/requirements.h"

namespace kerf::cuda {
namespace {

using enum Binding;

// Everything within a tile is unrolled.
constexpr int64_t kMaxTileExtent = 1024;
constexpr int64_t kMaxPerThread = 512;
constexpr int kMaxStages = 16;
constexpr int kMaxTensorTile = 256;
// The most that ptxas asks for, beside the sums of one instruction.
constexpr int kRegistersBesideWgmma = 26;

// Whether the digits are some of `form`, in its order.
bool has_form(const Group& group, std::initializer_list<Binding> form) {
  const auto* next = form.begin();
  return std::ranges::all_of(group.digits, [&](const Digit& digit) {
    next = std::find(next, form.end(), digit.binding);
    if (next == form.end()) return false;
    ++next;
    return true;
  });
}

void check_tiling(const Kernel& kernel, const Schedule& schedule, const DotPlan& plan) {
  const Tiling& tiling = schedule.tiling;
  const Group& rows = tiling[plan.rows];
  const Group& swept = tiling[plan.swept];
  const Group& columns = tiling[plan.columns];
  require(has_form(tiling[plan.batch], {kBlock}), "'{}' may only have a block digit", tiling[plan.batch].name);
  for (int at = plan.batch + 1; at < plan.rows; ++at)
    require(has_form(tiling[at], {kUnroll}), "'{}' may only have an unroll digit", tiling[at].name);
  require(has_form(rows, {kBlock, kWarp, kUnroll, kThread}) && rows.product(kThread) == kQuads,
          "the digits of '{}' must be block warp unroll thread({})", rows.name, kQuads);
  require(has_form(swept, {kSerial, kBlock, kWarp, kUnroll}) && swept.loops() && swept.digits[0].extent == kOpen,
          "the digits of '{}' must be serial(*) block warp unroll", swept.name);
  require(!swept.has(kWarp) ||
              (!swept.has(kBlock) && plan.dots.inner.empty() && schedule.instruction != Instruction::kWgmma),
          "warps may share '{}' only if no blocks do, and there are no scores and no wgmma", swept.name);
  require(has_form(columns, {kBlock, kWarp, kUnroll, kThread, kVector}) && columns.product(kThread) == kQuad &&
              (plan.dots.outer.empty() || columns.vector() == kPair || columns.vector() == kPair * kQuad),
          "the digits of '{}' must be block warp unroll thread({}), and vector({}) or vector({})", columns.name, kQuad,
          kPair, kPair * kQuad);
  require(columns.is_peeled || kernel.elements(columns.axis_set()) % columns.vector() == 0,
          "the vector of '{}' must divide its extent, unless the group is peeled", columns.name);
  require(plan.dots.inner.empty() || (!columns.has(kWarp) && swept.tile() % kFragmentExtent == 0),
          "a warp keeps whole rows of scores, so '{}' may have no warp digit, and the tile of '{}' is a multiple of {}",
          columns.name, swept.name, kFragmentExtent);
  for (const Group& group : tiling) {
    require(group.tile() <= kMaxTileExtent, "a tile of '{}' may have at most {} elements", group.name, kMaxTileExtent);
    require(!group.anchor && group.shortest == 0 && (!group.is_peeled || (&group == &columns && group.vector() > 1)),
            "beside dots, only the columns' vector can be peeled, at nothing, and no group has a 'shortest'");
  }
  const int64_t sums = std::ssize(plan.dots.outer) * columns.unroll() * columns.vector() +
                       std::ssize(plan.dots.inner) * swept.tile() / kQuad;
  require(sums * rows.unroll() <= kMaxPerThread && thread_count(tiling) <= kMaxBlockThreads,
          "a thread may have at most {} sums, and a block {} threads", kMaxPerThread, kMaxBlockThreads);
}

void check_tile(const Kernel& kernel, const Schedule& schedule, const OperandTile& tile) {
  const std::string name = describe(kernel, tile.value);
  const int bytes = size_of(tile.type);
  for (const Group& group : *tile.layout) {
    const bool is_fast = group.name == schedule.tiling[tile.fast].name;
    require(has_form(group, {kUnroll, kThread, kVector}) && group.tile() == (is_fast ? tile.width : tile.height),
            "in the layout of {}, '{}' must be unroll thread vector, and cover its tile", name, group.name);
    require(std::has_single_bit<unsigned>(group.vector()) &&
                group.vector() * bytes <= (is_fast ? kMaxAccessBytes : bytes) &&
                kernel.elements(group.axis_set()) % group.vector() == 0,
            "the vector of {} must lie along its tile's rows, divide the extent, and have at most {} bytes", name,
            kMaxAccessBytes);
  }
  const int threads = thread_count(*tile.layout);
  require(threads <= thread_count(schedule.tiling) && tile.elements() / threads <= kMaxPerThread,
          "the layout of {} must have at most the block's threads, and give each at most {} elements", name,
          kMaxPerThread);
  require((tile.swizzle == 0 || tile.swizzle == 32 || tile.swizzle == 64 || tile.swizzle == 128) &&
              tile.width * bytes % std::max(tile.swizzle, kMaxAccessBytes) == 0,
          "the swizzle of {} must be 32, 64 or 128, and divide its rows of {} bytes", name, tile.width * bytes);
  if (!schedule.has_tensor_copies) return;
  std::vector<int> axes;
  require(tile.is_copied() && tile.height <= kMaxTensorTile &&
              tensor_map_of(kernel, tile.value, schedule.tiling[tile.fast].axes, schedule.tiling[tile.slow].axes, axes),
          "a tensor copy needs {} to be a plain load, with aligned strides and a tile of at most {} rows", name,
          kMaxTensorTile);
}

void check_instruction(const Kernel& kernel, const Schedule& schedule, const DotPlan& plan, const Target& target) {
  const std::string_view name = name_of(schedule.instruction);
  const Group& rows = schedule.tiling[plan.rows];
  const Group& columns = schedule.tiling[plan.columns];
  const bool is_wgmma = schedule.instruction == Instruction::kWgmma;
  require(!schedule.has_tensor_copies || (is_wgmma && has_room_for_maps(kernel, plan.tiles.size())),
          "tensor copies feed only wgmma, with at most {} operands and room among the parameters",
          loops::kMaxTensorMaps);
  for (const OperandTile& tile : plan.tiles) {
    const int64_t depth = schedule.tiling[tile.depth].unroll() * int64_t{size_of(tile.type)};
    require(is_narrow(tile.type) ? schedule.instruction != Instruction::kFma : !is_wgmma, "{} does not multiply {}",
            name, name_of(tile.type));
    require(depth % (is_narrow(tile.type) ? kFragmentBytes : kMaxAccessBytes) == 0,
            "a warp's tile of '{}' is no whole number of steps of {}", schedule.tiling[tile.depth].name, name);
    require(size_of(tile.type) > 1 || tile.is_widened || !tile.is_transposed(),
            "{} has bytes, so its terms must be contiguous", describe(kernel, tile.value));
    require(!is_wgmma || tile.swizzle > 0, "wgmma needs {} to be swizzled", describe(kernel, tile.value));
  }
  if (schedule.instruction == Instruction::kFma) return;
  require(rows.unroll() * kQuads % kFragmentExtent == 0 &&
              (plan.dots.outer.empty() || columns.unroll() * kQuad * columns.vector() % kFragmentExtent == 0),
          "a warp's tile must be whole fragments of {0} x {0}", kFragmentExtent);
  if (!is_wgmma) return;
  require(target.compute_capability == 90, "only compute capability 9.0 has wgmma");
  const int64_t widest = std::max(plan.dots.inner.empty() ? 0 : schedule.tiling[plan.swept].tile(), columns.tile());
  const int64_t needed = std::min<int64_t>(std::bit_floor<uint64_t>(widest), kWidestWgmma) / 2 + kRegistersBesideWgmma;
  require(target.registers_per_thread(thread_count(schedule.tiling), std::max(schedule.blocks_per_sm, 1)) >= needed,
          "wgmma cannot spill, so the blocks of a multiprocessor must leave a thread {} registers", needed);
  require(rows.unroll() * kQuads == kFragmentExtent && !columns.has(kWarp) &&
              thread_count(schedule.tiling) % kWarpgroup == 0,
          "for wgmma, '{}' must have warps in fours and unroll(2), and '{}' no warps", rows.name, columns.name);
}

}  // namespace

int64_t check_dots(const Kernel& kernel, const Schedule& schedule, const Target& target) {
  require(schedule.tiled_stores.empty() && schedule.finish < 0 && schedule.prefetch < 0,
          "beside dots, there is no store, finish or prefetch line");
  require(schedule.stages <= kMaxStages, "there may be at most {} stages", kMaxStages);
  const DotPlan plan = plan_dots(kernel, schedule);
  check_tiling(kernel, schedule, plan);
  std::set<const Tiling*> used;
  for (const OperandTile& tile : plan.tiles) {
    check_tile(kernel, schedule, tile);
    used.insert(tile.layout);
  }
  require(plan.tiles.size() == schedule.keeps.size() && used.size() == schedule.layouts.size(),
          "beside dots, only their operands are kept, and every layout is for one of those");
  check_instruction(kernel, schedule, plan, target);
  return plan.shared_bytes;
}

}  // namespace kerf::cuda
