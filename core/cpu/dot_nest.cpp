#include "core/cpu/dot_nest.h"

#include <algorithm>
#include <utility>

#include "core/kernel/accumulators.h"
#include "core/loops/passes.h"
#include "core/loops/vectorize.h"

namespace kerf::cpu {
namespace {

// A cache line of floats, and the most lanes.
constexpr int kLineElements = 16;

Side side_of(const Group& group) {
  return {group.name, group.axes, group.tile(), static_cast<int>(group.product(Binding::kUnroll))};
}

bool keeps_every_value(const Kernel& kernel, const Scalar& cast) {
  const DType from = kernel[cast.operands[0]].storage_type();
  const DType to = cast.storage_type();
  return is_float(to) && size_of(to) > size_of(from) &&
         (is_float(from) || (size_of(from) == 1 && from != DType::kBool));
}

}  // namespace

int64_t padded_length(int64_t length) {
  length = round_up(length, kLineElements);
  return length % (8 * kLineElements) == 0 ? length + kLineElements : length;
}

DotNest::DotNest(const Kernel& kernel, const Schedule& schedule, Dots found)
    : dots(std::move(found)), lanes(schedule.tiling.back().vector()) {
  const Tiling& tiling = schedule.tiling;
  const Group& swept = tiling.end()[-2];
  sides = {side_of(tiling[1]), side_of(swept), side_of(tiling.back())};
  parts = swept.block_count(kernel);
  share = ceil_div(ceil_div(kernel.elements(dots.swept), swept.tile()), parts) * swept.tile();
  if (dots.inner.empty() && tiling[1].axis_set() != dots.rows) {
    std::swap(dots.rows, dots.columns);
    for (Dot& dot : dots.outer) std::swap(dot.left, dot.right);
  }

  const auto add_operand = [&](DotOperand operand) {
    const auto keep = std::ranges::find(schedule.keeps, operand.id, &Keep::value);
    if (keep != schedule.keeps.end()) {
      const std::vector<std::string>& order = keep->placement.shared.order;
      (keep->space() == Space::kShared ? operand.is_shared : operand.is_packed) = true;
      operand.is_turned = !order.empty() && order.back() == sides[operand.slow].name;
    }
    if (std::ranges::count(operands, operand) == 0) operands.push_back(operand);
    return static_cast<int>(std::ranges::find(operands, operand) - operands.begin());
  };
  const auto product_of = [&](const Dot& dot, int summed, int wide, bool is_along) {
    return TileProduct{dot,
                       summed,
                       wide,
                       is_along,
                       dots.is_score[dot.left] ? -1 : add_operand({dot.left, kRows, summed}),
                       add_operand(is_along ? DotOperand{dot.right, wide, summed}
                                            : DotOperand{dot.right, summed, wide, sides[wide].unroll * lanes})};
  };
  const bool is_along = tiling[2].vector() > 1;
  for (const Dot& dot : dots.inner) {
    const AxisSet terms = kernel[dot.id].reduced;
    sides.push_back({tiling[2].name, axes_in(terms), round_up(kernel.elements(terms), kLineElements)});
    inner.push_back(product_of(dot, static_cast<int>(sides.size()) - 1, kSwept, is_along));
  }
  for (const Dot& dot : dots.outer) outer.push_back(product_of(dot, kSwept, kColumns, is_along && inner.empty()));
}

int64_t DotNest::pitch(int side) const { return padded_length(sides[side].tile); }

// A panel has a row to spare, so that the panels start in different sets of the cache.
int64_t DotNest::packed_elements(const DotOperand& operand) const {
  const int64_t rows = sides[operand.slow].tile;
  return operand.panel > 0 ? (rows + 1) * sides[operand.fast].tile : rows * pitch(operand.fast);
}

int64_t DotNest::turned_width(const DotOperand& operand) const {
  return operand.panel > 0 ? operand.panel : kLineElements;
}

int64_t DotNest::additions(int64_t terms) const {
  const int64_t tile = sides[kSwept].tile;
  const bool is_along = outer.empty() || outer[0].is_along;
  return ceil_div(terms, tile) * ceil_div(tile, loops::kMaxChain * (is_along ? lanes : 1));
}

int64_t DotNest::stack_bytes(const Kernel& kernel) const {
  // Far beyond any stack, and far from overflowing.
  constexpr int64_t kHugeTile = 1 << 24;
  if (std::ranges::any_of(sides, [](const Side& side) { return side.tile > kHugeTile; })) return INT64_MAX;
  const int64_t rows = sides[kRows].tile;
  const auto bytes_of = [&](ScalarId id) { return std::max(size_of(kernel[id].dtype), 4); };
  __int128 bytes = 0;
  for (const DotOperand& operand : operands) {
    const int64_t turned = operand.is_turned ? turned_width(operand) * pitch(operand.slow) : 0;
    bytes += ((operand.is_packed ? packed_elements(operand) : 0) + turned) * bytes_of(operand.id);
  }
  for (const TileProduct& product : outer) bytes += rows * pitch(kColumns) * bytes_of(product.dot.id);
  // Weights take the place of scores.
  for (size_t at = 0; !inner.empty() && at < std::max(inner.size(), outer.size()); ++at)
    bytes += rows * pitch(kSwept) * bytes_of(inner[0].dot.id);
  if (dots.maximum) bytes += pitch(kSwept) * bytes_of(dots.maximum->id);
  for (const ScalarId id : dots.statistics)
    bytes += rows * lanes * kCpuAccumulatorGrowth * accumulator_bytes(kernel, kernel[id]);
  return static_cast<int64_t>(std::min<__int128>(bytes, INT64_MAX));
}

std::optional<StridedLoad> strided_load(const Kernel& kernel, ScalarId id, const Side& slow, const Side& fast) {
  const Scalar& load = kernel[id];
  if (load.op != Op::kLoad || !load.operands.empty()) return std::nullopt;
  const Index down(Variable{.name = "?slow", .extent = kernel.extent(slow.axes)});
  const Index along(Variable{.name = "?fast", .extent = kernel.extent(fast.axes)});
  Flattening flattening;
  flattening.add_group(kernel, slow.axes, down, 0);
  flattening.add_group(kernel, fast.axes, along, 0);
  const Index offset = flattening.apply(load.index);
  StridedLoad strided{id, offset.coefficient_of(down), offset.coefficient_of(along)};
  const Index rest = offset + down * (strided.slow_stride * -1) + along * (strided.fast_stride * -1);
  if (rest.uses(down) || rest.uses(along)) return std::nullopt;
  return strided;
}

std::optional<StridedLoad> load_in_place(const Kernel& kernel, ScalarId id, const Side& slow, const Side& fast) {
  while (kernel[id].op == Op::kCast && keeps_every_value(kernel, kernel[id])) id = kernel[id].operands[0];
  std::optional<StridedLoad> load = strided_load(kernel, id, slow, fast);
  if (!load || !kernel[id].mask.empty() || !(fast.axes.empty() || same(load->fast_stride, 1))) return std::nullopt;
  return load;
}

std::vector<ScalarId> loads_of(const Kernel& kernel, ScalarId id) {
  std::vector<bool> needed(kernel.scalars.size());
  needed[id] = true;
  std::vector<ScalarId> loads;
  for (; id >= 0; --id) {
    if (!needed[id]) continue;
    if (kernel[id].op == Op::kLoad) loads.push_back(id);
    for (const ScalarId operand : kernel[id].operands) needed[operand] = true;
  }
  return loads;
}

}  // namespace kerf::cpu
