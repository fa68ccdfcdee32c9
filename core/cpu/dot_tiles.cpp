#include "core/cpu/dot_tiles.h"

#include <algorithm>
#include <utility>

#include "core/loops/signature.h"

namespace kerf::cpu {
namespace {

using loops::Block;
using loops::For;

constexpr int kRows = DotNest::kRows, kSwept = DotNest::kSwept, kColumns = DotNest::kColumns;
constexpr int kLineBytes = 64;
// The tile of a shared operand that a task computes, in a few microseconds. Both sides are whole vectors.
constexpr int64_t kSharedRows = 96;
constexpr int64_t kSharedTerms = 256;

const char* name_of_position(int side) {
  return side == kRows ? "row" : side == kSwept ? "swept" : side == kColumns ? "column" : "term";
}

Block with(const Index& name, const Index& value, Block body) {
  body.insert(body.begin(), {loops::Let{name, value}});
  return body;
}

Block repeated(const Index& counter, const Index& end, int64_t step, Block body) {
  return loops::only({For{counter, 0, end, step, For::kSerial, std::move(body)}});
}

}  // namespace

DotTiles::DotTiles(const Kernel& kernel, const Schedule& schedule, loops::Function& function)
    : TaskLowering(kernel, schedule, function),
      dots_(kernel, schedule, std::get<Dots>(find_dots(kernel))),
      operand_tiles_(dots_.operands.size()) {
  const int64_t elements =
      kernel.elements(dots_.dots.batch | dots_.dots.rows) * padded_length(kernel.elements(dots_.dots.swept));
  for (const DotOperand& operand : dots_.operands) {
    const DType dtype = kernel[operand.id].dtype;
    if (operand.is_shared)
      workspaces_[operand.id] = declare_workspace(operand.id, "_shared", {dtype}, elements * size_of(dtype));
  }
}

void DotTiles::add_tile_grid(const std::string& name, const Tiling& tiling, const std::function<Block()>& make_body) {
  add_grid(name, tiling, [&] {
    names_before_walks_ = names_;
    for (const char* wish : {"element", "v", "row", "swept", "column", "term"}) names_.claim(wish);
    spans_.clear();
    for (const Side& side : dots_.sides) spans_.push_back({0, kernel_.extent(side.axes)});
    const Walk any = walk_of(kRows, kSwept);
    function_.grids.back().lane = any.lane;

    Block block;
    for (const auto& [side, group] :
         {std::pair(kRows, 1), {kSwept, schedule_.swept}, {kColumns, schedule_.swept + 1}}) {
      const Coordinates::Digits& own = digits(group);
      if (own.group.is_whole() || own.group.loops()) continue;
      Span& span = spans_[side] = {new_variable(names_, own.group.name + "_start", own.extent, own.group.tile()),
                                   new_variable(names_, own.group.name + "_length", own.group.tile() + 1)};
      block.push_back({loops::Let{span.start, own.tile_start}});
      if (side == kColumns && divides(own.group.tile(), own.extent)) {
        span.length = own.group.tile();
      } else {
        block.push_back({loops::Clip{span.length, own.extent + span.start * -1, own.group.tile()}});
      }
    }
    append(block, walk(digits(0), names_, with(any.coordinates[0].position, digits(0).position, make_body())));
    return block;
  });
}

DotTiles::Walk DotTiles::walk_of(int slow, int fast, bool has_vectors) {
  Tiling tiling = {{"element", schedule_.tiling[0].axes},
                   {name_of_position(slow), dots_.sides[slow].axes},
                   {name_of_position(fast), dots_.sides[fast].axes}};
  if (has_vectors && !tiling[2].axes.empty()) tiling[2].digits = {{Binding::kVector, dots_.lanes}};
  // The emitter knows one lane variable for a grid, so each walk starts from the same names.
  Names taken = std::exchange(names_, *names_before_walks_);
  const Coordinates coordinates(kernel_, tiling, function_);
  names_ = std::move(taken);
  return {slow,
          fast,
          coordinates,
          new_variable(names_, "i", dots_.sides[slow].tile),
          new_variable(names_, "j", dots_.sides[fast].tile, tiling[2].vector()),
          coordinates.lane({2})};
}

Block DotTiles::for_rows(const Walk& walk, Block row) const {
  const Span& span = spans_[walk.slow];
  return repeated(walk.row, span.length, 1, with(walk.coordinates[1].position, span.start + walk.row, std::move(row)));
}

Block DotTiles::along_row(const Walk& walk, Body body, bool unrolls) {
  const Span& span = spans_[walk.fast];
  const AxisSet axes = walk.coordinates.axes_of({2});
  const auto visible = scope_.registers;
  body.groups = walk.coordinates.all_groups();
  Block block;
  // A tile is read at the loop's position, even one of a dot that lacks these axes.
  if (walk.lane != 0 &&
      std::ranges::all_of(scope_.shared, [&](const auto& tile) { return (kernel_[tile.first].axes & axes) != 0; })) {
    const Body invariants{.holds = invariants_of(kernel_, scope_, body, axes)};
    BodyCode ahead = lower_body(kernel_, walk.coordinates, invariants, scope_, names_);
    block = std::move(ahead.declarations);
    append(block, std::move(ahead.step));
  }
  BodyCode code = lower_body(kernel_, walk.coordinates, body, scope_, names_);
  scope_.registers = visible;
  append(block, std::move(code.declarations));
  const Block step = with(walk.coordinates[2].position, span.start + walk.column, std::move(code.step));

  if (walk.lane == 0) {
    append(block, with(walk.column, 0, step));
    return loops::only({loops::If{{}, std::move(block)}});
  }
  const bool has_tail = !divides(dots_.lanes, walk.coordinates[2].extent);
  const Index vectors = span.length / dots_.lanes;
  const Index whole = has_tail ? vectors * dots_.lanes : span.length;
  if (unrolls && dots_.sides[walk.fast].tile <= kMaxUnrolled * dots_.lanes) {
    const Index vector = new_variable(names_, "u", kMaxUnrolled);
    block.push_back({For{vector, 0, vectors, 1, For::kUnrolled, with(walk.column, vector * dots_.lanes, step)}});
  } else {
    append(block, repeated(walk.column, whole, dots_.lanes, step));
  }
  if (has_tail) {
    const Index rest = span.length % dots_.lanes;
    Block tail = loops::only({For{walk.lane, 0, rest, 1, For::kLanes, step}});
    append(block, loops::guarded({{rest, 1, false}}, with(walk.column, whole, std::move(tail))));
  }
  return loops::only({loops::If{{}, std::move(block)}});
}

Place DotTiles::place_in(const Tile& tile, const Walk& walk, DType dtype) {
  return {tile.corner.memory, dtype, kMaxAccessBytes, tile.at(walk.row, walk.column + walk.lane).offset};
}

DotTiles::Tile DotTiles::declare_tile(ScalarId id, std::string_view suffix, int64_t rows, int side, Block& block) {
  const std::string name = names_.claim(name_of_value(kernel_[id]) + std::string(suffix));
  block.push_back({loops::Declare{name, {kernel_[id].dtype}, {static_cast<int>(rows * dots_.pitch(side))}, true}});
  return {{name}, dots_.pitch(side)};
}

loops::Pointer DotTiles::corner_of(ScalarId load, int slow, const Index& down, int fast, const Index& along) {
  const Coordinates at = walk_of(slow, fast, /*has_vectors=*/false).coordinates;
  const Index offset = at.flattening().apply(kernel_[load].index);
  return {scope_.buffer_names[kernel_[load].source],
          offset.substitute(at[1].position, down).substitute(at[2].position, along)};
}

std::string DotTiles::declare_workspace(ScalarId id, std::string_view suffix, const loops::Type& type, int64_t bytes) {
  const int64_t offset =
      std::exchange(function_.launch.workspace_bytes, function_.launch.workspace_bytes + round_up(bytes, kLineBytes));
  return add_parameter(function_, name_of_value(kernel_[id]) + std::string(suffix), type, true,
                       {.kind = loops::Argument::Kind::kWorkspace, .offset = offset});
}

DotTiles::Tile DotTiles::shared_tile(ScalarId id) const {
  const Size pitch = Size::symbol("pitch", padded_length(kernel_.elements(dots_.dots.swept)));
  const Index row = digits(0).position * digits(1).extent + spans_[kRows].start;
  return {{workspaces_.at(id), row * pitch + spans_[kSwept].start}, pitch};
}

void DotTiles::share_operands() {
  if (workspaces_.empty()) return;
  Tiling tiling = schedule_.tiling;
  tiling.back().digits = {{Binding::kSerial, kOpen}};
  for (const auto& [group, most] : {std::pair(1, kSharedRows), {schedule_.swept, kSharedTerms}})
    tiling[group].digits = {{Binding::kTask, kOpen}, {Binding::kStrip, std::min(tiling[group].tile(), most)}};
  add_tile_grid("operands", tiling, [&] {
    Block block;
    for (const DotOperand& operand : dots_.operands) {
      if (operand.is_shared) append(block, pack(operand, shared_tile(operand.id)));
    }
    return block;
  });
}

Block DotTiles::prepare_operands(bool swept) {
  Block block;
  for (size_t at = 0; at < dots_.operands.size(); ++at) {
    const DotOperand& operand = dots_.operands[at];
    if ((operand.slow == kSwept || operand.fast == kSwept) != swept) continue;
    Tile& tile = operand_tiles_[at];
    if (operand.is_shared) {
      tile = shared_tile(operand.id);
    } else if (operand.is_packed) {
      const Scalar& value = kernel_[operand.id];
      tile = {{names_.claim(name_of_value(value) + "_packed")},
              operand.panel > 0 ? operand.panel : dots_.pitch(operand.fast)};
      block.push_back({loops::Declare{
          tile.corner.memory, {value.dtype}, {static_cast<int>(dots_.packed_elements(operand))}, true}});
      append(block, pack(operand, tile));
    } else {
      const StridedLoad load =
          *load_in_place(kernel_, operand.id, dots_.sides[operand.slow], dots_.sides[operand.fast]);
      tile = {corner_of(load.id, operand.slow, spans_[operand.slow].start, operand.fast, spans_[operand.fast].start),
              load.slow_stride};
    }
  }
  return loops::commented("Pack the operands.", std::move(block));
}

// Where the elements of the fast side start, from `first` on. That is the first of a panel, if there are any.
loops::Pointer DotTiles::block_of(const DotOperand& operand, const Tile& tile, const Index& first) const {
  return tile.at(0, operand.is_packed && operand.panel > 0 ? first * (dots_.sides[operand.slow].tile + 1) : first);
}

Block DotTiles::pack(const DotOperand& operand, const Tile& tile) {
  if (operand.is_turned) return pack_turned(operand, tile);
  const Walk walk = walk_of(operand.slow, operand.fast);
  Place place = place_in(tile, walk, kernel_[operand.id].dtype);
  if (operand.panel > 0)
    place.offset = place.offset + walk.column / operand.panel * (operand.panel * dots_.sides[operand.slow].tile);
  // Unrolled, each load of a short run has a stride that the hardware can follow down the rows.
  const bool is_copy =
      load_in_place(kernel_, operand.id, dots_.sides[operand.slow], dots_.sides[operand.fast]).has_value();
  return for_rows(walk, along_row(walk, {.writes = {{operand.id, place}}}, /*unrolls=*/is_copy));
}

// A few runs at a time are computed as they lie, unless memory already has them, and then turned over.
Block DotTiles::pack_turned(const DotOperand& operand, const Tile& packed) {
  const Scalar& value = kernel_[operand.id];
  const Span whole = spans_[operand.fast];
  const int64_t width = dots_.turned_width(operand);
  const Index first = new_variable(names_, "first", dots_.sides[operand.fast].tile, width);
  const Index runs = new_variable(names_, "runs", width + 1);
  Block block = loops::only({loops::Clip{runs, whole.length + first * -1, width}});
  Tile from;
  const auto load = load_in_place(kernel_, operand.id, dots_.sides[operand.fast], dots_.sides[operand.slow]);
  if (load && kernel_[load->id].storage_type() == value.dtype) {
    from = {corner_of(load->id, operand.fast, whole.start + first, operand.slow, spans_[operand.slow].start),
            load->slow_stride};
  } else {
    from = declare_tile(operand.id, "_runs", width, operand.slow, block);
    const Walk walk = walk_of(operand.fast, operand.slow);
    spans_[operand.fast] = {whole.start + first, runs};
    append(block, for_rows(walk, along_row(walk, {.writes = {{operand.id, place_in(from, walk, value.dtype)}}})));
    spans_[operand.fast] = whole;
  }
  block.push_back({loops::Call{"turn_runs",
                               {std::to_string(width)},
                               {block_of(operand, packed, first), Index(packed.stride), from.corner, Index(from.stride),
                                runs, spans_[operand.slow].length}}});
  return repeated(first, whole.length, width, std::move(block));
}

int64_t DotTiles::blocks_along(int side, int step) const {
  return ceil_div(std::min(dots_.sides[side].tile, kernel_.extent(dots_.sides[side].axes).value()), step);
}

// The block at `row` and `column` of the tile. What it needs ahead of the loops over those goes into `ahead`.
loops::Call DotTiles::multiply_block(const TileProduct& product, const Tile& result, const Tile& left, const Index& row,
                                     const Index& column, const Index& earlier, Block& ahead) {
  const DotOperand& operand = dots_.operands[product.right];
  const Tile& right = operand_tiles_[product.right];
  const int height = dots_.sides[kRows].unroll;
  const Side& wide = dots_.sides[product.wide];
  const Index offset = product.is_along ? 0 : column;
  loops::Call call{product.is_along ? "multiply_along" : "multiply_across",
                   {std::to_string(height), std::to_string(wide.unroll)},
                   {result.at(row, offset), Index(result.stride), left.at(row), Index(left.stride),
                    block_of(operand, right, offset), Index(right.stride), spans_[kRows].length + row * -1,
                    spans_[product.wide].length + offset * -1, spans_[product.summed].length, earlier}};
  if (product.is_along) {
    call.arguments.emplace_back(column);
    return call;
  }
  const int width = wide.unroll * dots_.lanes;
  // A mask may end a tile of scores at any vector.
  call.template_arguments.push_back(
      fmt::to_string(product.wide == kSwept || !divides(width, kernel_.extent(wide.axes))));
  call.template_arguments.push_back(fmt::to_string(operand.is_packed));
  const bool fetches = schedule_.prefetch >= 0 && operand.is_packed;
  if (const std::optional<Runs> next = fetches ? runs_of_next_tile(operand, ahead) : std::nullopt) {
    const int64_t blocks = blocks_along(product.wide, width);
    const Size share = Size::symbol("lines", ceil_div(next->count * next->lines, blocks_along(kRows, height) * blocks));
    const Index first = (row / height * Size::symbol("blocks", blocks) + column / width) * share;
    call.template_arguments.push_back(std::to_string(next->lines));
    call.arguments.insert(call.arguments.end(), {next->first, Index(next->bytes_apart), first, first + share});
  }
  return call;
}

// Of the largest tensor that the operand is packed from: the tile of the next turn of the sweep, or else of the next
// task's first.
std::optional<DotTiles::Runs> DotTiles::runs_of_next_tile(const DotOperand& operand, Block& block) {
  const int slow = operand.is_turned ? operand.fast : operand.slow;
  const int fast = operand.is_turned ? operand.slow : operand.fast;
  const int other = slow == kSwept ? fast : slow;
  const auto bytes_of = [&](const StridedLoad& load) { return size_of(kernel_[load.id].storage_type()); };
  std::optional<StridedLoad> largest;
  for (const ScalarId id : loads_of(kernel_, operand.id)) {
    const std::optional<StridedLoad> load = strided_load(kernel_, id, dots_.sides[slow], dots_.sides[fast]);
    if (load && same(load->fast_stride, 1) && !same(load->slow_stride, 0) &&
        (!largest || bytes_of(*load) > bytes_of(*largest)))
      largest = load;
  }
  if (!largest) return std::nullopt;

  const int64_t depth = dots_.sides[kSwept].tile;
  Index swept = spans_[kSwept].start + depth;
  Index across = spans_[other].start;
  if (other == kColumns) {
    const Index goes_on = new_variable(names_, "goes_on", 2);
    const Index ahead = new_variable(names_, "ahead", swept_end_.max() + 1);
    block.push_back({loops::Clip{goes_on, swept_end_ + (spans_[kSwept].start + spans_[kSwept].length) * -1, 1}});
    block.push_back(
        {loops::Clip{ahead, swept + swept_begin_ * -1, goes_on * kernel_.extent(dots_.sides[kSwept].axes)}});
    swept = swept_begin_ + ahead;
    across = across + (goes_on * -1 + 1) * dots_.sides[other].tile;
  }
  return Runs{corner_of(largest->id, kSwept, swept, other, across), largest->slow_stride * bytes_of(*largest),
              blocks_along(slow, 1), ceil_div(dots_.sides[fast].tile * bytes_of(*largest), kLineBytes)};
}

Block DotTiles::multiply(const std::vector<TileProduct>& products, const std::vector<Tile>& results,
                         const std::vector<Tile>& scores, const Index& earlier) {
  if (products.empty()) return {};
  const Side& rows = dots_.sides[kRows];
  const Side& wide = dots_.sides[products[0].wide];
  const int width = wide.unroll * (products[0].is_along ? 1 : dots_.lanes);
  const Index row = new_variable(names_, "i", rows.tile, rows.unroll);
  const Index column = new_variable(names_, "j", wide.tile, width);
  Block ahead;
  Block block;
  for (size_t at = 0; at < products.size(); ++at) {
    const Tile& left = products[at].left < 0 ? scores[at] : operand_tiles_[products[at].left];
    block.push_back({multiply_block(products[at], results[at], left, row, column, earlier, ahead)});
  }
  const auto down = [&](Block body) { return repeated(row, spans_[kRows].length, rows.unroll, std::move(body)); };
  const auto across = [&](Block body) {
    return repeated(column, spans_[products[0].wide].length, width, std::move(body));
  };
  // What comes from memory is used up while it is in the first-level cache. A packed tile streams from the second.
  append(ahead,
         dots_.operands[products[0].right].is_packed ? down(across(std::move(block))) : across(down(std::move(block))));
  return ahead;
}

}  // namespace kerf::cpu
