#include "core/cuda/dots/scores.h"

#include <algorithm>
#include <cfloat>
#include <utility>

#include "core/cuda/combine.h"
#include "core/cuda/exchange.h"
#include "core/loops/signature.h"

namespace kerf::cuda {
namespace {

using loops::Block;
using loops::Call;

// The shift stays until a score is so much above it, which after the first tile is rare. Weights then reach 55,
// which leaves room for kLargestGain.
constexpr int kSlack = 4;

Tiling layout_of_scores(const Kernel& kernel, const DotPlan& plan, const Tiling& tiling) {
  Tiling layout;
  for (const Group& group : tiling) layout.push_back({group.name, group.axes});
  std::ranges::remove_copy_if(tiling[plan.rows].digits, std::back_inserter(layout[plan.rows].digits), &Digit::is_outer);
  Group& swept = layout[plan.swept];
  swept.digits = {{Binding::kUnroll, tiling[plan.swept].tile() / (int64_t{kQuad} * kPair)},
                  {Binding::kThread, kQuad},
                  {Binding::kVector, kPair}};
  swept.is_peeled = kernel.elements(swept.axis_set()) % kPair != 0;
  return layout;
}

}  // namespace

Block scale_weighed(const RunningMaximum& maximum, const Scope& scope, const Coordinates& coordinates, int rows,
                    const loops::Variable& factor) {
  Block block;
  for (const ScalarId id : maximum.scaled) {
    const loops::Variable row{scope.registers.at(id).name, coordinates.array_subscripts({rows})};
    block.push_back({Call{"scale_sums", {}, {row, factor}}});
  }
  return block;
}

Scores::Scores(const Kernel& kernel, const DotPlan& plan, const Coordinates& main, Scope scope,
               loops::Function& function)
    : kernel_(kernel),
      plan_(plan),
      main_(main),
      scope_(std::move(scope)),
      names_(function.names),
      dealt_(kernel, layout_of_scores(kernel, plan, main.tiling()), function, main),
      groups_{plan.batch, plan.rows, plan.swept},
      visibilities_(find_visibilities(kernel, plan.dots.swept)) {
  std::erase_if(visibilities_, [&](const Visibility& visibility) {
    const AxisSet other = axes_of(visibility.margin) & ~plan.dots.swept;
    return other != 0 && other != plan.dots.rows;
  });
}

// At a position along the swept group, in the row of the tile where it is greatest or least.
Index Scores::margin_at(const Visibility& visibility, bool is_best_row, const Index& position) const {
  const Coordinates::Digits& rows = main_[plan_.rows];
  return visibility.margin.substitute([&](const Variable& axis) -> std::optional<Index> {
    if (axis_bit(axis.id) == plan_.dots.swept) return position;
    const bool is_last = (visibility.margin.stride_of(kernel_.axis(axis.id)) > 0) == is_best_row;
    return rows.tile_start + (is_last ? rows.group.tile() - 1 : 0);
  });
}

void Scores::narrow_to_visible(Index& begin, Index& end, Block& block) const {
  const Coordinates::Digits& swept = main_[plan_.swept];
  const int64_t tile = swept.group.tile();
  for (const Visibility& visibility : visibilities_) {
    const Index margin = margin_at(visibility, true, 0);
    if (visibility.margin.stride_of(kernel_.axis(swept.group.axes[0])) < 0) {
      end = name_clamped(names_, "visible_end", margin + 1, 0, end, block);
    } else {
      begin = name_clamped(names_, "visible_start", margin * -1, begin, Index(swept.extent), block) / tile * tile;
    }
  }
}

// Where the whole tile is within the extents, and no mask hides any of it.
Mask Scores::is_plain() const {
  Mask plain;
  for (const int group : {plan_.rows, plan_.swept}) {
    const Coordinates::Digits& digits = main_[group];
    if (!digits.guard.empty()) plain.push_back({digits.tile_start + (digits.group.tile() - 1), digits.extent});
  }
  const Coordinates::Digits& swept = main_[plan_.swept];
  for (const Visibility& visibility : visibilities_) {
    const bool falls = visibility.margin.stride_of(kernel_.axis(swept.group.axes[0])) < 0;
    plain.push_back({margin_at(visibility, false, swept.tile_start + (falls ? swept.group.tile() - 1 : 0)), 0, false});
  }
  return plain;
}

Body Scores::last_body() const {
  Body body{.groups = groups_, .reductions = plan_.dots.statistics};
  if (plan_.dots.maximum) std::erase(body.reductions, plan_.dots.maximum->id);
  return body;
}

Block Scores::before_sweep() {
  // Only to find what they need.
  Scope within = scope_;
  for (const Dot& dot : plan_.dots.inner) within.registers[dot.id];
  Body all{.groups = groups_, .reductions = plan_.dots.statistics};
  for (const Dot& dot : plan_.dots.outer) all.writes.emplace_back(dot.left, Place());
  Body ahead{.groups = {plan_.batch, plan_.rows}, .holds = invariants_of(kernel_, within, all, plan_.dots.swept)};
  // Held, a position would take twice the bits.
  std::erase_if(ahead.holds, [&](ScalarId id) { return kernel_[id].op == Op::kIota; });
  Block block = run(kernel_, main_, ahead, scope_, names_);
  if (!plan_.dots.maximum) return block;
  // It starts finite, so that -inf weighs 0 and is not NaN.
  const loops::Type type = accumulator_type(kernel_, plan_.dots.maximum->id);
  shift_ = declare_accumulator(dealt_, names_.claim("shift"), type, {plan_.rows}, 0, block);
  const loops::Expression least{
      .op = Op::kLiteral, .dtype = type.dtype, .constant = {.real = type.dtype == DType::kF32 ? -FLT_MAX : -DBL_MAX}};
  append(block, dealt_.for_slots({plan_.rows}, loops::only({loops::Accumulate{shift_.at(dealt_), {least}}})));
  return block;
}

std::vector<TileProduct> Scores::declare_inner_dots(Block& block) {
  std::vector<TileProduct> products;
  for (const Dot& dot : plan_.dots.inner) {
    scope_.registers[dot.id] =
        declare_accumulator(dealt_, names_.claim(name_of_value(kernel_[dot.id]) + "_acc"),
                            accumulator_type(kernel_, dot.id), {plan_.rows, plan_.swept}, dealt_.lane(groups_), block);
    products.push_back({dot, scope_.registers[dot.id]});
  }
  return products;
}

Registers Scores::declare(ScalarId id, Block& block) const {
  Registers registers{names_.claim(name_of_value(kernel_[id]) + "_tile"), {plan_.rows, plan_.swept}, true};
  block.push_back({registers.declaration(dealt_, kernel_[id].dtype)});
  return registers;
}

// Most tiles need neither guards nor masks, so those get a form of their own.
Block Scores::run_either_way(const Body& body, Block if_masked) {
  const auto code = [&](const Coordinates& coordinates, const Body& own, Scope scope) {
    return coordinates.for_tiles(groups_, run(kernel_, coordinates, own, scope, names_));
  };
  const Mask plain = is_plain();
  if (plain.empty()) return loops::only({loops::If{.body = code(dealt_, body, scope_)}});
  Scope visible = scope_;
  Block quick;
  for (const Visibility& visibility : visibilities_) {
    if (visible.has(visibility.test)) continue;
    const loops::Variable known{(visible.registers[visibility.test] = {names_.claim("known")}).name};
    const loops::Expression value{
        .op = Op::kLiteral, .dtype = DType::kBool, .constant = {.integer = visibility.passes}};
    quick.push_back({loops::Assign{known, value, true}});
  }
  Body whole = body;
  for (Fill& fill : whole.fills) fill.lanes.clear();
  append(quick, code(dealt_.unguarded(), whole, visible));
  append(if_masked, code(dealt_, body, scope_));
  return loops::only({loops::If{.mask = plain, .body = std::move(quick), .otherwise = std::move(if_masked)}});
}

Block Scores::follow_maximum(const RunningMaximum& maximum) {
  Block block;
  const ScalarId score = kernel_[maximum.id].operands[0];
  Body body{.groups = groups_, .reductions = {maximum.id}};
  if (!scope_.has(score)) body.fills.push_back({score, declare(score, block)});
  append(block, run_either_way(body, {}));
  for (const Fill& fill : body.fills) scope_.registers[fill.value] = fill.into;
  const Registers so_far = std::exchange(scope_.registers[maximum.id], shift_);

  const loops::Variable factor{names_.claim("factor")};
  Block row = {{loops::Declare{factor.name, {kernel_[maximum.id].dtype}}},
               {Call{"raise_shift", {}, {so_far.at(dealt_), shift_.at(dealt_)}, Call::kNone, factor}}};
  append(row, scale_weighed(maximum, scope_, dealt_, plan_.rows, factor));
  const Index must = new_variable(names_, "is_outgrown", 2);
  block.push_back({loops::Declare{must.text(), {DType::kI32}}});
  block.push_back({Call{"must_shift",
                        {},
                        {loops::Variable{so_far.name}, loops::Variable{shift_.name}, Index(kSlack)},
                        Call::kNone,
                        loops::Variable{must.text()}}});
  append(block, loops::guarded({{must, 1, false}}, dealt_.for_slots({plan_.rows}, std::move(row))));
  return loops::commented("Follow the maximum.", std::move(block));
}

Block Scores::compute(std::vector<TileProduct>& outer) {
  Block block = plan_.dots.maximum ? follow_maximum(*plan_.dots.maximum) : Block();
  Body body = last_body();
  // A pair may end past the extent. That lane must stay 0 too, or an infinite weight would make its zeros NaN.
  const Coordinates::Digits& swept = dealt_[plan_.swept];
  const Mask inside = swept.group.is_peeled ? Mask{{swept.position + swept.lane, swept.extent}} : Mask();
  Block zeros;
  Block last;
  for (TileProduct& product : outer) {
    const ScalarId value = before_rounding(kernel_, product.dot.left, product.dot.type);
    const auto known = std::ranges::find(body.fills, value, &Fill::value);
    if (known != body.fills.end()) {
      product.scores = known->into;
      continue;
    }
    product.scores = body.fills.emplace_back(Fill{value, declare(value, last), inside}).into;
    zeros.push_back(
        {loops::Assign{product.scores->at(dealt_), {.op = Op::kLiteral, .dtype = kernel_[value].dtype}, false}});
  }
  append(last, run_either_way(body, dealt_.for_slots(groups_, dealt_.for_lanes(groups_, std::move(zeros)))));
  append(block, loops::commented("Compute the scores.", std::move(last)));
  return block;
}

}  // namespace kerf::cuda
