// Matrix products and attention, in the forms that models give them and in odd ones.
#pragma once

#include <functional>

#include "tools/fuzz/sketch.h"

namespace kerf::fuzz {

// Each function that gives a value throws Error if its draw does not suit the operand.
class Products {
 public:
  // `alter` applies some op that is no product.
  Products(Sketch& sketch, std::function<Value(Value)> alter);

  // Of new inputs.
  Value opening();
  // Each takes `x` as an operand.
  Value product(Value x);
  Value attention(Value x);

 private:
  Size extent(int64_t least, int64_t most);
  Size rows();
  Shape batches();
  Shape shared_batches(Value x);
  Value stored(const Shape& shape, DType dtype);
  Value matrix(Shape batches, const Size& height, const Size& width, DType dtype);
  DType type_beside(Value x);

  Value packed_attention();
  Value attend(Value q, Value k, Value v);
  Value is_visible(Value scores);
  Value masked(Value scores);
  Value weights_of(Value scores);
  Value thinned(Value weights);
  Value attention_gradient(Value q, Value k, Value v, Value scores);

  Sketch& sketch_;
  Random& random_;
  std::function<Value(Value)> alter_;
  // Most extents are multiples of this, since only whole vectors take the fast paths.
  int64_t granule_;
  // Whether wide operands are stored in narrow types, so that tensor cores may take them after all.
  bool widens_;
};

}  // namespace kerf::fuzz
