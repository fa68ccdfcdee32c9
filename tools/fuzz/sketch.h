// A fusion while it is being drawn: its graph, the sizes of its symbols, and the operands that the next op may take.
#pragma once

#include "core/graph/builder.h"
#include "tools/fuzz/random.h"

namespace kerf::fuzz {

// No tensor of a drawn fusion has more.
constexpr int64_t kMostElements = 600'000;
// So many terms of a matmul count as one element.
constexpr int64_t kTermsPerElement = 16;

// What a trial is about.
enum class Focus : uint8_t { kAnything, kProducts };

// The elements of the largest tensor, or what the terms of a matmul count as.
int64_t size_of_largest(const Graph& graph, const SymbolValues& sizes);

// One of 0, 1, a prime, a power of two, its neighbours or a multiple of 4. It is seldom much above `most`.
int64_t awkward_extent(Random& random, int64_t least, int64_t most);

class Sketch {
 public:
  // With one input; but products draw their own.
  Sketch(Random& random, Focus focus);
  Sketch(const Sketch&) = delete;

  int64_t value_of(const Size& size) const { return size.bind(sizes).value(); }
  // A new symbol or a constant. An input must declare the symbol.
  Size new_extent(int64_t value);
  DType any_type();
  DType usual_type() const { return usual_type_; }

  // Mostly the latest.
  Value tensor();
  Value new_input(Shape shape, DType dtype);
  Value new_input(const Shape& shape);
  // A literal, a scalar or a size, of a kind that suits the type.
  Value number(DType dtype);
  // Something that broadcasts with `x`.
  Value partner(Value x);
  // Positions along an axis of that extent.
  Value indices(const Shape& shape, const Size& extent);

  Random& random;
  Graph graph;
  SymbolValues sizes;
  // What later ops and the outputs choose from.
  std::vector<Value> tensors;
  // Inputs whose values must stay in range.
  std::vector<std::string> index_inputs;

 private:
  // Few ops take an 8-bit float.
  Value mostly_widened(Value x);
  Shape first_shape();
  Value source(const Shape& shape);

  DType usual_type_;
};

Value as_integer(Random& random, Value x);

}  // namespace kerf::fuzz
