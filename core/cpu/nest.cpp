#include "core/cpu/nest.h"

#include <algorithm>
#include <bit>

#include "core/cpu/fission.h"
#include "core/kernel/accumulators.h"
#include "core/kernel/sweeps.h"
#include "core/loops/passes.h"

namespace kerf::cpu {
namespace {

using Digits = Coordinates::Digits;
using loops::Block;

// The arrays of shorter rows are this long too, so that they share code.
constexpr int64_t kLeastScratch = 1024;

// Whether the code may rely on steps to leave nothing over. A loop over what tiles leave costs next to nothing, so
// an extent that may grow gets one.
bool is_covered_by(const Digits& digits, int64_t step) {
  return divides(step, digits.extent) && (step == digits.group.vector() || !digits.extent.is_linear());
}

// The part of the extent that whole steps cover.
Size covered(const Digits& digits, int64_t step) {
  return is_covered_by(digits, step) ? digits.extent : digits.extent / step * step;
}

// `body` with a name for an index.
Block where(const Index& name, const Index& value, Block body) {
  if (name != 0) body.insert(body.begin(), {loops::Let{name, value}});
  return body;
}

Block at_each_step(const Digits& digits, const Index& steps, const Block& body) {
  Block step = where(digits.position, digits.tile_start + digits.unroll * digits.group.vector(), body);
  const bool unrolled = steps.terms().empty() && steps.offset().is_constant() && steps.max() <= kMaxUnrolled;
  return loops::only({loops::For{digits.unroll, 0, steps, 1, unrolled ? loops::For::kUnrolled : loops::For::kSerial,
                                 std::move(step)}});
}

// The lanes that whole vectors leave.
Block tail(const Digits& digits, const Block& body) {
  if (is_covered_by(digits, digits.group.vector())) return {};
  const Size begin = covered(digits, digits.group.vector());
  const Size lanes = digits.extent - begin;
  return loops::guarded(
      lanes.is_dynamic() ? Mask{{0, lanes}} : Mask(),
      where(digits.position, begin, loops::only({loops::For{digits.lane, 0, lanes, 1, loops::For::kLanes, body}})));
}

// What is left over belongs to the last block.
Block in_last_block(const Digits& digits, Block body) {
  if (body.empty()) return body;
  Mask is_last;
  if (!digits.group.is_whole()) is_last = {{digits.block, digits.blocks - 1, false}};
  return loops::only({loops::If{std::move(is_last), std::move(body)}});
}

// A loop over the tiles of a block's share of the whole steps, still without its body.
loops::For share_of(const Digits& digits, int64_t step, const Index& counter, Names& names, Block& block) {
  const Group& group = digits.group;
  if (group.is_whole()) return {counter, 0, covered(digits, step), group.tile()};
  const bool is_dynamic = group.any_blocks || digits.extent.is_dynamic();
  const int64_t tiles = ceil_div(ceil_div(digits.extent.value(), digits.blocks.value()), group.tile());
  // Sweeps with other tiles have other shares, also in a call in which they are equal.
  const Size share =
      Size::symbol(fmt::format("{}.share{}", group.name, group.tile()), tiles * group.tile(), is_dynamic);
  const Index end = new_variable(names, group.name + "_end", digits.extent + 1);
  block.push_back({loops::Clip{end, digits.block * share + share, covered(digits, step)}});
  return {counter,
          digits.block * share,
          end,
          group.tile(),
          loops::For::kSerial,
          {},
          Size::symbol("tiles", tiles, is_dynamic)};
}

Block walk_share(const Digits& digits, Names& names, const Block& body, Block per_tile, const Digits* jammed) {
  const auto inside = [&](const Block& steps) { return jammed != nullptr ? walk(*jammed, names, steps) : steps; };
  const Group& group = digits.group;
  const int64_t tile = group.tile();
  Block block;
  loops::For tiles = share_of(digits, tile, start_of_tile(digits), names, block);
  tiles.body = std::move(per_tile);
  append(tiles.body, inside(group.unroll() > 1 ? at_each_step(digits, group.unroll(), body) : body));
  if (digits.extent.is_linear() || !at_most(digits.extent, tile - 1)) block.push_back({std::move(tiles)});

  Block rest;
  if (group.unroll() > 1 && !is_covered_by(digits, tile)) {
    rest.push_back({loops::For{digits.position, covered(digits, tile), covered(digits, group.vector()), group.vector(),
                               loops::For::kSerial, inside(body), group.unroll()}});
  }
  append(rest, tail(digits, body));
  if (!rest.empty()) append(block, in_last_block(digits, where(digits.unroll, 0, std::move(rest))));
  return block;
}

Block walk_strip(const Digits& digits, Names& names, const Block& body) {
  const Group& group = digits.group;
  const bool is_short = group.is_whole() && group.unroll() <= kMaxUnrolled;
  const Size vectors = is_short ? Size(digits.extent.value() / group.vector()) : digits.extent / group.vector();
  const Index left = vectors + digits.block * -group.unroll();
  Block block;
  if (group.unroll() == 1) {
    const bool has_tail = !is_covered_by(digits, group.vector());
    block = loops::only({loops::If{has_tail ? Mask{{digits.block, vectors}} : Mask(),
                                   where(digits.position, digits.tile_start, body)}});
  } else if (group.is_whole() || divides(group.tile(), digits.extent)) {
    block = at_each_step(digits, group.is_whole() ? vectors : group.unroll(), body);
  } else {
    const Index steps = new_variable(names, group.name + "_steps", group.unroll() + 1);
    block.push_back({loops::Clip{steps, left, group.unroll()}});
    append(block, at_each_step(digits, steps, body));
  }
  if (Block rest = tail(digits, body); !rest.empty()) {
    append(block, in_last_block(digits, where(digits.unroll, left, std::move(rest))));
  }
  return block;
}

}  // namespace

int vector_bytes(InstructionSet set) {
  return set == InstructionSet::kAvx512 ? 64 : set == InstructionSet::kAvx2 ? 32 : 16;
}

std::vector<int> legal_lanes(const Kernel& kernel, InstructionSet set) {
  // The portable form leaves wide vectors to the compiler. The others give floats to single instructions.
  const bool doubles = std::ranges::count(kernel.scalars, DType::kF64, &Scalar::dtype) > 0;
  const int most = set == InstructionSet::kPortable ? 16 : vector_bytes(set) / (doubles ? 8 : 4);
  std::vector<int> lanes;
  for (int count = 4; count <= most; count *= 2) lanes.push_back(count);
  return lanes;
}

Nest::Nest(const Kernel& kernel, const Schedule& schedule) : swept_axes(kerf::swept_axes(kernel, schedule)) {
  for (int at = 0; at < std::ssize(schedule.tiling); ++at) {
    const Group& group = schedule.tiling[at];
    const bool is_swept = (group.axis_set() & swept_axes) != 0;
    (is_swept ? swept : swept.empty() ? outer : strip).push_back(at);
    if (is_swept) parts = (Size(parts) * group.block_count(kernel)).value();
    is_split = is_split || parts > 1 || (is_swept && group.any_blocks);
  }
}

bool transposes(const Schedule& schedule) {
  return !schedule.tiled_stores.empty() || std::ranges::count(schedule.keeps, Space::kStack, &Keep::space) > 0;
}

std::optional<Size> crossing_stride(const Kernel& kernel, const Index& offset, int across, int along) {
  Size stride = offset.coefficient_of(kernel.axis(along));
  const Index rest = offset + kernel.axis(across) * -1 + kernel.axis(along) * (stride * -1);
  bool looks_up = false;
  rest.for_each_variable([&](const Variable& variable) { looks_up |= variable.role == Variable::Role::kScalar; });
  if (looks_up || stride == 0 || (axes_of(rest) & (axis_bit(across) | axis_bit(along))) != 0) return std::nullopt;
  return stride;
}

// Padded, or the rows of a wide tile would crowd into a few sets of the first-level cache.
int64_t tile_pitch(const Group& along) { return along.tile() + along.tile() / 128 * 16; }

int64_t scratch_elements(const Kernel& kernel, const Schedule& schedule) {
  const Tiling& tiling = schedule.tiling;
  if (schedule.swept < 0) return tiling.size() < 2 ? 0 : tiling[tiling.size() - 2].tile() * tile_pitch(tiling.back());
  const Nest nest(kernel, schedule);
  const auto row = static_cast<int64_t>(std::bit_ceil<uint64_t>(kernel.elements(nest.swept_axes)));
  return std::max(std::min<int64_t>(row, INT32_MAX) * (nest.strip.empty() ? 1 : tiling.back().tile()), kLeastScratch);
}

int64_t stack_bytes(const Kernel& kernel, const Schedule& schedule) {
  const int64_t scratch = scratch_elements(kernel, schedule);
  int64_t bytes = 0;
  for (const Keep& keep : schedule.keeps)
    bytes += keep.space() == Space::kStack ? scratch * size_of(kernel[keep.value].dtype) : 0;
  for (const TiledStore& tiled : schedule.tiled_stores)
    bytes += scratch * size_of(kernel[kernel.stores[tiled.store].value].dtype);
  if (!schedule.splits.empty())
    bytes += int64_t{kernel.size()} * kFissionSteps * schedule.tiling.back().vector() * size_of(DType::kF64);
  if (schedule.swept < 0) return bytes;
  // Any value that a sweep does not vary may get an array, and a reduction one for each level of its chain.
  const AxisSet swept = swept_axes(kernel, schedule);
  const int levels = 1 + static_cast<int>(std::bit_width<uint64_t>(kernel.elements(swept)) /
                                          std::bit_width<uint64_t>(loops::kMaxChain / 2));
  for (const Scalar& scalar : kernel.scalars) {
    const int64_t element = accumulates(scalar.op) ? levels * kCpuAccumulatorGrowth * accumulator_bytes(kernel, scalar)
                            : (scalar.axes & swept) == 0 && scalar.axes != 0 ? std::max(size_of(scalar.dtype), 4)
                                                                             : 0;
    bytes += element * schedule.tiling.back().tile();
  }
  return bytes;
}

Block walk(const Digits& digits, Names& names, const Block& body, Block per_tile, const Digits* jammed) {
  if (body.empty()) return {};
  if (digits.group.loops()) return walk_share(digits, names, body, std::move(per_tile), jammed);
  append(per_tile, walk_strip(digits, names, body));
  return per_tile;
}

Block walk_split(const Digits& digits, Names& names, const std::vector<Block>& parts, Block per_tile) {
  const Group& group = digits.group;
  Block block;
  loops::For tiles = share_of(digits, group.vector(), digits.tile_start, names, block);
  Index steps = group.unroll();
  if (!is_covered_by(digits, group.tile())) {
    steps = new_variable(names, group.name + "_steps", group.unroll() + 1);
    per_tile.push_back({loops::Clip{steps, (tiles.end + digits.tile_start * -1) / group.vector(), group.unroll()}});
  }
  Block all;
  for (const Block& part : parts) {
    append(per_tile, at_each_step(digits, steps, part));
    append(all, part);
  }
  tiles.body = std::move(per_tile);
  block.push_back({std::move(tiles)});
  if (Block rest = tail(digits, all); !rest.empty())
    append(block, in_last_block(digits, where(digits.unroll, 0, std::move(rest))));
  return block;
}

const Index& start_of_tile(const Digits& digits) {
  return digits.group.unroll() > 1 || !digits.group.loops() ? digits.tile_start : digits.position;
}

}  // namespace kerf::cpu
