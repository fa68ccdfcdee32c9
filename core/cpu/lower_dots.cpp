// Kernels with dots: the sweep over the tiles, the scores within it, the parts of a split sweep, and the stores.
#include <algorithm>
#include <utility>

#include "core/cpu/dot_tiles.h"
#include "core/kernel/accumulators.h"
#include "core/kernel/visibility.h"
#include "core/loops/signature.h"

namespace kerf::cpu {
namespace {

using loops::Block;
using loops::Call;

constexpr int kRows = DotNest::kRows, kSwept = DotNest::kSwept, kColumns = DotNest::kColumns;

class DotLowering : DotTiles {
 public:
  DotLowering(const Kernel& kernel, const Schedule& schedule, loops::Function& function)
      : DotTiles(kernel, schedule, function) {}

  void lower() {
    // All parameters come before the first grid.
    if (dots_.parts > 1) declare_partials();
    share_operands();
    if (dots_.parts > 1) return split_sweep();
    add_tile_grid("tiles", schedule_.tiling, [&] {
      Block block = declare_results();
      append(block, declare_statistics());
      append(block, sweep());
      append(block, store_results());
      return block;
    });
  }

 private:
  int64_t height() const { return dots_.sides[kRows].tile; }
  const std::vector<ScalarId>& statistics() const { return dots_.dots.statistics; }
  const std::optional<RunningMaximum>& maximum() const { return dots_.dots.maximum; }
  loops::Variable statistic(ScalarId id, const Index& row) const { return {statistic_names_.at(id), {row}}; }

  Block declare_results() {
    Block block;
    results_.clear();
    for (const TileProduct& product : dots_.outer)
      results_.push_back(declare_tile(product.dot.id, "_tile", height(), kColumns, block));
    return block;
  }

  // One accumulator for each row.
  Block declare_statistics() {
    Block block;
    for (const ScalarId id : statistics()) {
      statistic_names_[id] = names_.claim(name_of_value(kernel_[id]) + "_acc");
      block.push_back(
          {loops::Declare{statistic_names_[id], accumulator_type(kernel_, id), {static_cast<int>(height())}}});
    }
    return block;
  }

  Block sweep() {
    const Side& side = dots_.sides[kSwept];
    const Size extent = kernel_.extent(side.axes);
    Block block = prepare_operands(/*swept=*/false);
    swept_begin_ = 0;
    swept_end_ = extent;
    if (dots_.parts > 1) {
      const Size share = Size::symbol(side.name + ".share", dots_.share / side.tile) * side.tile;
      swept_begin_ = digits(schedule_.swept).block * share;
      swept_end_ = lesser_of(swept_begin_ + share, extent, "end", block);
    }
    if (!dots_.inner.empty()) skip_hidden(block);

    const Span& span = spans_[kSwept] = {new_variable(names_, side.name + "_start", extent, dots_.lanes),
                                         new_variable(names_, side.name + "_length", side.tile + 1)};
    Block turn = loops::only({loops::Clip{span.length, swept_end_ + span.start * -1, side.tile}});
    append(turn, prepare_operands(/*swept=*/true));
    std::vector<Tile> scores;
    if (!dots_.inner.empty()) append(turn, compute_scores(scores));
    append(turn,
           loops::commented("Multiply.", multiply(dots_.outer, results_, scores, span.start + swept_begin_ * -1)));
    block.push_back(
        {loops::For{span.start, swept_begin_, swept_end_, side.tile, loops::For::kSerial, std::move(turn)}});
    return block;
  }

  Index lesser_of(const Index& a, const Index& b, std::string_view wish, Block& block) {
    Index name = new_variable(names_, wish, std::max<int64_t>(b.max(), 0) + 1);
    block.push_back({loops::Clip{name, a, b}});
    return name;
  }

  // The index algebra knows no variable that is negative, so the one that may be is used for nothing else.
  Index excess_of(const Index& a, std::string_view wish, Block& block) {
    const Index negated = lesser_of(a * -1, 0, "negated", block);
    Index name = new_variable(names_, wish, std::max<int64_t>(a.max(), 0) + 1);
    block.push_back({loops::Let{name, negated * -1}});
    return name;
  }

  // Narrows the sweep to the vectors that some row of the tile sees. One is always left, so that a row which sees
  // nothing gets what the formula gives.
  void skip_hidden(Block& block) {
    const Coordinates at = walk_of(kRows, kSwept, /*has_vectors=*/false).coordinates;
    const Index& row = at[1].position;
    const Index& swept = at[2].position;
    for (const Visibility& visibility : find_visibilities(kernel_, dots_.dots.swept)) {
      const Index margin = at.flattening().apply(visibility.margin);
      const Size slope = margin.coefficient_of(row);
      Index reach = margin.substitute(swept, 0) + row * (slope * -1);
      if (reach.uses(row) || axes_of(reach) != 0) continue;
      reach = reach + (spans_[kRows].start + (slope.value() > 0 ? spans_[kRows].length + -1 : 0)) * slope;
      if (margin.stride_of(swept) > 0) {
        const Index hidden = excess_of((reach + swept_begin_) * -1, "hidden", block);
        const Index skipped = lesser_of(hidden, swept_end_ + swept_begin_ * -1 + -1, "skipped", block);
        swept_begin_ = swept_begin_ + skipped / dots_.lanes * dots_.lanes;
      } else {
        const Index seen = excess_of(reach + swept_begin_ * -1, "seen", block);
        swept_end_ = lesser_of(swept_begin_ + seen / dots_.lanes * dots_.lanes + dots_.lanes, swept_end_, "end", block);
      }
    }
  }

  // Leaves the left operands of the outer dots in `tiles`, where the inner dots were.
  Block compute_scores(std::vector<Tile>& tiles) {
    Block block;
    for (size_t at = 0; at < std::max(dots_.inner.size(), dots_.outer.size()); ++at) {
      const ScalarId id = at < dots_.inner.size() ? dots_.inner[at].dot.id : dots_.outer[at].dot.left;
      tiles.push_back(declare_tile(id, "_scores", height(), kSwept, block));
    }
    append(block, loops::commented("Multiply the scores.", multiply(dots_.inner, tiles, {}, 0)));

    const Walk walk = walk_of(kRows, kSwept);
    const Scope outside = scope_;
    const DType dtype = kernel_[dots_.inner[0].dot.id].dtype;
    for (size_t at = 0; at < dots_.inner.size(); ++at)
      scope_.shared[dots_.inner[at].dot.id] = place_in(tiles[at], walk, dtype);
    Block row = maximum() ? raise_maximum(walk) : Block();
    Body body{.reductions = statistics()};
    if (maximum()) std::erase(body.reductions, maximum()->id);
    for (size_t at = 0; at < dots_.outer.size(); ++at)
      body.writes.emplace_back(dots_.outer[at].dot.left, place_in(tiles[at], walk, dtype));
    append(row, reduce_row(walk, body));
    scope_ = outside;
    append(block, loops::commented("Weigh each row.", for_rows(walk, std::move(row))));
    return block;
  }

  // A row of the tile has accumulators of its own, which stay in registers and keep the chains short.
  Block reduce_row(const Walk& walk, const Body& body) {
    Block block;
    for (const ScalarId id : body.reductions) {
      const Registers& own = scope_.registers[id] = {names_.claim(name_of_value(kernel_[id]) + "_part")};
      block.push_back({loops::Declare{own.name, accumulator_type(kernel_, id)}});
    }
    append(block, along_row(walk, body));
    for (const ScalarId id : body.reductions) {
      const loops::Variable own{scope_.registers.at(id).name};
      if (maximum() && maximum()->id == id) block.push_back({Call{"merge_lanes", {}, {own}}});
      block.push_back({Call{"merge_into", {}, {statistic(id, walk.row), own}}});
    }
    return block;
  }

  // The first pass over a row of scores. It keeps what it takes the maximum of for the second.
  Block raise_maximum(const Walk& walk) {
    const ScalarId id = maximum()->id;
    const ScalarId score = kernel_[id].operands[0];
    const loops::Variable now = statistic(id, walk.row);
    const loops::Variable before{names_.claim(name_of_value(kernel_[id]) + "_before")};
    Block block = {{loops::Declare{before.name, accumulator_type(kernel_, id)}},
                   {Call{"merge_into", {}, {before, now}}}};
    Body body{.reductions = {id}};
    if (!scope_.has(score)) {
      const Tile kept{declare_tile(score, "_row", 1, kSwept, block).corner, 0};
      body.writes.emplace_back(score, place_in(kept, walk, kernel_[score].dtype));
    }
    append(block, reduce_row(walk, body));
    scope_.shared.insert(body.writes.begin(), body.writes.end());
    scope_.registers[id] = {.name = now.name, .slot = walk.row};
    append(block, scale_down(
                      results_, [&](ScalarId sum) { return statistic(sum, walk.row); }, walk.row, before, now));
    return block;
  }

  Block scale_down(const std::vector<Tile>& results, const std::function<loops::Variable(ScalarId)>& statistic_of,
                   const Index& row, const loops::Variable& before, const loops::Variable& now) const {
    Block block;
    for (const ScalarId id : maximum()->scaled) {
      const auto at = std::ranges::find(dots_.dots.outer, id, &Dot::id) - dots_.dots.outer.begin();
      block.push_back({at == std::ssize(results)
                           ? Call{"scale_down", {}, {statistic_of(id), before, now}}
                           : Call{"scale_down", {}, {results[at].at(row), spans_[kColumns].length, before, now}}});
    }
    return block;
  }

  // What lacks the columns is stored once for a row.
  Block store_results() {
    Block block;
    for (const bool has_columns : {true, false}) {
      std::vector<int> stores;
      for (int id = 0; id < std::ssize(kernel_.stores); ++id) {
        if (((kernel_.stores[id].axes & dots_.dots.columns) != 0) == has_columns) stores.push_back(id);
      }
      if (stores.empty()) continue;
      const Walk walk = walk_of(kRows, kColumns, has_columns);
      if (block.empty()) block = merge_lanes();
      for (size_t at = 0; at < results_.size(); ++at) {
        const ScalarId id = dots_.outer[at].dot.id;
        scope_.shared[id] = place_in(results_[at], walk, kernel_[id].dtype);
      }
      for (const ScalarId id : statistics()) scope_.registers[id] = {.name = statistic_names_.at(id), .slot = walk.row};
      Body body{walk.coordinates.all_groups()};
      add_stores(kernel_, walk.coordinates, scope_, stores, body);
      append(block, for_rows(walk, along_row(walk, std::move(body))));
    }
    return loops::commented("Store the results.", std::move(block));
  }

  Block merge_lanes() {
    if (statistics().empty()) return {};
    const Walk walk = walk_of(kRows, kSwept);
    Block row;
    for (const ScalarId id : statistics()) row.push_back({Call{"merge_lanes", {}, {statistic(id, walk.row)}}});
    return for_rows(walk, std::move(row));
  }

  // Each part leaves its results in the workspace, and a second grid adds them up in their order.
  void split_sweep() {
    Tiling unsplit = schedule_.tiling;
    std::erase_if(unsplit[schedule_.swept].digits, std::mem_fn(&Digit::picks_block));
    add_tile_grid("parts", schedule_.tiling, [&] {
      const Index first = first_partial_row(digits(schedule_.swept).block);
      results_ = partial_results(first);
      Block block = declare_statistics();
      append(block, sweep());
      const Walk walk = walk_of(kRows, kSwept);
      Block row;
      for (const ScalarId id : statistics())
        row.push_back({loops::Publish{statistic(id, walk.row), partials_.at(id), first + walk.row}});
      if (!row.empty()) append(block, for_rows(walk, std::move(row)));
      return block;
    });
    add_tile_grid("merge", unsplit, [&] {
      Block block = declare_results();
      append(block, declare_statistics());
      append(block, loops::commented("Add up the parts.", merge_parts()));
      append(block, store_results());
      return block;
    });
  }

  void declare_partials() {
    const Tiling& tiling = schedule_.tiling;
    const int64_t rows = kernel_.elements(dots_.dots.batch) * tiling[1].block_count(kernel_) *
                         tiling.back().block_count(kernel_) * dots_.parts * height();
    const auto declare = [&](ScalarId id, const loops::Type& type, int64_t row_bytes) {
      partials_[id] = declare_workspace(id, "_partials", type, rows * row_bytes);
    };
    for (const Dot& dot : dots_.dots.outer)
      declare(dot.id, {kernel_[dot.id].dtype}, dots_.pitch(kColumns) * size_of(kernel_[dot.id].dtype));
    for (const ScalarId id : statistics()) {
      declare(id, accumulator_type(kernel_, id),
              int64_t{dots_.lanes} * kCpuAccumulatorGrowth * accumulator_bytes(kernel_, kernel_[id]));
    }
  }

  Size parts() const { return Size::symbol("parts", dots_.parts); }

  Index first_partial_row(const Index& part) const {
    Index tile = digits(0).position;
    for (const int group : {1, schedule_.swept + 1}) tile = tile * digits(group).blocks + digits(group).block;
    return (tile * parts() + part) * height();
  }

  std::vector<Tile> partial_results(const Index& first_row) const {
    std::vector<Tile> tiles;
    tiles.reserve(dots_.outer.size());
    for (const Dot& dot : dots_.dots.outer)
      tiles.push_back({{partials_.at(dot.id), first_row * dots_.pitch(kColumns)}, dots_.pitch(kColumns)});
    return tiles;
  }

  Block merge_parts() {
    const Walk walk = walk_of(kRows, kColumns);
    const Index part = new_variable(names_, "part", parts());
    const Index first = first_partial_row(part);
    const std::vector<Tile> tiles = partial_results(first);
    const auto partial = [&](ScalarId id) { return loops::Variable{partials_.at(id), {first + walk.row}}; };
    const auto merge = [&](ScalarId id) { return Call{"merge_into", {}, {statistic(id, walk.row), partial(id)}}; };
    Block row;
    Block each;
    if (maximum()) {
      const ScalarId id = maximum()->id;
      row.push_back({loops::For{part, 0, parts(), 1, loops::For::kSerial, loops::only({merge(id)})}});
      each = scale_down(tiles, partial, walk.row, partial(id), statistic(id, walk.row));
    }
    for (const ScalarId id : statistics()) {
      if (!maximum() || id != maximum()->id) each.push_back({merge(id)});
    }
    for (size_t at = 0; at < tiles.size(); ++at) {
      each.push_back(
          {Call{"add_row", {}, {results_[at].at(walk.row), tiles[at].at(walk.row), spans_[kColumns].length, part}}});
    }
    row.push_back({loops::For{part, 0, parts(), 1, loops::For::kSerial, std::move(each)}});
    return for_rows(walk, std::move(row));
  }

  // Of each outer dot.
  std::vector<Tile> results_;
  std::map<ScalarId, std::string> statistic_names_;
  std::map<ScalarId, std::string> partials_;
};

}  // namespace

void lower_dots(const Kernel& kernel, const Schedule& schedule, loops::Function& function) {
  DotLowering(kernel, schedule, function).lower();
}

}  // namespace kerf::cpu
