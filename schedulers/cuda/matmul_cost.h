// What a shape of a kernel's dots needs of a GPU, and roughly how long it takes. It follows the emulator's time model.
#pragma once

#include "schedulers/cuda/matmul_shapes.h"

namespace kerf {

// What a block does in a turn, and what it needs.
struct DotTurn {
  double tensor_cycles = 0;
  double shared_cycles = 0;
  double issue_cycles = 0;
  double loaded_bytes = 0;
  bool waits = false;
  bool loads_registers = false;
  int registers = 0;
  int64_t arrays = 0;
  int64_t stage_bytes = 0;
  int64_t fixed_bytes = 0;
  int64_t computed_bytes = 0;
  int64_t scratch_bytes = 0;
};

class DotCost {
 public:
  explicit DotCost(const DotProblem& problem);

  // Nothing if a thread would have too much to stage.
  std::optional<DotTurn> turn_of(const DotShape& shape) const;
  double cycles_of(const DotShape& shape, const DotTurn& turn) const;

 private:
  void count_products(const DotShape& shape, DotTurn& turn) const;

  const DotProblem& problem_;
  const Kernel& kernel_;
  const Target& target_;
  const Dots& dots_;
  const int64_t rows_;
  const int64_t terms_;
  const bool is_masked_;
  // Instructions for a score and for a result, and the bytes of all tensors and of a result.
  double score_work_ = 0;
  double store_work_ = 0;
  double bytes_ = 0;
  double stored_bytes_ = 0;
};

}  // namespace kerf
