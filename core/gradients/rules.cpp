#include "core/gradients/rules.h"

#include <algorithm>
#include <numbers>

#include "core/gradients/cancellation.h"
#include "core/gradients/products.h"

namespace kerf {
namespace {

using enum Op;
using Shares = std::vector<Share>;

// A slice's gradient is padded to a multiple of the step, so the step must not dwarf the tensor.
constexpr int64_t kMaxPaddedStep = 1 << 16;

// y = op(a, ..., b), and g is the gradient of y.
struct Site {
  Value g, y, a, b;
};

Value operand(Value y, size_t which) { return {y.graph, y.node().operands[which]}; }
Value call(Op op, const Operand& a) { return pointwise(op, {a}); }
Value call(Op op, const Operand& a, const Operand& b) { return pointwise(op, {a, b}); }

// Left alone, a function of a number or an integer would be an f32 whatever the type of `y`.
Value in_type_of(Value y, Value x) {
  const DType type = computed_as(y.dtype());
  return x.node().is_number || computed_as(x.dtype()) != type ? cast(x, type) : x;
}

// The gradient of `x`, if `g` is that of its broadcast. Leading axes aside, it has x's axes.
Value summed_to(Value x, Value g) {
  const int gained = g.rank() - x.rank();
  Axes axes = all_axes(g);
  std::erase_if(axes, [&](int axis) {
    return axis >= gained && (x.node().shape[axis - gained] != 1 || g.node().shape[axis] == 1);
  });
  if (!axes.empty()) g = reduce(kSum, g, axes, /*keepdim=*/axes.back() >= gained);
  return g.shape() == x.shape() ? g : reshape(g, x.shape());
}

// Something of the shape of the reduction `y`, at each element that was reduced.
Value spread(Value y, Value reduced) {
  const Shape shape = operand(y, 0).shape();
  const Axes axes = y.node().reduced_axes();
  Shape kept = shape;
  for (const int axis : axes) kept[axis] = 1;
  const bool lines_up = reduced.shape() == kept || axes.back() < std::ssize(axes);
  return expand(lines_up ? reduced : reshape(reduced, kept), shape);
}

Value reduced_like(Value y, Op op, Value x) {
  return reduce(op, x, Axes(y.node().reduced_axes()), y.rank() == x.rank());
}

Shares product_rule(const Site& site) {
  const auto [g, y, a, b] = site;
  if (a.id == b.id) return {{a, 2 * g * a}};
  return {{a, g * b}, {b, g * a}};
}

Shares quotient_rule(const Site& site) {
  const auto [g, y, a, b] = site;
  if (b.node().op != kExpand) return {{a, g / b}, {b, -(g / b) * y}};
  // One division a row instead of two an element.
  const Value divisor = operand(b, 0);
  const Value inverse = call(kReciprocal, in_type_of(y, divisor));
  return {{a, g * inverse}, {divisor, -summed_to(divisor, g * inverse * a) * inverse}};
}

Shares power_rule(const Site& site) {
  const auto [g, y, a, b] = site;
  if (b.node().op == kLiteral) {
    const double exponent = convert(b.node().literal(), b.dtype(), DType::kF64).real;
    if (exponent == 0) return {};
    return {{a, exponent == 1 ? g : g * b * (exponent == 2 ? a : call(kPow, a, b - 1))}};
  }
  const Value base = in_type_of(y, a);
  const Value exponent = in_type_of(y, b);
  const Value is_flat = call(kAnd, call(kEqual, base, 0), call(kGreaterEqual, exponent, 0));
  return {{a, where(call(kEqual, exponent, 0), 0, g * exponent * call(kPow, base, exponent - 1))},
          {b, g * where(is_flat, 0, y * call(kLog, base))}};
}

// A tie splits the gradient, but at the bound of a clamp all of it goes to the clamped value.
Shares extremum_rule(const Site& site) {
  const auto [g, y, a, b] = site;
  const bool larger = y.node().op == kMaximum;
  const Value a_loses = call(larger ? kLess : kGreater, a, b);
  if (y.node().is_clamp())
    return {{a, where(call(larger ? kGreaterEqual : kLessEqual, a, b), g, 0)}, {b, where(a_loses, g, 0)}};
  const Value won = where(call(kEqual, a, b), 0.5 * g, g);
  return {{a, where(a_loses, 0, won)}, {b, where(call(larger ? kGreater : kLess, a, b), 0, won)}};
}

Shares angle_rule(const Site& site) {
  const auto [g, y, a, b] = site;
  const Value rise = in_type_of(y, a);
  const Value run = in_type_of(y, b);
  const Value squared = rise * rise + run * run;
  const Value scaled = where(call(kEqual, squared, 0), 0, g / squared);
  return {{a, scaled * run}, {b, -scaled * rise}};
}

Shares where_rule(const Site& site) {
  const auto [g, y, condition, b] = site;
  return {{operand(y, 1), where(condition, g, 0)}, {b, where(condition, 0, g)}};
}

Shares sum_rule(const Site& site) {
  const std::optional<Value> deviation = deviation_squared_by(site.y);
  if (!deviation) return {{site.a, spread(site.y, site.g)}};
  return {{operand(*deviation, 0), spread(site.y, 2 * site.g) * *deviation}};
}

// The product of the other elements is 0, unless none of them is.
Shares prod_rule(const Site& site) {
  const auto [g, y, x, same] = site;
  const Value is_zero = call(kEqual, x, 0);
  const Value factor = where(is_zero, 1, x);
  const Value others_are_not = call(kEqual, spread(y, reduced_like(y, kSum, is_zero)), is_zero);
  return {{x, where(others_are_not, spread(y, g * reduced_like(y, kProd, factor)) / factor, 0)}};
}

// The elements that tie share the gradient evenly.
Shares extreme_rule(const Site& site) {
  const auto [g, y, x, same] = site;
  const Value wins = call(kEqual, x, spread(y, y));
  return {{x, spread(y, g / in_type_of(y, reduced_like(y, kSum, wins))) * wins}};
}

// The position along the axis of each element of `x`, as a tensor that broadcasts with it.
Value positions_in(Value x, int axis) {
  Shape column(x.rank() - axis, 1);
  column[0] = x.node().shape[axis];
  const Value positions = iota(*x.graph, column[0]);
  return column.size() == 1 ? positions : reshape(positions, column);
}

Value zeros_like(Value g, const Shape& shape) { return full(*g.graph, shape, 0, computed_as(g.dtype())); }

// For each element of the scan `y`, the sum from there to the end.
Value sums_to_end(Value y, Value terms) {
  const int axis = y.node().axis();
  return flip(scan(kCumSum, flip(terms, axis), axis), axis);
}

// The first zero of a row gets the products without it, and whatever follows it gets nothing.
Shares cumprod_rule(const Site& site) {
  const auto [g, y, x, same] = site;
  const int axis = y.node().axis();
  const Value is_zero = call(kEqual, x, 0);
  const Value zeros = scan(kCumSum, is_zero, axis);
  const Value is_first = call(kAnd, is_zero, call(kEqual, zeros, 1));
  const Value of_first = sums_to_end(y, g * scan(kCumProd, where(is_first, 1, x), axis));
  return {{x, where(call(kEqual, zeros, 0), sums_to_end(y, g * y) / x, where(is_first, of_first, 0))}};
}

// As in PyTorch, the last of equals takes it.
Shares running_extreme_rule(const Site& site) {
  const auto [g, y, x, same] = site;
  const int axis = y.node().axis();
  const Value positions = positions_in(y, axis);
  const Value leader = scan(kCumMax, where(call(kOr, call(kEqual, x, y), call(kIsNan, x)), positions, 0), axis);
  return {{x, scatter(kScatterAdd, zeros_like(g, y.shape()), axis, leader, g)}};
}

Shares permute_rule(const Site& site) {
  Axes inverse = all_axes(site.y);
  for (const int axis : all_axes(site.y)) inverse[site.y.node().permutation()[axis]] = axis;
  return {{site.a, permute(site.g, inverse)}};
}

Shares gather_rule(const Site& site) {
  const auto [g, y, x, index] = site;
  const int axis = y.node().axis();
  // The forward pass has checked the index, so a label needs only a comparison.
  if (y.node().shape[axis] == 1) return {{x, where(call(kEqual, positions_in(x, axis), index), g, 0)}};
  return {{x, scatter(kScatterAdd, zeros_like(g, x.shape()), axis, index, g)}};
}

Shares index_select_rule(const Site& site) {
  const auto [g, y, x, index] = site;
  const int axis = y.node().axis();
  Shape slices = x.shape();
  slices[axis] = product(index.shape());
  const auto flat = [](Value value, const Shape& shape) {
    return value.shape() == shape ? value : reshape(value, shape);
  };
  return {{x, index_add(zeros_like(g, x.shape()), axis, flat(index, {slices[axis]}), flat(g, slices))}};
}

Shares scatter_add_rule(const Site& site) {
  const auto [g, y, x, source] = site;
  return {{x, g}, {source, gather(g, y.node().axis(), operand(y, 1))}};
}

// What is overwritten has no share, be it of `x` or an earlier element of the source.
Shares scatter_rule(const Site& site) {
  const auto [g, y, x, source] = site;
  const int axis = y.node().axis();
  const Value index = operand(y, 1);
  const Value kept = scatter(kScatter, g, axis, index, zeros_like(g, index.shape()));
  const Value taken = gather(g, axis, index);
  if (index.node().shape[axis] == 1) return {{x, kept}, {source, taken}};
  const Value turn = expand(positions_in(index, axis), index.shape());
  const Value last = scatter(kScatter, full(*y.graph, x.shape(), 0, DType::kI64), axis, index, turn);
  return {{x, kept}, {source, where(call(kEqual, gather(last, axis, index), turn), taken, 0)}};
}

Value order_of(Value sorted) {
  return sort(kArgSort, operand(sorted, 0), sorted.node().axis(), sorted.node().is_descending());
}

// Each element takes the gradient at its rank.
Shares sort_rule(const Site& site) {
  const int axis = site.y.node().axis();
  return {{site.a, gather(site.g, axis, sort(kArgSort, order_of(site.y), axis))}};
}

Shares slice_rule(const Site& site) {
  const Node y = site.y.node();
  const auto& [axis, start, step, stop] = y.slice();
  // Straight to the selected elements, so that no whole row is sorted.
  if (site.a.node().op == kSort && site.a.node().axis() == axis) {
    const Value x = operand(site.a, 0);
    const Value selected = slice(order_of(site.a), axis, start, stop, step);
    return {{x, scatter(kScatter, zeros_like(site.g, x.shape()), axis, selected, site.g)}};
  }
  const Size extent = site.a.node().shape[axis];
  Graph& graph = *site.y.graph;
  Value g = site.g;
  if (step.is_constant() && step.value() > kMaxPaddedStep) {
    // Each position looks up its element of g, or a zero behind the last.
    const Value offset = iota(graph, extent) - number(graph, start);
    const Value taken = call(kAnd, call(kGreaterEqual, offset, 0), call(kEqual, call(kMod, offset, step.value()), 0));
    const Value count = number(graph, y.shape[axis]);
    const Value index = where(taken, call(kMinimum, call(kFloorDiv, offset, step.value()), count), count);
    return {{site.a, index_select(pad(g, axis, 0, 1), axis, index)}};
  }
  Shape spaced = y.shape;
  spaced[axis] = spaced[axis] * step;
  if (step != 1) g = reshape(pad(unsqueeze(g, axis + 1), axis + 1, 0, step - 1), spaced);
  return {{site.a, pad(g, axis, start, extent - start - spaced[axis])}};
}

Shares pad_rule(const Site& site) {
  const auto [g, y, x, filling] = site;
  const auto [axis, before, after] = y.node().pad();
  const Value is_filled = pad(full(*y.graph, x.shape(), false, DType::kBool), axis, before, after, true);
  return {{x, pad(g, axis, 0 - before, 0 - after)}, {filling, where(is_filled, g, 0)}};
}

Shares concat_rule(const Site& site) {
  const Node y = site.y.node();
  Shares shares;
  Size start = 0;
  for (const NodeId id : y.operands) {
    const Value part{site.y.graph, id};
    const Size stop = start + part.node().shape[y.axis()];
    shares.push_back({part, slice(site.g, y.axis(), start, stop)});
    start = stop;
  }
  return shares;
}

// For a source, a step function, and an op whose result is no float.
Shares flat(const Site& /*site*/) { return {}; }

struct Rule {
  Op op;
  Shares (*shares)(const Site&);
};

#define SHARES(...)                                  \
  [](const Site& site) -> Shares {                   \
    [[maybe_unused]] const auto [g, y, a, b] = site; \
    return {__VA_ARGS__};                            \
  }

// clang-format off
constexpr Rule kRules[] = {
  {kInput, flat}, {kScalar, flat}, {kLiteral, flat}, {kSize, flat}, {kIota, flat}, {kRand, flat},
  {kFull, SHARES({a, g})},

  {kAdd, SHARES({a, g}, {b, g})},
  {kSub, SHARES({a, g}, {b, -g})},
  {kMul, product_rule},
  {kDiv, quotient_rule},
  {kMod, SHARES({a, g}, {b, -g * call(kFloorDiv, a, b)})},
  {kFmod, SHARES({a, g}, {b, -g * call(kDivTrunc, in_type_of(y, a), b)})},
  {kPow, power_rule},
  {kNeg, SHARES({a, -g})},

  {kLess, flat}, {kLessEqual, flat}, {kGreater, flat}, {kGreaterEqual, flat}, {kEqual, flat}, {kNotEqual, flat},
  {kAnd, flat}, {kOr, flat}, {kXor, flat}, {kInvert, flat}, {kShiftLeft, flat}, {kShiftRight, flat},
  {kFloorDiv, flat}, {kDivTrunc, flat}, {kFloor, flat}, {kCeil, flat}, {kRound, flat}, {kTrunc, flat}, {kSign, flat},
  {kIsNan, flat}, {kIsInf, flat}, {kIsFinite, flat},

  {kAbs, SHARES({a, g * call(kSign, a)})},
  {kExp, SHARES({a, g * y})},
  {kExp2, SHARES({a, g * y * std::numbers::ln2})},
  {kExpm1, SHARES({a, g * (y + 1)})},
  {kLog, SHARES({a, g / a})},
  {kLog2, SHARES({a, g / (a * std::numbers::ln2)})},
  {kLog1p, SHARES({a, g / (a + 1)})},
  {kSqrt, SHARES({a, g / (2 * y)})},
  {kRsqrt, SHARES({a, -0.5 * g * y * y * y})},
  {kReciprocal, SHARES({a, -g * y * y})},
  {kSin, SHARES({a, g * call(kCos, a)})},
  {kCos, SHARES({a, -g * call(kSin, a)})},
  {kTan, SHARES({a, g * (1 + y * y)})},
  {kTanh, SHARES({a, g * (1 - y * y)})},
  {kAsinh, SHARES({a, g * call(kRsqrt, a * a + 1)})},
  {kErf, SHARES({a, g * (2 * std::numbers::inv_sqrtpi) * call(kExp, -(a * a))})},
  {kErfc, SHARES({a, g * (-2 * std::numbers::inv_sqrtpi) * call(kExp, -(a * a))})},
  {kSigmoid, SHARES({a, g * (y * (1 - y))})},
  {kRelu, SHARES({a, where(call(kLessEqual, y, 0), 0, g)})},

  {kMaximum, extremum_rule}, {kMinimum, extremum_rule},
  {kAtan2, angle_rule},
  {kWhere, where_rule},
  {kCast, SHARES({a, g})},

  {kSum, sum_rule}, {kProd, prod_rule}, {kMax, extreme_rule}, {kMin, extreme_rule},
  {kAny, flat}, {kAll, flat}, {kArgMax, flat}, {kArgMin, flat},

  {kMatmul, [](const Site& site) { return matmul_shares(site.y, site.g); }},

  {kCumSum, SHARES({a, sums_to_end(y, g)})}, {kCumProd, cumprod_rule},
  {kCumMax, running_extreme_rule}, {kCumMin, running_extreme_rule},

  {kReshape, SHARES({a, reshape(g, a.shape())})},
  {kPermute, permute_rule},
  {kFlip, SHARES({a, flip(g, y.node().axis())})},
  {kExpand, SHARES({a, summed_to(a, g)})},
  {kSlice, slice_rule}, {kPad, pad_rule}, {kConcat, concat_rule},
  {kIndexSelect, index_select_rule}, {kGather, gather_rule},
  {kSort, sort_rule}, {kArgSort, flat},
  {kScatter, scatter_rule}, {kScatterAdd, scatter_add_rule},
  {kMaterialize, SHARES({a, g})},
};
// clang-format on

#undef SHARES

}  // namespace

bool has_gradient_rule(Op op) { return std::ranges::count(kRules, op, &Rule::op) > 0; }

std::vector<Share> shares_of(Value y, Value g) {
  const Op op = y.node().op;
  if (!has_gradient_rule(op)) fail("'{}' has no gradient", info(op).name);
  const size_t operands = y.node().operands.size();
  if (operands == 0) return {};
  return std::ranges::find(kRules, op, &Rule::op)->shares({g, y, operand(y, 0), operand(y, operands - 1)});
}

}  // namespace kerf
