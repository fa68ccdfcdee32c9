#include "core/cuda/dots/multiply.h"

#include <algorithm>
#include <bit>

namespace kerf::cuda {
namespace {

using loops::Block;
using loops::Call;
using loops::Expression;
using loops::For;

// With more multiply-adds than this, the steps of a tile are a loop, which the instruction cache holds.
constexpr int kMostUnrolledProducts = 2048;

Block unrolled(const Index& counter, Block body) {
  return counter == 0 ? body : loops::only({For{counter, 0, counter.max() + 1, 1, For::kUnrolled, std::move(body)}});
}

std::string text_of(bool flag) { return flag ? "true" : "false"; }

Expression value_of(DType type, const loops::Variable& variable) {
  return {.dtype = type, .name = variable.name, .at = variable.at};
}

class Multiplier {
 public:
  Multiplier(const DotPlan& plan, const Staging& staging, const Coordinates& sums, int across, DType type,
             loops::Function& function)
      : plan_(plan),
        staging_(staging),
        sums_(sums),
        across_(across),
        type_(type),
        thread_(function.thread),
        names_(function.names) {}

  // Each step loads every operand's fragments once, for all the products that it is in.
  Block with_mma(const std::vector<TileProduct>& products) {
    const int terms = terms_of_fragment();
    const Index step = counter("step", depth_of(products[0]) / terms);
    const Index first = first_term_of(products[0]) + step * terms;
    const Index row = counter("i", sums_[plan_.rows].group.unroll() / 2);
    const Index column = counter("j", sums_[across_].group.unroll() / 2);
    Block block;
    std::map<ScalarId, std::string> lefts;
    for (const TileProduct& product : products) {
      const auto [entry, is_new] = lefts.try_emplace(product.dot.left);
      if (is_new) entry->second = declare_fragments("left", row, block);
      const loops::Variable left{entry->second, {row}};
      if (is_new) {
        append(block, unrolled(row, product.scores ? round_scores(*product.scores, row, step, left)
                                                   : load_fragment(product.dot.left, row, first, left)));
      }
      const loops::Variable right{declare_fragments("right", column, block), {column}};
      append(block, unrolled(column, load_fragment(product.dot.right, column, first, right)));
      const Call add{"mma_sync",
                     {std::string(name_of(type_))},
                     {loops::Variable{product.sums.name, {row * 2}}, loops::Variable{product.sums.name, {row * 2 + 1}},
                      column * 2, left, right}};
      append(block, unrolled(row, unrolled(column, loops::only({add}))));
    }
    return unrolled(step, std::move(block));
  }

  Block with_wgmma(const std::vector<TileProduct>& products) {
    const Index step = counter("step", depth_of(products[0]) / terms_of_fragment());
    Block block;
    Block steps;
    Call fence{"wgmma_fence"};
    for (const TileProduct& product : products) {
      loops::Variable left;
      if (product.scores) {
        left = {declare_fragments("left", step, block), {step}};
        append(block, unrolled(step, round_scores(*product.scores, 0, step, left)));
        fence.arguments.emplace_back(loops::Variable{left.name});
      } else {
        left = describe(product.dot.left, thread_ / kWarpgroup * (kWarpgroup / 2), step, steps);
      }
      const bool transposes_left = !product.scores && plan_.tile_of(product.dot.left).is_transposed();
      for (int first = 0, all = static_cast<int>(sums_[across_].group.tile()); first < all;) {
        const int width = std::min<int>(std::bit_floor<unsigned>(all - first), kWidestWgmma);
        const loops::Variable right = describe(product.dot.right, first, step, steps);
        steps.push_back({Call{"wgmma_async",
                              {std::string(name_of(type_)), std::to_string(width), std::to_string(first / kQuads),
                               text_of(transposes_left), text_of(plan_.tile_of(product.dot.right).is_transposed())},
                              {loops::Variable{product.sums.name}, left, right}}});
        first += width;
      }
      fence.arguments.emplace_back(loops::Variable{product.sums.name});
    }
    Call wait{"await_wgmma_but", {std::to_string(plan_.lag)}, fence.arguments};
    if (plan_.lag > 0) wait.arguments.clear();
    block.push_back({std::move(fence)});
    append(block, unrolled(step, std::move(steps)));
    append(block, {{Call{"wgmma_commit"}}, {std::move(wait)}});
    return block;
  }

  // A step takes as many terms as one access has.
  Block with_fma(const std::vector<TileProduct>& products) {
    const int terms = kMaxAccessBytes / size_of(type_);
    const int steps = depth_of(products[0]) / terms;
    const Index step = counter("step", steps);
    const Index term = counter("term", terms);
    const Index first = first_term_of(products[0]) + step * terms;
    const Groups both = {plan_.rows, across_};
    Block block;
    Block adds;
    std::map<ScalarId, Expression> lefts;
    for (const TileProduct& product : products) {
      if (!lefts.contains(product.dot.left)) {
        lefts[product.dot.left] = product.scores ? gather_scores(*product.scores, first + term, term, block)
                                                 : load_terms(product.dot.left, first, term, block);
      }
      adds.push_back({loops::Accumulate{product.sums.at(sums_),
                                        {lefts[product.dot.left], load_terms(product.dot.right, first, term, block)}}});
    }
    append(block, unrolled(term, sums_.for_slots(both, sums_.for_lanes(both, std::move(adds)))));
    const int64_t all = std::ssize(products) * (sums_.joint(both).slot.max() + 1) * terms * steps;
    if (products[0].scores || all <= kMostUnrolledProducts || steps == 1) return unrolled(step, std::move(block));
    return loops::only({For{step, 0, steps, 1, For::kSerial, std::move(block)}});
  }

 private:
  Index counter(std::string_view name, int count) const { return count == 1 ? 0 : new_variable(names_, name, count); }

  int terms_of_fragment() const { return kFragmentBytes / size_of(type_); }

  int depth_of(const TileProduct& product) const {
    const OperandTile& tile = plan_.tile_of(product.dot.right);
    return (tile.is_transposed() ? tile.height : tile.width) / plan_.term_warps;
  }

  // Of the warp's share of a turn.
  Index first_term_of(const TileProduct& product) const {
    return plan_.term_warps > 1 ? sums_[plan_.swept].thread * depth_of(product) : 0;
  }

  std::string declare_fragments(std::string_view wish, const Index& counter, Block& block) const {
    std::string name = names_.claim(wish);
    block.push_back({loops::Declare{name, {DType::kI32, kFragmentWords}, {static_cast<int>(counter.max()) + 1}}});
    return name;
  }

  Block round_scores(const Registers& scores, const Index& row, const Index& step, const loops::Variable& to) const {
    return loops::only({Call{
        .helper = "to_fragment",
        .template_arguments = {std::string(name_of(type_))},
        .arguments = {loops::Variable{scores.name, {row * 2}}, loops::Variable{scores.name, {row * 2 + 1}}, step * 2},
        .result = to}});
  }

  // Each eight lanes name the rows of a quarter. The instruction wants a left operand's quarters down first, and a
  // right one's along the terms first.
  Block load_fragment(ScalarId value, const Index& fragment, const Index& first_term, const loops::Variable& to) const {
    const OperandTile& tile = plan_.tile_of(value);
    const Coordinates::Digits& digits = sums_[tile.own];
    const int64_t of_warp = digits.group.tile() / digits.group.product(Binding::kWarp);
    const bool is_left = tile.own == plan_.rows;
    const Index lane = thread_ % kWarp;
    Index own = digits.thread / digits.group.product(Binding::kThread) * of_warp + fragment * kFragmentExtent;
    Block block;
    if (tile.is_widened) {
      const auto term = [&](int of_pair) {
        return staging_.element(tile, own + lane / kQuad, first_term + lane % kQuad * kPair + of_pair, block);
      };
      const InSlot from = term(0);
      Call widen{tile.is_transposed() ? "widen_transposed" : "widen_fragment",
                 {std::string(name_of(type_)), text_of(is_left), std::to_string(tile.panel_width())},
                 {from.slot, from.offset},
                 Call::kNone,
                 to};
      if (tile.is_transposed()) widen.arguments.emplace_back(term(1).offset);
      block.push_back({std::move(widen)});
      return block;
    }
    own = own + (is_left ? lane / 8 % 2 : lane / 16) * 8;
    Index depth = first_term + (is_left ? lane / 16 : lane / 8 % 2) * (kMaxAccessBytes / size_of(type_));
    Index& row = tile.is_transposed() ? depth : own;
    row = row + lane % 8;
    const InSlot from = staging_.element(tile, own, depth, block);
    block.push_back(
        {Call{"load_fragment", {text_of(tile.is_transposed())}, {from.slot, from.offset}, Call::kNone, to}});
    return block;
  }

  loops::Variable describe(ScalarId value, const Index& own, const Index& step, Block& block) const {
    const OperandTile& tile = plan_.tile_of(value);
    const loops::Pointer start = staging_.unswizzled(tile, own, step * terms_of_fragment()).pointer();
    loops::Variable descriptor{names_.claim("matrix")};
    block.push_back({loops::Declare{descriptor.name, {DType::kI64}}});
    block.push_back({Call{"matrix_descriptor",
                          {std::to_string(tile.swizzle), std::to_string(tile.swizzle * tile.height)},
                          {loops::Pointer{start.memory}, start.offset / (kMaxAccessBytes / size_of(type_))},
                          Call::kNone,
                          descriptor}});
    return descriptor;
  }

  // The thread's rows or columns of some terms, with vectors along whichever are contiguous.
  Expression load_terms(ScalarId value, const Index& first_term, const Index& term, Block& block) const {
    const OperandTile& tile = plan_.tile_of(value);
    const Coordinates::Digits& digits = sums_[tile.own];
    const Index& along = tile.is_transposed() ? digits.lane : term;
    const Index& apart = tile.is_transposed() ? term : digits.lane;
    const int lanes = static_cast<int>(along.max()) + 1;
    const loops::Variable packs{names_.claim(tile.own == plan_.rows ? "left" : "right"), {digits.unroll, apart}};
    block.push_back(
        {loops::Declare{packs.name, {type_, lanes}, {digits.group.unroll(), static_cast<int>(apart.max()) + 1}}});
    Block load;
    const InSlot from = tile.is_transposed()
                            ? staging_.element(tile, digits.from_tile_start, first_term + term, load)
                            : staging_.element(tile, digits.from_tile_start + digits.lane, first_term, load);
    load.push_back({Call{"load_shared", {std::to_string(lanes)}, {from.slot, from.offset}, Call::kNone, packs}});
    append(block, unrolled(digits.unroll, unrolled(apart, std::move(load))));
    return value_of(type_, {packs.name, {digits.unroll, apart, along}});
  }

  // A row's scores are spread over its quad.
  Expression gather_scores(const Registers& scores, const Index& position, const Index& term, Block& block) const {
    const Coordinates::Digits& rows = sums_[plan_.rows];
    const loops::Variable gathered{names_.claim("left"), {rows.unroll, term}};
    block.push_back({loops::Declare{gathered.name, {type_}, {rows.group.unroll(), static_cast<int>(term.max()) + 1}}});
    loops::Variable own{scores.name, sums_.array_subscripts({plan_.rows})};
    own.at.insert(own.at.end(), {position / (kQuad * kPair), position % kPair});
    const Call shuffle{
        "from_lane", {}, {own, thread_ % kWarp / kQuad * kQuad + position / kPair % kQuad}, Call::kNone, gathered};
    append(block, unrolled(rows.unroll, unrolled(term, loops::only({shuffle}))));
    return value_of(type_, gathered);
  }

  static constexpr int kFragmentWords = 4;

  const DotPlan& plan_;
  const Staging& staging_;
  const Coordinates& sums_;
  const int across_;
  const DType type_;
  const Index thread_;
  Names& names_;
};

}  // namespace

Block multiply(const Schedule& schedule, const DotPlan& plan, const Staging& staging, const Coordinates& sums,
               int across, const std::vector<TileProduct>& products, loops::Function& function) {
  // Those with the same terms share their steps.
  std::map<int, std::vector<TileProduct>> by_terms;
  for (const TileProduct& product : products) by_terms[plan.tile_of(product.dot.right).depth].push_back(product);
  Block block;
  for (const auto& [terms, some] : by_terms) {
    Multiplier multiplier(plan, staging, sums, across, some[0].dot.type, function);
    append(block, !is_narrow(some[0].dot.type)                ? multiplier.with_fma(some)
                  : schedule.instruction == Instruction::kMma ? multiplier.with_mma(some)
                                                              : multiplier.with_wgmma(some));
  }
  return block;
}

}  // namespace kerf::cuda
