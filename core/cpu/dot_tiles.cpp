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
// How far ahead a block fetches the rows of an operand that it reads in place.
constexpr int kBytesAhead = 512;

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
      operand_tiles_(dots_.operands.size()) {}

void DotTiles::add_tile_grid(const std::string& name, const Tiling& tiling, const std::function<Block()>& make_body) {
  add_grid(name, tiling, [&] {
    names_before_walks_ = names_;
    for (const char* wish : {"element", "v", "row", "swept", "column", "term"}) names_.claim(wish);
    spans_.clear();
    for (const Side& side : dots_.sides) spans_.push_back({0, kernel_.extent(side.axes)});
    const Walk any = walk_of(kRows, kSwept);
    function_.grids.back().lane = any.lane;

    Block block;
    for (const auto& [side, group] : {std::pair(kRows, 1), {kColumns, static_cast<int>(tiling.size()) - 1}}) {
      const Coordinates::Digits& own = digits(group);
      if (own.group.is_whole()) continue;
      Span& span = spans_[side] = {new_variable(names_, own.group.name + "_start", own.extent, own.group.tile()),
                                   new_variable(names_, own.group.name + "_length", own.group.tile() + 1)};
      block.push_back({loops::Let{span.start, own.tile_start}});
      block.push_back({loops::Clip{span.length, own.extent + span.start * -1, own.group.tile()}});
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

Block DotTiles::along_row(const Walk& walk, Body body) {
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
    block.push_back({loops::If{{}, with(walk.column, 0, step)}});
  } else if (divides(dots_.lanes, walk.coordinates[2].extent)) {
    append(block, repeated(walk.column, span.length, dots_.lanes, step));
  } else {
    const Index whole = span.length / dots_.lanes * dots_.lanes;
    const Index rest = span.length % dots_.lanes;
    append(block, repeated(walk.column, whole, dots_.lanes, step));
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

Block DotTiles::prepare_operands(bool swept) {
  Block block;
  for (size_t at = 0; at < dots_.operands.size(); ++at) {
    const DotOperand& operand = dots_.operands[at];
    if ((operand.slow == kSwept || operand.fast == kSwept) != swept) continue;
    if (operand.is_packed) {
      operand_tiles_[at] = pack(operand, block);
      continue;
    }
    const StridedLoad load = *load_in_place(kernel_, operand.id, dots_.sides[operand.slow], dots_.sides[operand.fast]);
    operand_tiles_[at] = {
        corner_of(load.id, operand.slow, spans_[operand.slow].start, operand.fast, spans_[operand.fast].start),
        load.slow_stride};
  }
  return loops::commented("Pack the operands.", std::move(block));
}

// Where the elements of the fast side start, from `first` on. That is the first of a panel, if there are any.
loops::Pointer DotTiles::block_of(const DotOperand& operand, const Tile& tile, const Index& first) const {
  return tile.at(0, operand.is_packed && operand.panel > 0 ? first * (dots_.sides[operand.slow].tile + 1) : first);
}

DotTiles::Tile DotTiles::pack(const DotOperand& operand, Block& block) {
  const DType dtype = kernel_[operand.id].dtype;
  const Tile tile{{names_.claim(name_of_value(kernel_[operand.id]) + "_packed")},
                  operand.panel > 0 ? operand.panel : dots_.pitch(operand.fast)};
  block.push_back(
      {loops::Declare{tile.corner.memory, {dtype}, {static_cast<int>(dots_.packed_elements(operand))}, true}});
  if (operand.is_turned) {
    append(block, pack_turned(operand, tile));
    return tile;
  }
  const Walk walk = walk_of(operand.slow, operand.fast);
  Place place = place_in(tile, walk, dtype);
  if (operand.panel > 0)
    place.offset = place.offset + walk.column / operand.panel * (operand.panel * dots_.sides[operand.slow].tile);
  append(block, for_rows(walk, along_row(walk, {.writes = {{operand.id, place}}})));
  return tile;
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
  block.push_back({loops::Call{"transpose",
                               {},
                               {block_of(operand, packed, first), Index(packed.stride), from.corner, Index(from.stride),
                                runs, spans_[operand.slow].length}}});
  return repeated(first, whole.length, width, std::move(block));
}

loops::Statement DotTiles::multiply_block(const TileProduct& product, const Tile& result, const Tile& left,
                                          const Index& row, const Index& column, const Index& earlier) {
  const DotOperand& operand = dots_.operands[product.right];
  const Tile& right = operand_tiles_[product.right];
  const Side& wide = dots_.sides[product.wide];
  const bool fetches = schedule_.prefetch >= 0 && !operand.is_packed;
  loops::Call call{product.is_along ? "multiply_along" : "multiply_across",
                   {std::to_string(dots_.sides[kRows].unroll), std::to_string(wide.unroll)},
                   {result.at(row, column), Index(result.stride), left.at(row), Index(left.stride),
                    product.is_along ? right.at(column) : block_of(operand, right, column), Index(right.stride),
                    spans_[kRows].length + row * -1, spans_[product.wide].length + column * -1,
                    spans_[product.summed].length, earlier}};
  if (product.is_along) {
    call.template_arguments.push_back(fmt::to_string(fetches));
  } else {
    // A mask may end a tile of scores at any vector.
    const bool is_ragged = product.wide == kSwept || !divides(operand.panel, kernel_.extent(wide.axes));
    call.template_arguments.push_back(fmt::to_string(is_ragged));
    call.template_arguments.push_back(std::to_string(fetches ? kBytesAhead / size_of(product.dot.type) : 0));
  }
  return {std::move(call)};
}

// What the operand is packed from: of the next turn of the sweep, or else of the next task's first.
Block DotTiles::prefetch_next_tile(const DotOperand& operand, const Index& turn, int64_t turns) {
  const int slow = operand.is_turned ? operand.fast : operand.slow;
  const int fast = operand.is_turned ? operand.slow : operand.fast;
  const int other = slow == kSwept ? fast : slow;
  const Index next = spans_[kSwept].start + dots_.sides[kSwept].tile;
  loops::If choice{{{next + swept_end_ * -1, 0}}};
  for (const ScalarId id : loads_of(kernel_, operand.id)) {
    const std::optional<StridedLoad> load = strided_load(kernel_, id, dots_.sides[slow], dots_.sides[fast]);
    if (!load || !same(load->fast_stride, 1) || same(load->slow_stride, 0)) continue;
    const int64_t run = dots_.sides[fast].tile;
    const int64_t lines = dots_.sides[slow].tile * ceil_div(run * size_of(kernel_[id].storage_type()), kLineBytes);
    const auto fetch = [&](const Index& swept, const Index& across) {
      return loops::Call{"prefetch_share",
                         {std::to_string(run)},
                         {corner_of(id, kSwept, swept, other, across), Index(load->slow_stride), dots_.sides[slow].tile,
                          Size::symbol("share", ceil_div(lines, turns)), turn}};
    };
    choice.body.push_back({fetch(next, spans_[other].start)});
    if (other == kColumns)
      choice.otherwise.push_back({fetch(swept_begin_, spans_[other].start + dots_.sides[other].tile)});
  }
  return choice.body.empty() ? Block() : loops::only({std::move(choice)});
}

Block DotTiles::multiply(const std::vector<TileProduct>& products, const std::vector<Tile>& results,
                         const std::vector<Tile>& scores, const Index& earlier) {
  if (products.empty()) return {};
  const Side& rows = dots_.sides[kRows];
  const Side& wide = dots_.sides[products[0].wide];
  const int width = wide.unroll * (products[0].is_along ? 1 : dots_.lanes);
  const Index row = new_variable(names_, "i", rows.tile, rows.unroll);
  const Index column = new_variable(names_, "j", wide.tile, width);
  const auto blocks = [&](const Side& side, int step) {
    return ceil_div(std::min(side.tile, kernel_.extent(side.axes).value()), step);
  };
  const Index turn = row / rows.unroll * Size::symbol("blocks", blocks(wide, width)) + column / width;

  Block block;
  for (size_t at = 0; at < products.size(); ++at) {
    const TileProduct& product = products[at];
    const DotOperand& right = dots_.operands[product.right];
    if (schedule_.prefetch >= 0 && right.is_packed)
      append(block, prefetch_next_tile(right, turn, blocks(rows, rows.unroll) * blocks(wide, width)));
    block.push_back(multiply_block(product, results[at], product.left < 0 ? scores[at] : operand_tiles_[product.left],
                                   row, column, earlier));
  }
  // A block's rows of the left operand stay in the first-level cache, while the right one streams by.
  block = repeated(column, spans_[products[0].wide].length, width, std::move(block));
  return repeated(row, spans_[kRows].length, rows.unroll, std::move(block));
}

}  // namespace kerf::cpu
