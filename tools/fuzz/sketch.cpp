#include "tools/fuzz/sketch.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace kerf::fuzz {
namespace {

using enum DType;

bool is_prime(int64_t number) {
  for (int64_t factor = 2; factor * factor <= number; ++factor) {
    if (number % factor == 0) return false;
  }
  return true;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(),
                                                [](const Size& a, const Size& b) { return a == 1 || a == b; });
}

DType any_integer(Random& random) { return random.among({kI32, kI32, kI64, kI64, kI16, kI8, kU8}); }

}  // namespace

int64_t awkward_extent(Random& random, int64_t least, int64_t most) {
  if (random.percent(6)) return random.percent(20) ? 0 : 1;
  const auto thousandths = [](int64_t number) { return std::llround(1000 * std::log2(std::max<int64_t>(number, 2))); };
  int64_t extent = std::llround(std::exp2(random.between(thousandths(least), thousandths(most)) / 1000.0));
  const auto power = static_cast<int64_t>(std::bit_floor<uint64_t>(extent));
  switch (random.below(6)) {
    case 0: return power;
    case 1: return power + (power == 2 ? 1 : random.among({-1, 1}));
    case 2: return round_up(extent, extent > 64 ? random.among({8, 32}) : 4);
    case 3:
      while (!is_prime(extent)) ++extent;
      return extent;
    default: return extent;
  }
}

Value as_integer(Random& random, Value x) {
  if (kind_of(x.dtype()) == Kind::kInteger) return x;
  return cast(is_float(x.dtype()) && random.percent(60) ? x * 4 : x, any_integer(random));
}

int64_t size_of_largest(const Graph& graph, const SymbolValues& sizes) {
  int64_t most = 1;
  for (const Node& node : graph.nodes) {
    const int64_t elements = product(node.shape).bind(sizes).value();
    const int64_t terms = node.op == Op::kMatmul ? graph[node.operands[0]].shape.back().bind(sizes).value() : 0;
    most = std::max({most, elements, elements * terms / kTermsPerElement});
  }
  return most;
}

Sketch::Sketch(Random& random, Focus focus) : random(random), usual_type_(any_type()) {
  if (focus == Focus::kAnything) {
    new_input(first_shape(), usual_type_);
  } else if (random.percent(55)) {
    // Tensor cores have the most ways to go wrong.
    usual_type_ = random.among({kF16, kF16, kF16, kF16, kBF16, kBF16, kBF16, kI8, kI32});
  }
}

Shape Sketch::first_shape() {
  const int rank = random.weighted<int>({{0, 1}, {1, 10}, {2, 48}, {3, 28}, {4, 10}, {5, 3}});
  auto room = random.weighted<int64_t>({{100, 14}, {1'500, 45}, {8'000, 34}, {40'000, 6}, {250'000, 1}});
  Shape shape(rank);
  Size previous = 0;
  int left = rank;
  for (const int axis : random.permutation(rank)) {
    // The last axis to be drawn takes up the room.
    const int64_t extent =
        --left == 0 ? awkward_extent(random, room / 3, room) : awkward_extent(random, 2, room >> left);
    const bool repeats = value_of(previous) > 1 && value_of(previous) <= room && random.percent(12);
    previous = shape[axis] = repeats ? previous : new_extent(extent);
    room /= std::max<int64_t>(value_of(previous), 1);
  }
  return shape;
}

Size Sketch::new_extent(int64_t value) {
  if (sizes.size() == 26 || random.percent(15)) return value;
  const std::string name(1, static_cast<char>('A' + sizes.size()));
  sizes[name] = value;
  return Size::symbol(name);
}

DType Sketch::any_type() {
  if (random.percent(20)) return random.weighted<DType>({{kU8, 3}, {kI8, 3}, {kI16, 2}, {kF8E4M3, 2}, {kF8E5M2, 2}});
  return random.weighted<DType>({{kF32, 36}, {kF16, 15}, {kBF16, 13}, {kF64, 11}, {kI32, 10}, {kI64, 9}, {kBool, 6}});
}

Value Sketch::mostly_widened(Value x) {
  return is_f8(x.dtype()) && random.percent(70) ? cast(x, random.among({kF32, kF32, kBF16, kF16})) : x;
}

Value Sketch::tensor() { return mostly_widened(random.percent(75) ? tensors.back() : random.among(tensors)); }

Value Sketch::new_input(Shape shape, DType dtype) {
  for (Size& extent : shape) {
    if (!extent.is_constant() && !extent.is_symbol()) extent = new_extent(value_of(extent));
  }
  return tensors.emplace_back(input(graph, fmt::format("x{}", graph.inputs.size()), dtype, shape));
}

Value Sketch::new_input(const Shape& shape) {
  return mostly_widened(new_input(shape, random.percent(70) ? usual_type_ : any_type()));
}

Value Sketch::number(DType dtype) {
  const bool real = random.percent(is_float(dtype) ? 70 : 0);
  if (random.percent(18)) {
    const DType declared = real ? random.among({kF64, kF32, kF16}) : random.among({kI64, kI32, kBool, kI8, kU8});
    const Value given = scalar(graph, fmt::format("s{}", graph.scalars.size()), declared);
    return random.percent(25) ? given * 2 - 1 : given;
  }
  if (!graph.symbols.empty() && random.percent(10))
    return kerf::number(graph, Size::symbol(random.among(graph.symbols)) + random.among({0, 0, 1, -1}));
  if (is_narrow(dtype) && !is_half(dtype) && random.percent(30))
    return Operand(random.among({127, 128, -128, -129, 255, 256, 300, 32'767, -32'768, 70'000})).in(graph);
  if (random.percent(4)) {
    return real ? Operand(random.among<double>({INFINITY, -INFINITY, NAN, -0.0, 1e30, 1e-30})).in(graph)
                : Operand(random.among<int64_t>({INT32_MIN, INT32_MAX, INT64_MIN, INT64_MAX, 1L << 32})).in(graph);
  }
  return real ? Operand(random.among({0.5, -0.25, 2.0, 3.0, 1.0, 0.0, 0.1, -1.5})).in(graph)
              : Operand(random.among({0, 1, -1, 2, 2, 3, 3, -3, 7, 31, 32, 64})).in(graph);
}

Value Sketch::source(const Shape& shape) {
  if (shape.empty() || random.percent(20)) return full(graph, shape, number(kF32), any_type());
  if (random.percent(45)) return rand(graph, shape, number(kI64) + 0);
  const DType dtype = random.among({kI64, kI64, kI32, kF32, kF16, kF64, kI8, kU8});
  if (random.percent(30)) return reshape(iota(graph, product(shape), dtype), shape);
  const int axis = random.below(shape.size());
  Shape line(shape.size() - axis, 1);
  line[0] = shape[axis];
  return reshape(iota(graph, line[0], dtype), line);
}

Value Sketch::partner(Value x) {
  Shape shape = x.shape();
  std::vector<Value> fitting = tensors;
  std::erase_if(fitting, [&](Value other) {
    return other.id == x.id || !(broadcasts_to(other.shape(), shape) || broadcasts_to(shape, other.shape()));
  });
  if (!fitting.empty() && random.percent(45)) return random.among(fitting);
  if (random.percent(25)) return number(x.dtype());
  if (random.percent(5)) return x;
  if (random.percent(50)) {
    for (Size& extent : shape) extent = random.percent(45) ? 1 : extent;
    while (!shape.empty() && shape[0] == 1 && random.percent(70)) shape.erase(shape.begin());
  }
  if (random.percent(18)) return source(shape);
  if (random.percent(85)) return new_input(shape);
  const Axes order = random.permutation(static_cast<int>(shape.size()));
  Shape stored(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) stored[order[axis]] = shape[axis];
  return permute(new_input(stored), order);
}

Value Sketch::indices(const Shape& shape, const Size& extent) {
  if (random.percent(60)) {
    const Value given = new_input(shape, any_integer(random));
    tensors.pop_back();
    index_inputs.push_back(given.node().name);
    return given;
  }
  const auto twin = std::ranges::find(tensors, shape, &Value::shape);
  const Value any = twin != tensors.end() ? *twin : reshape(iota(graph, product(shape)), shape) * random.among({-1, 3});
  const Value integers = as_integer(random, any);
  // A narrow type would wrap the extent.
  return pointwise(Op::kMod,
                   {is_narrow(integers.dtype()) ? cast(integers, kI32) : integers, kerf::number(graph, extent)});
}

}  // namespace kerf::fuzz
