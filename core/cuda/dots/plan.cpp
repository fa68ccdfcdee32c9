#include "core/cuda/dots/plan.h"

#include <algorithm>
#include <utility>

#include "core/cuda/resources.h"
#include "core/kernel/parameters.h"
#include "core/loops/body.h"
#include "core/schedule/requirements.h"

namespace kerf::cuda {
namespace {

// One is written while slower warps still read the other.
constexpr int kComputedSlots = 2;

void find_groups(const Kernel& kernel, const Schedule& schedule, DotPlan& plan) {
  const Tiling& tiling = schedule.tiling;
  const Dots& dots = plan.dots;
  const int count = static_cast<int>(tiling.size());
  plan.rows = count - 3;
  plan.swept = count - 2;
  plan.columns = count - 1;
  require(count >= 4 && tiling[plan.batch].axis_set() == dots.batch && tiling[plan.rows].axis_set() == dots.rows &&
              tiling[plan.swept].axis_set() == dots.swept && tiling[plan.columns].axis_set() == dots.columns,
          "the groups must be the batch [{}], the terms of any inner dots, the rows [{}], the swept terms [{}] and the "
          "columns [{}], in that order",
          fmt::join(axes_in(dots.batch), ", "), fmt::join(axes_in(dots.rows), ", "),
          fmt::join(axes_in(dots.swept), ", "), fmt::join(axes_in(dots.columns), ", "));
  require(schedule.swept == plan.swept, "the dots sweep '{}'", tiling[plan.swept].name);
  plan.term_warps = static_cast<int>(tiling[plan.swept].product(Binding::kWarp));
  for (const Dot& dot : dots.inner) {
    const Groups terms = groups_along(tiling, kernel[dot.id].reduced);
    require(terms.size() == 1 && tiling[terms[0]].axis_set() == kernel[dot.id].reduced,
            "the terms of {} must be one group", describe(kernel, dot.id));
  }
}

OperandTile placed_tile(const Kernel& kernel, const Schedule& schedule, OperandTile tile) {
  const std::string name = describe(kernel, tile.value);
  const auto keep = std::ranges::find(schedule.keeps, tile.value, &Keep::value);
  require(keep != schedule.keeps.end() && keep->space() == Space::kShared && keep->changes_layout(),
          "{} is an operand of a dot, so it must be kept in shared by a layout", name);
  const SharedLayout& shared = keep->placement.shared;
  require(shared.pad == 0 && shared.skew == 0, "the tile of {} can have a swizzle, but no pad or skew", name);
  tile.layout = &schedule.layouts[keep->placement.layout].tiling;
  const Groups order = tile_order(schedule, keep->placement);
  Groups dealt;
  for (const Group& group : *tile.layout) dealt.push_back(find_group(schedule.tiling, group.name));
  require(std::ranges::is_permutation(order, Groups{tile.own, tile.depth}) && std::ranges::is_permutation(order, dealt),
          "the tile and the layout of {} must have the groups '{}' and '{}'", name, schedule.tiling[tile.own].name,
          schedule.tiling[tile.depth].name);
  tile.slow = order[0];
  tile.fast = order[1];
  tile.height = static_cast<int>(schedule.tiling[tile.slow].tile());
  tile.width = static_cast<int>(schedule.tiling[tile.fast].tile());
  tile.swizzle = shared.swizzle;
  return tile;
}

void choose_copies(const Kernel& kernel, const Schedule& schedule, OperandTile& tile) {
  const Group& fast = (*tile.layout)[find_group(*tile.layout, schedule.tiling[tile.fast].name)];
  const AxisSet slow = schedule.tiling[tile.slow].axis_set();
  const auto is_copied = [&](ScalarId load) { return can_copy(kernel, load, fast.axes, fast.vector()); };
  const Scalar& value = kernel[tile.value];
  if (value.op == Op::kLoad && value.storage_type() == tile.type && is_copied(tile.value)) tile.copied = tile.value;
  const std::optional<ScalarId> bytes = bytes_behind(kernel, tile.value, tile.type);
  if (bytes && fast.vector() == kMaxAccessBytes && schedule.instruction == Instruction::kMma && is_copied(*bytes)) {
    tile.copied = bytes;
    tile.is_widened = true;
    tile.type = kernel[*bytes].storage_type();
  }
  tile.slots = !tile.is_swept ? 1 : tile.is_copied() ? schedule.stages : std::min(kComputedSlots, schedule.stages);
  if (tile.is_copied() || !tile.is_swept || schedule.stages == 1) return;
  // The others are small, and found in L1.
  for (const ScalarId load : plain_loads_of(kernel, tile.value)) {
    if ((kernel[load].axes & slow) != 0 && is_copied(load)) tile.prefetched.push_back({load});
  }
}

void allocate(const Kernel& kernel, const Schedule& schedule, DotPlan& plan) {
  const auto take = [&](int64_t bytes) {
    return std::exchange(plan.shared_bytes, plan.shared_bytes + round_up(bytes, kSwizzlePeriod));
  };
  for (OperandTile& tile : plan.tiles) {
    const int64_t elements = int64_t{tile.height} * tile.width;
    tile.offset = take(elements * tile.slots * size_of(tile.type));
    for (PrefetchedLoad& raw : tile.prefetched)
      raw.offset = take(elements * schedule.stages * size_of(kernel[raw.load].storage_type()));
  }
  const int64_t sums = schedule.tiling[plan.rows].tile() * schedule.tiling[plan.columns].tile() * plan.term_warps;
  for (const Dot& dot : plan.dots.outer) {
    if (plan.term_warps > 1) plan.scratch.push_back(take(sums * accumulator_bytes(kernel, kernel[dot.id])));
  }
  plan.arrivals = plan.shared_bytes;
  if (schedule.has_tensor_copies) plan.shared_bytes += (schedule.stages + 1) * int64_t{sizeof(int64_t)};
}

}  // namespace

const OperandTile& DotPlan::tile_of(ScalarId value) const {
  return *std::ranges::find(tiles, value, &OperandTile::value);
}

DotPlan plan_dots(const Kernel& kernel, const Schedule& schedule) {
  OrRefusal<Dots> dots = find_dots(kernel);
  if (const auto* refusal = std::get_if<Refusal>(&dots)) throw Refusal(*refusal);
  DotPlan plan{std::get<Dots>(std::move(dots))};
  if (plan.dots.inner.empty() && plan.dots.rows != 0 && schedule.tiling.back().axis_set() == plan.dots.rows)
    transpose(plan.dots);
  find_groups(kernel, schedule, plan);
  const auto add = [&](ScalarId value, DType type, int own, int depth) {
    if (plan.dots.is_score[value]) return;
    const bool is_swept = own == plan.swept || depth == plan.swept;
    const OperandTile tile =
        placed_tile(kernel, schedule, {.value = value, .type = type, .own = own, .depth = depth, .is_swept = is_swept});
    if (std::ranges::count(plan.tiles, value, &OperandTile::value) == 0)
      choose_copies(kernel, schedule, plan.tiles.emplace_back(tile));
  };
  for (const Dot& dot : plan.dots.inner) {
    const int terms = groups_along(schedule.tiling, kernel[dot.id].reduced)[0];
    add(dot.left, dot.type, plan.rows, terms);
    add(dot.right, dot.type, plan.swept, terms);
  }
  for (const Dot& dot : plan.dots.outer) {
    add(dot.left, dot.type, plan.rows, plan.swept);
    add(dot.right, dot.type, plan.columns, plan.swept);
  }
  if (std::ranges::all_of(plan.tiles, &OperandTile::is_copied))
    plan.lag = lag_of(plan.dots, schedule.instruction, schedule.stages);
  allocate(kernel, schedule, plan);
  return plan;
}

void transpose(Dots& dots) {
  std::swap(dots.rows, dots.columns);
  for (Dot& dot : dots.outer) std::swap(dot.left, dot.right);
}

int lag_of(const Dots& dots, Instruction instruction, int stages) {
  // With fewer, a product that stays in flight would leave too few copies room to run ahead.
  constexpr int kLeastStages = 4;
  return instruction == Instruction::kWgmma && dots.inner.empty() && stages >= kLeastStages ? 1 : 0;
}

std::vector<ScalarId> ancestors_of(const Kernel& kernel, ScalarId value) {
  return cone_of(kernel, {}, {.holds = {value}});
}

std::vector<ScalarId> plain_loads_of(const Kernel& kernel, ScalarId value) {
  std::vector<ScalarId> loads = ancestors_of(kernel, value);
  std::erase_if(loads, [&](ScalarId id) { return kernel[id].op != Op::kLoad || !kernel[id].operands.empty(); });
  return loads;
}

std::optional<ScalarId> bytes_behind(const Kernel& kernel, ScalarId value, DType type) {
  const auto widens = [&](const Scalar& cast) { return is_float(cast.dtype) && size_of(cast.storage_type()) > 1; };
  while (kernel[value].op == Op::kCast && widens(kernel[value])) value = kernel[value].operands[0];
  const DType stored = kernel[value].storage_type();
  const bool is_bytes = kernel[value].op == Op::kLoad && size_of(stored) == 1 && stored != DType::kBool;
  return is_bytes && is_half(type) ? std::optional(value) : std::nullopt;
}

bool can_copy(const Kernel& kernel, ScalarId load, const std::vector<int>& axes, int lanes) {
  const Scalar& scalar = kernel[load];
  const Buffer& buffer = kernel.buffers[scalar.source];
  const int bytes = lanes * size_of(buffer.dtype);
  if (!scalar.operands.empty() || !scalar.mask.empty() || bytes < kLeastCopyBytes || bytes > kMaxAccessBytes)
    return false;
  if (lanes == 1) return true;
  const Index lane(Variable{.name = "lane", .extent = lanes});
  Flattening flattening;
  flattening.add_group(kernel, axes, Index(Variable{.name = "start", .extent = kernel.extent(axes)}, lanes), lane);
  return vectorize(flattening.apply(scalar.index), {}, lane, buffer.dtype, buffer.alignment).width == lanes;
}

bool has_room_for_maps(const Kernel& kernel, size_t count) {
  // With the padding before the first.
  constexpr int64_t kMapBytes = 128;
  return count <= loops::kMaxTensorMaps &&
         parameter_bytes_bound(kernel) + static_cast<int64_t>(count + 1) * kMapBytes <= kMaxParameterBytes;
}

std::optional<loops::TensorMap> tensor_map_of(const Kernel& kernel, ScalarId load, const std::vector<int>& fast,
                                              const std::vector<int>& slow, std::vector<int>& axes) {
  constexpr int64_t kStrideBytesBound = int64_t{1} << 40;
  const Scalar& scalar = kernel[load];
  if (scalar.op != Op::kLoad || !scalar.operands.empty() || !scalar.mask.empty() || scalar.index.digit_count() > 0 ||
      fast.size() != 1 || slow.size() != 1)
    return std::nullopt;
  axes = {fast[0], slow[0]};
  std::ranges::copy(axes_in(scalar.axes & ~axis_bit(fast[0]) & ~axis_bit(slow[0])), std::back_inserter(axes));
  const Buffer& buffer = kernel.buffers[scalar.source];
  loops::TensorMap map{.element_bytes = size_of(buffer.dtype), .offset = scalar.index.offset().value()};
  bool fits = axes.size() <= loops::kMaxTensorMapRank && buffer.alignment >= kMaxAccessBytes &&
              map.offset * map.element_bytes % kMaxAccessBytes == 0;
  for (const int axis : axes) {
    const int64_t stride = map.strides.emplace_back(scalar.index.stride_of(kernel.axis(axis)));
    const int64_t bytes = stride * map.element_bytes;
    fits = fits && map.extents.emplace_back(kernel.axes[axis].value()) <= INT32_MAX / 2 &&
           (axis == fast[0] ? stride == 1 : bytes > 0 && bytes < kStrideBytesBound && bytes % kMaxAccessBytes == 0);
  }
  return fits ? std::optional(map) : std::nullopt;
}

}  // namespace kerf::cuda
