#include "tools/fuzz/random_ops.h"

#include <algorithm>
#include <cmath>

#include "core/graph/call.h"
#include "core/graph/layers.h"
#include "tools/fuzz/random_products.h"

namespace kerf::fuzz {
namespace {

using enum Op;

// Each step makes a new tensor of an old one, or throws Error if it does not suit that.
class Steps {
 public:
  explicit Steps(Sketch& sketch)
      : sketch_(sketch),
        random_(sketch.random),
        graph_(sketch.graph),
        products_(sketch, [this](Value x) { return altered(x); }) {}

  bool add_all() {
    const bool opens_with_product = sketch_.tensors.empty();
    if (opens_with_product && !try_adding([&] { return products_.opening(); })) return false;
    // Each fusion has a mix of its own, so that some are all layout and others all reductions.
    std::vector<std::pair<Step, int>> mix = {{&Steps::arithmetic, 8}};
    for (const auto& [step, weight] :
         std::vector<std::pair<Step, int>>{{&Steps::any_pointwise, 24},   {&Steps::choice, 4},
                                           {&Steps::cancellation, 6},     {&Steps::conversion, 6},
                                           {&Steps::reduction, 12},       {&Steps::normalization, 16},
                                           {&Steps::reduce_both_ways, 5}, {&Steps::running, 12},
                                           {&Steps::ordering, 12},        {&Steps::layer, 9},
                                           {&Steps::permutation, 8},      {&Steps::reversal, 6},
                                           {&Steps::reshaping, 8},        {&Steps::window, 7},
                                           {&Steps::concatenation, 4},    {&Steps::lookup, 5},
                                           {&Steps::scattering, 6},       {&Steps::multiplication, 5},
                                           {&Steps::attending, 1},        {&Steps::boundary, 1}}) {
      if (random_.percent(60)) mix.emplace_back(step, weight);
    }
    // Most of what follows a product is fit to be its epilogue.
    if (opens_with_product) mix.emplace_back(&Steps::epilogue, 150);
    int left = opens_with_product ? random_.among({0, 0, 0, 1, 1, 2, 2, 3, 5})
                                  : random_.among({1, 2, 3, 4, 4, 5, 6, 7, 8, 10, 14});
    while (left > 0) {
      const Step step = random_.weighted(mix);
      left -= try_adding([&] { return (this->*step)(sketch_.tensor()); }) ? 1 : 0;
    }
    return true;
  }

 private:
  using Step = Value (Steps::*)(Value);

  bool try_adding(const std::function<Value()>& step) {
    const auto before = std::tuple(graph_, sketch_.sizes, sketch_.tensors, sketch_.index_inputs);
    try {
      const Value result = step();
      check_extents(graph_, sketch_.sizes);
      // A first input that is too large must not make every step fail.
      if (size_of_largest(graph_, sketch_.sizes) <=
          std::max(kMostElements, size_of_largest(std::get<Graph>(before), sketch_.sizes))) {
        sketch_.tensors.push_back(result);
        return true;
      }
    } catch (const Error&) {
    }
    std::tie(graph_, sketch_.sizes, sketch_.tensors, sketch_.index_inputs) = before;
    return false;
  }

  int any_axis(Value x) {
    if (x.rank() == 0) fail("it has no axis");
    return random_.percent(30) ? x.rank() - 1 : random_.below(x.rank());
  }

  // Mostly those of the reduction before, so that both fit one kernel.
  Axes reduced_axes(Value x) {
    Axes& axes = last_axes_[x.rank()];
    if (!axes.empty() && random_.percent(80)) return axes;
    axes = {any_axis(x)};
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis != axes[0] && random_.percent(22)) axes.push_back(axis);
    }
    return axes;
  }

  Value positive(Value x) { return random_.percent(20) ? x : pointwise(kAbs, {x}) + 0.5; }
  Value as_real(Value x) { return is_float(x.dtype()) ? x : cast(x, DType::kF32); }

  Value truth(Value x) {
    if (x.dtype() == DType::kBool) return x;
    return pointwise(random_.among({kLess, kGreater, kLessEqual, kGreaterEqual}), {x, sketch_.partner(x)});
  }

  Value arithmetic(Value x) { return binary(random_.among({kAdd, kAdd, kSub, kMul, kMul}), x, sketch_.partner(x)); }

  Value binary(Op op, Value a, Value b) {
    if (random_.percent(30)) std::swap(a, b);
    const Typing typing = info(op).typing;
    if (typing == Typing::kShift || typing == Typing::kBitwise) {
      const bool are_truths = typing == Typing::kBitwise && random_.percent(40);
      for (Value* operand : {&a, &b}) {
        if (is_float(operand->dtype())) *operand = are_truths ? truth(*operand) : as_integer(random_, *operand);
      }
    }
    if (op == kPow && random_.percent(35)) return pointwise(op, {a, random_.among({2, 3})});
    if (op == kPow && is_float(a.dtype())) a = positive(a);
    if (op == kDiv && random_.percent(50)) b = positive(b);
    const Value result = pointwise(op, {a, b});
    if (result.node().is_number) fail("it is no tensor");
    return result;
  }

  Value any_pointwise(Value x) {
    std::vector<Op> ops;
    for (const OpInfo& entry : all_ops()) {
      if (entry.typing != Typing::kOwn) ops.push_back(entry.op);
    }
    const Op op = random_.among(ops);
    if (info(op).arity == 2) return binary(op, x, sketch_.partner(x));
    if (op == kInvert && is_float(x.dtype())) x = as_integer(random_, x);
    const auto run = info(op).real.run;
    const bool needs_positive = run != nullptr && !(std::isfinite(run(-2, 0)) && std::isfinite(run(0, 0)));
    return pointwise(op, {needs_positive ? positive(x) : x});
  }

  // A product and its twin, whose difference shows if only one of them is rounded.
  Value cancellation(Value x) {
    const Value factor = random_.percent(40) ? Operand(0.3).in(graph_) : sketch_.partner(x);
    const Value product = x * factor;
    if (random_.percent(40)) return factor * x - reduce(kMax, product, reduced_axes(product), true);
    return product - (random_.percent(50) ? factor * x : materialize(x) * factor);
  }

  Value choice(Value x) {
    if (random_.percent(20)) return clamp_side(kMinimum, clamp_side(kMaximum, x, -1), sketch_.partner(x));
    const Value condition = truth(random_.percent(50) ? x : pointwise(kAbs, {sketch_.partner(x)}));
    const Value other = sketch_.partner(x);
    return random_.percent(50) ? where(condition, x, other) : where(condition, other, x);
  }

  Value conversion(Value x) { return cast(x, sketch_.any_type()); }
  Value boundary(Value x) { return materialize(x); }
  Value multiplication(Value x) { return products_.product(x); }
  Value attending(Value x) { return products_.attention(x); }

  // What may come between an input and a product, or between two products.
  Value altered(Value x) {
    const Step step = random_.weighted<Step>({{&Steps::arithmetic, 8},
                                              {&Steps::any_pointwise, 4},
                                              {&Steps::choice, 2},
                                              {&Steps::reversal, 1},
                                              {&Steps::rotation, 1},
                                              {&Steps::shuffled, 2},
                                              {&Steps::layer, 2}});
    return (this->*step)(x);
  }

  Value rotation(Value x) {
    const int axis = any_axis(x);
    const Size extent = x.shape()[axis];
    return concat({slice(x, axis, extent / 2, extent), slice(x, axis, 0, extent / 2)}, axis);
  }

  Value shuffled(Value x) {
    const int axis = any_axis(x);
    return index_select(x, axis, sketch_.indices({x.shape()[axis]}, x.shape()[axis]));
  }

  Value epilogue(Value x) {
    switch (random_.below(8)) {
      case 0: return gelu(as_real(x), random_.percent(50));
      case 1: return dropout(as_real(x), 0.25, random_.below(1000));
      case 2: return conversion(x);
      case 3: return random_.percent(50) ? permutation(x) : reshaping(x);
      case 4: return random_.percent(50) ? window(x) : pointwise(kRelu, {x});
      default: return arithmetic(x);
    }
  }

  // Mostly such that their product neither overflows nor vanishes.
  Value factors(Value x) {
    if (x.dtype() == DType::kBool || random_.percent(15)) return x;
    return is_float(x.dtype()) ? 1 + pointwise(kTanh, {x}) / 64 : pointwise(kOr, {x, 1});
  }

  Value running(Value x) {
    const int axis = reduced_axes(x)[0];
    const Op op = random_.weighted<Op>({{kCumSum, 6}, {kCumProd, 1}, {kCumMax, 2}, {kCumMin, 1}});
    if (op == kCumProd) x = factors(x);
    return random_.percent(20) ? flip(scan(op, flip(x, axis), axis), axis) : scan(op, x, axis);
  }

  // Whole or only its first few, and often with the other of values and positions.
  Value ordering(Value x) {
    const int axis = reduced_axes(x)[0];
    const int64_t length = sketch_.value_of(x.shape()[axis]);
    const bool descending = random_.percent(60);
    const bool is_whole = random_.percent(45);
    const int64_t kept = std::min<int64_t>(length, random_.among({1, 2, 3, 4, 4, 8, 13, 16, 50, 130, 600}));
    const auto result = [&](Op op) {
      const Value all = sort(op, x, axis, descending);
      return is_whole ? all : slice(all, axis, 0, kept);
    };
    if (random_.percent(15)) return gather(expand(sketch_.partner(x), x.shape()), axis, result(kArgSort));
    const bool gives_values = random_.percent(60);
    if (random_.percent(40)) sketch_.tensors.push_back(result(gives_values ? kArgSort : kSort));
    return result(gives_values ? kSort : kArgSort);
  }

  Value statistic(Value x, const Axes& axes, bool keepdim) {
    if (random_.percent(12)) return mean(x, axes, keepdim);
    if (random_.percent(12)) return var(x, axes, keepdim, random_.among({0, 1}));
    const Op op = random_.weighted<Op>(
        {{kSum, 42}, {kMax, 14}, {kMin, 10}, {kProd, 7}, {kAny, 5}, {kAll, 5}, {kArgMax, 9}, {kArgMin, 8}});
    if (finds_position(op)) return reduce(op, x, {axes[0]}, keepdim);
    // So that the result depends on all terms, the deciding truth is rare.
    if (op == kProd) x = factors(x);
    if (has(op, Trait::kLogical) && is_float(x.dtype()) && random_.percent(85))
      x = pointwise(op == kAny ? kGreater : kLess, {x, random_.among({1.5, 2.5, 3.25})});
    return reduce(op, x, axes, keepdim);
  }

  Value reduction(Value x) { return statistic(x, reduced_axes(x), random_.percent(45)); }

  Value normalization(Value x) {
    const Value reduced = sketch_.tensors.emplace_back(statistic(x, reduced_axes(x), true));
    const Op op = random_.weighted<Op>({{kSub, 8}, {kAdd, 3}, {kMul, 4}, {kDiv, 4}, {kMaximum, 1}, {kEqual, 1}});
    return binary(op, random_.percent(80) ? x : sketch_.partner(x), reduced);
  }

  // Along the rows and along the columns, as in the gradient of a norm.
  Value reduce_both_ways(Value x) {
    const Axes rows = reduced_axes(x);
    Axes columns = all_axes(x);
    std::erase_if(columns, [&](int axis) { return std::ranges::count(rows, axis) > 0; });
    if (columns.empty()) fail("no axis is left");
    const Value result = random_.percent(70) ? x - statistic(x, rows, true) : statistic(x, rows, false);
    const bool follows = result.rank() == x.rank() && random_.percent(40);
    sketch_.tensors.push_back(statistic(follows ? result : x, columns, random_.percent(30)));
    return result;
  }

  Value layer(Value x) {
    x = as_real(x);
    const int axis = reduced_axes(x)[0];
    const auto affine = [&](int along) -> Affine {
      if (random_.percent(40)) return {};
      const Value weight = sketch_.new_input({x.shape()[along]});
      return {weight, random_.percent(50) ? std::optional(sketch_.new_input(weight.shape())) : std::nullopt};
    };
    constexpr double kEps = 0.01;
    switch (random_.below(10)) {
      case 0: return log_softmax(x, axis);
      case 1: return layer_norm(x, affine(x.rank() - 1), kEps);
      case 2: return rms_norm(x, affine(x.rank() - 1), kEps);
      case 3: return batch_norm(x, affine(axis), kEps, axis);
      case 4: return instance_norm(x, affine(axis), kEps, axis);
      case 5: {
        const int64_t groups = some_divisor(x.shape()[axis]);
        return group_norm(x, groups, affine(axis), kEps, axis);
      }
      case 6: return dropout(x, 0.25, random_.below(1000));
      case 7: return random_.percent(30) ? silu(x) : gelu(x, random_.percent(50));
      default: return softmax(x, axis);
    }
  }

  int64_t some_divisor(const Size& extent) {
    std::vector<int64_t> divisors;
    const int64_t value = sketch_.value_of(extent);
    for (int64_t divisor = 2; divisor <= 64; ++divisor) {
      if (value % divisor == 0) divisors.push_back(divisor);
    }
    return divisors.empty() ? 1 : random_.among(divisors);
  }

  Value permutation(Value x) { return permute(x, random_.permutation(x.rank())); }

  Value reversal(Value x) {
    const Value flipped = flip(x, any_axis(x));
    return random_.percent(20) ? x + flipped : flipped;
  }

  Value reshaping(Value x) {
    Shape shape = x.shape();
    if (shape.empty() || random_.percent(20)) {
      const int axis = random_.below(shape.size() + 1);
      shape.insert(shape.begin() + axis, random_.percent(30) ? 1 : random_.between(2, 9));
      return expand(unsqueeze(x, axis), shape);
    }
    // The same elements under extents that do not refine each other.
    if (random_.percent(15)) return reshape(x, permutation(x).shape());
    const int axis = any_axis(x);
    if (axis > 0 && random_.percent(45)) {
      shape[axis - 1] = shape[axis - 1] * shape[axis];
      shape.erase(shape.begin() + axis);
    } else {
      const int64_t divisor = some_divisor(shape[axis]);
      shape[axis] = shape[axis] / divisor;
      shape.insert(shape.begin() + axis + random_.below(2), divisor);
    }
    return reshape(x, shape);
  }

  Value window(Value x) {
    const int axis = any_axis(x);
    const Size extent = x.shape()[axis];
    const auto margin = [&] { return random_.among<Size>({0, 0, 1, 1, 2, 3, 4, 8, 13, extent / 2}); };
    const Size first = margin();
    const Size last = margin();
    switch (random_.below(7)) {
      case 0: return slice(x, axis, first, extent) - slice(x, axis, 0, extent - first);
      case 1: return x + pad(x, axis, first, 0 - first);
      case 2:
      case 3: return pad(x, axis, random_.percent(20) ? 0 - first : first, last, sketch_.number(x.dtype()));
      default: return slice(x, axis, first, extent - last, random_.among({1, 1, 1, 2, 3}));
    }
  }

  Value concatenation(Value x) {
    if (random_.percent(25)) return rotation(x);
    const int axis = any_axis(x);
    Shape shape = x.shape();
    const Size extent = shape[axis];
    std::vector<Value> parts = {x};
    for (int more = random_.among({1, 1, 1, 2, 5}); more > 0; --more) {
      const bool is_new = random_.percent(50);
      if (is_new) shape[axis] = sketch_.new_extent(awkward_extent(random_, 2, sketch_.value_of(extent)));
      const Value part = is_new ? sketch_.new_input(shape) : expand(sketch_.partner(x), x.shape());
      parts.insert(parts.begin() + random_.below(parts.size() + 1), part);
    }
    return concat(parts, axis);
  }

  Value lookup(Value x) {
    const int axis = any_axis(x);
    Shape shape = x.shape();
    const Size extent = shape[axis];
    if (random_.percent(12)) return gather(x, axis, reduce(kArgMax, x, {axis}, true));
    if (random_.percent(60)) shape[axis] = awkward_extent(random_, 2, 2 * sketch_.value_of(extent));
    if (random_.percent(45)) return gather(x, axis, sketch_.indices(shape, extent));
    const Shape picks = random_.weighted<Shape>({{{shape[axis]}, 8}, {{2, shape[axis]}, 1}, {Shape(), 1}});
    return index_select(x, axis, sketch_.indices(picks, extent));
  }

  // Either `x` is scattered into, or it is the source.
  Value scattering(Value x) {
    const int axis = any_axis(x);
    Shape shape = x.shape();
    const int64_t other = awkward_extent(random_, 1, random_.percent(50) ? 8 : 4 * sketch_.value_of(shape[axis]));
    shape[axis] = sketch_.new_extent(std::max<int64_t>(other, 1));
    const bool is_new = random_.percent(75) || !shape[axis].is_constant();
    Value source = is_new ? sketch_.new_input(shape, x.dtype()) : full(graph_, shape, 1, x.dtype());
    if (random_.percent(50)) std::swap(x, source);
    const Size extent = x.shape()[axis];
    const Op op = random_.among({kScatter, kScatterAdd});
    Shape distinct = source.shape();
    const bool are_slices = random_.percent(40);
    for (int at = 0; at < x.rank(); ++at) {
      if (at != axis && (are_slices || random_.percent(15))) distinct[at] = 1;
    }
    return scatter(op, x, axis, expand(sketch_.indices(distinct, extent), source.shape()), source);
  }

  Sketch& sketch_;
  Random& random_;
  Graph& graph_;
  Products products_;
  // By rank.
  std::map<int, Axes> last_axes_;
};

}  // namespace

bool add_random_ops(Sketch& sketch) { return Steps(sketch).add_all(); }

}  // namespace kerf::fuzz
