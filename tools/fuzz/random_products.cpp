#include "tools/fuzz/random_products.h"

#include <cmath>

#include "core/graph/layers.h"

namespace kerf::fuzz {
namespace {

Shape batches_of(Value x) {
  if (x.rank() < 2) fail("it is no matrix");
  return {x.node().shape.begin(), x.node().shape.end() - 2};
}

Size height_of(Value x) { return x.node().shape.end()[-2]; }
Size width_of(Value x) { return x.node().shape.back(); }

Shape with_matrix(Shape batches, const Size& height, const Size& width) {
  batches.insert(batches.end(), {height, width});
  return batches;
}

}  // namespace

Products::Products(Sketch& sketch, std::function<Value(Value)> alter)
    : sketch_(sketch),
      random_(sketch.random),
      alter_(std::move(alter)),
      granule_(random_.among({1, 1, 8, 8, 16, 64})),
      widens_(random_.percent(25)) {}

Size Products::extent(int64_t least, int64_t most) {
  const int64_t value = awkward_extent(random_, least, most);
  return sketch_.new_extent(value > 1 && random_.percent(92) ? round_up(value, granule_) : value);
}

// A few as in decoding, part of a tile, or several tiles.
Size Products::rows() {
  if (random_.percent(15)) return sketch_.new_extent(random_.between(1, 8));
  if (random_.percent(50)) return sketch_.new_extent(awkward_extent(random_, 9, 280));
  return extent(9, 280);
}

Shape Products::batches() {
  Shape shape(random_.weighted<int>({{0, 50}, {1, 30}, {2, 17}, {3, 3}}));
  for (Size& each : shape)
    each = sketch_.new_extent(random_.weighted<int>({{0, 1}, {1, 15}, {2, 50}, {3, 30}, {5, 4}}));
  return shape;
}

// Those of an operand that some or all of x's batches have in common.
Shape Products::shared_batches(Value x) {
  Shape shape = batches_of(x);
  if (random_.percent(35)) return {};
  for (Size& each : shape) each = random_.percent(20) ? 1 : each;
  return shape;
}

// A view of a new input.
Value Products::stored(const Shape& shape, DType dtype) {
  const int rank = static_cast<int>(shape.size());
  if (random_.percent(8)) {
    const int axis = rank - 1 - random_.below(2);
    const int64_t before = random_.among({0, 1, 8, 16});
    Shape larger = shape;
    const int64_t after = random_.among({0, 3, 8});
    larger[axis] = shape[axis] + before + after;
    const Value whole = sketch_.new_input(larger, dtype);
    return slice(whole, axis, before, whole.shape()[axis] - after);
  }
  if (random_.percent(55)) return sketch_.new_input(shape, dtype);
  // Transposed, or with the heads inside the rows.
  const int axis = rank > 2 && random_.percent(35) ? rank - 3 : rank - 2;
  Shape swapped = shape;
  std::swap(swapped[axis], swapped[axis + 1]);
  const Value given = sketch_.new_input(swapped, dtype);
  Axes order = all_axes(given);
  std::swap(order[axis], order[axis + 1]);
  return permute(given, order);
}

// An operand, with any prologue.
Value Products::matrix(Shape batches, const Size& height, const Size& width, DType dtype) {
  using enum DType;
  const Shape shape = with_matrix(std::move(batches), height, width);
  if (widens_ && size_of(dtype) >= 4) {
    const DType narrow = random_.percent(15) ? sketch_.any_type() : is_float(dtype) ? kF16 : kI8;
    return cast(stored(shape, narrow), dtype);
  }
  if (!is_float(dtype) || is_f8(dtype) || random_.percent(88)) {
    const Value given = stored(shape, dtype);
    return random_.percent(12) ? alter_(given) : given;
  }
  const Value widened = cast(stored(shape, random_.among({kI8, kI8, kU8, kF8E4M3, kF8E5M2, kF32})), dtype);
  if (random_.percent(50)) return widened;
  return widened * sketch_.new_input(random_.among<Shape>({{width}, {height, 1}, Shape()}), dtype);
}

DType Products::type_beside(Value x) { return random_.percent(92) ? x.dtype() : sketch_.any_type(); }

Value Products::opening() {
  const DType dtype = sketch_.usual_type();
  if (is_float(dtype) && random_.percent(45)) {
    if (random_.percent(15)) return packed_attention();
    const Shape heads = batches();
    const Size queries = rows();
    return attention(matrix(heads, queries, random_.percent(5) ? extent(200, 300) : extent(8, 128), dtype));
  }
  const bool is_long = random_.percent(15);
  const Shape leading = is_long && random_.percent(70) ? Shape() : batches();
  const Size height = is_long ? extent(2, 40) : rows();
  return product(matrix(leading, height, is_long ? extent(600, 9000) : extent(4, 400), dtype));
}

Value Products::product(Value x) {
  const Shape shared = shared_batches(x);
  const int64_t room =
      kMostElements * kTermsPerElement / 3 / std::max<int64_t>(sketch_.value_of(kerf::product(x.shape())), 1);
  const Size other = extent(std::min<int64_t>(room, 8), std::min<int64_t>(room, 280));
  const DType dtype = type_beside(x);
  const auto times_new = [&](Value left) { return matmul(left, matrix(shared, width_of(x), other, dtype)); };
  switch (random_.below(14)) {
    case 0:
    case 1: {
      const Value weight = matrix({}, other, width_of(x), dtype);
      return linear(x, weight, random_.percent(75) ? std::optional(sketch_.new_input({other})) : std::nullopt);
    }
    case 2: return matmul(matrix(shared, other, height_of(x), dtype), x);
    case 3: return random_.percent(50) ? matmul(x, transposed(x)) : matmul(transposed(x), x);
    case 4:
    case 5: {
      const Value gate = sketch_.tensors.emplace_back(times_new(x));
      const Value second = times_new(x);
      return random_.percent(30) ? second : (is_float(gate.dtype()) ? silu(gate) : gate) * second;
    }
    case 6: {
      const Value first = times_new(x);
      return first + times_new(matrix(batches_of(x), height_of(x), width_of(x), x.dtype()));
    }
    case 7: {
      const Value change = times_new(x);
      return sketch_.new_input(change.shape(), change.dtype()) + change;
    }
    case 8: {
      // Two layers, whose hidden values may stay in a kernel as scores do.
      const Value hidden = pointwise(Op::kRelu, {times_new(x)});
      return matmul(hidden, matrix(shared, other, extent(8, 64), hidden.dtype()));
    }
    case 9: return matmul(softmax(x, -1), matrix(shared, width_of(x), other, dtype));
    default: return times_new(x);
  }
}

Value Products::attention(Value x) {
  Shape heads = batches_of(x);
  // Heads that share their keys.
  if (!heads.empty() && random_.percent(25)) heads[random_.below(heads.size())] = 1;
  const Size keys = random_.percent(45) ? height_of(x) : random_.percent(8) ? extent(500, 2000) : extent(9, 280);
  Value k = random_.percent(5) ? x : matrix(heads, keys, width_of(x), type_beside(x));
  // All scores are far below 0, which is what a key past the last one has.
  if (is_float(k.dtype()) && random_.percent(8)) std::tie(x, k) = std::pair(x + 6, k - 6);
  const Size width = random_.percent(70) ? width_of(x) : extent(8, 128);
  return attend(x, k, random_.percent(5) ? k : matrix(heads, height_of(k), width, type_beside(x)));
}

// One tensor has the queries, keys and values of all heads, and so has the result.
Value Products::packed_attention() {
  const Size batch = sketch_.new_extent(random_.between(1, 2));
  const Size length = rows();
  const int64_t heads = random_.between(1, 3);
  const int64_t width = random_.among({8, 16, 24, 32, 64, 64, 80});
  const Value packed = sketch_.new_input({batch, length, 3 * heads * width}, sketch_.usual_type());
  const auto part = [&](int64_t which) {
    const Value columns = slice(packed, 2, which * heads * width, (which + 1) * heads * width);
    return permute(reshape(columns, {batch, length, heads, width}), {0, 2, 1, 3});
  };
  const Value q = part(0);
  const Value k = part(1);
  const Value result = attend(q, k, part(2));
  return reshape(permute(result, {0, 2, 1, 3}), {batch, length, heads * width});
}

Value Products::attend(Value q, Value k, Value v) {
  // Larger scales give a few keys all the weight, and let the maximum grow by leaps.
  const double usual = 1 / std::sqrt(std::max<int64_t>(sketch_.value_of(width_of(q)), 1));
  const Value scale = random_.percent(10) ? sketch_.number(DType::kF32)
                                          : Operand(usual * random_.among({1, 1, 1, 3, 3, 20, -1})).in(sketch_.graph);
  if (random_.percent(35)) return kerf::attention(q, k, v, scale, random_.percent(60));
  Value scores = random_.percent(20) ? matmul(q * scale, transposed(k)) : matmul(q, transposed(k)) * scale;
  if (random_.percent(20)) scores = scores + sketch_.partner(scores);
  // With such a slope, each tile of keys has a new maximum.
  if (random_.percent(25)) scores = scores + iota(sketch_.graph, width_of(scores), scores.dtype()) * 0.125;
  // Their exponentials then vanish or overflow, unless the maximum is right.
  if (random_.percent(15)) scores = scores + random_.among({-150, 150});
  if (random_.percent(10)) scores = random_.percent(50) ? alter_(scores) : 5 * pointwise(Op::kTanh, {scores / 5});
  if (random_.percent(15)) return attention_gradient(q, k, v, scores);
  if (random_.percent(8)) return matmul(where(is_visible(scores), scores, 0), v);
  for (int masks = random_.among({0, 1, 1, 1, 2}); masks > 0; --masks) scores = masked(scores);
  Value weights = weights_of(scores);
  if (random_.percent(35)) weights = thinned(weights);
  if (is_half(v.dtype()) && (weights.dtype() != v.dtype() || random_.percent(20))) weights = cast(weights, v.dtype());
  if (random_.percent(4)) sketch_.tensors.push_back(weights);
  return matmul(weights, v);
}

// Causal with any diagonal, which may leave a row no key; a window; or given.
Value Products::is_visible(Value scores) {
  using enum Op;
  if (random_.percent(15)) {
    const Shape heads = shared_batches(scores);
    const Size queries = random_.percent(50) ? 1 : height_of(scores);
    return sketch_.new_input(with_matrix(heads, queries, width_of(scores)), DType::kBool);
  }
  const DType type = random_.among({DType::kI64, DType::kI64, DType::kI32});
  const Value key = iota(sketch_.graph, width_of(scores), type);
  Value query = unsqueeze(iota(sketch_.graph, height_of(scores), type), 1);
  if (random_.percent(35)) {
    const Size ahead = random_.among<Size>({width_of(scores) - height_of(scores), 1, -1, 17, 64, -40});
    query = query + number(sketch_.graph, ahead);
  }
  if (random_.percent(12))
    return pointwise(random_.among({kLess, kLessEqual}),
                     {pointwise(kAbs, {query - key}), random_.among({1, 7, 32, 64})});
  const Value causal = random_.percent(70) ? pointwise(kLessEqual, {key, query})
                                           : pointwise(random_.among({kGreater, kGreaterEqual, kLess}), {query, key});
  if (random_.percent(70)) return causal;
  return pointwise(kAnd, {causal, pointwise(kLess, {query - key, random_.among({1, 7, 32, 64, 100})})});
}

Value Products::masked(Value scores) {
  const Value visible = is_visible(scores);
  const double hidden = random_.percent(85) ? -HUGE_VAL : -1e4;
  switch (random_.below(4)) {
    case 0: return scores + cast(where(visible, 0.0, hidden), scores.dtype());
    case 1: return where(pointwise(Op::kInvert, {visible}), hidden, scores);
    default: return where(visible, scores, hidden);
  }
}

Value Products::weights_of(Value scores) {
  if (random_.percent(15)) scores = cast(scores, random_.percent(70) ? DType::kF32 : scores.dtype());
  if (random_.percent(60)) return softmax(scores, random_.percent(5) ? -2 : -1);
  const Value greatest = reduce(Op::kMax, scores, {-1}, true);
  const Value exponentials = pointwise(Op::kExp, {random_.percent(85) ? scores - greatest : scores});
  const Value total = reduce(Op::kSum, exponentials, {-1}, true);
  // What a backward pass would save.
  if (random_.percent(40)) sketch_.tensors.push_back(greatest + pointwise(Op::kLog, {total}));
  return random_.percent(10) ? exponentials : exponentials / total;
}

// Dropout, at a rate that may be the call's; a second mask; or a factor for each row.
Value Products::thinned(Value weights) {
  Graph& graph = sketch_.graph;
  switch (random_.below(5)) {
    case 0: return where(is_visible(weights), weights, 0);
    case 1: return weights * sketch_.new_input({height_of(weights), 1}, weights.dtype());
    case 2: {
      const Value rate = scalar(graph, fmt::format("s{}", graph.scalars.size()), DType::kF64);
      return dropout(weights, rate, random_.below(1000));
    }
    default: {
      const double rate = random_.among({0.1, 0.5});
      return dropout(weights, rate, random_.below(1000));
    }
  }
}

// Some of the three, from statistics of the rows that are given.
Value Products::attention_gradient(Value q, Value k, Value v, Value scores) {
  const Shape column = with_matrix(batches_of(scores), height_of(scores), 1);
  if (random_.percent(60)) scores = masked(scores);
  const Value weights = pointwise(Op::kExp, {scores - sketch_.new_input(column, DType::kF32)});
  const Value incoming = matrix(batches_of(scores), height_of(scores), width_of(v), v.dtype());
  if (random_.percent(30)) return matmul(transposed(cast(weights, v.dtype())), incoming);
  const Value excess = matmul(incoming, transposed(v)) - sketch_.new_input(column, DType::kF32);
  const Value change = cast(weights * excess, q.dtype());
  if (random_.percent(15)) sketch_.tensors.push_back(matmul(transposed(cast(weights, v.dtype())), incoming));
  return random_.percent(50) ? matmul(change, k) : transposed(matmul(transposed(q), change));
}

}  // namespace kerf::fuzz
