// Narrows the shapes of a kernel's dots to one, decision by decision. Each gets the value of the quickest shape that
// agrees with those before it, and with the overrides of those to come.
#pragma once

#include "schedulers/cuda/matmul_shapes.h"
#include "schedulers/decisions.h"

namespace kerf {

class ShapeChoice {
 public:
  ShapeChoice(const DotProblem& problem, const Decisions& decisions);

  bool empty() const { return shapes_.empty(); }
  // The shape whose value the heuristic gives to a decision, whatever its own override says.
  const DotShape& best_for(std::string_view decision) const;
  // Throws Error if that leaves no shape.
  void fix(std::string_view decision, std::string_view value);

 private:
  using Field = int (*)(const DotShape&);
  struct Override {
    std::string_view decision;
    Field field;
    int value;
  };

  int misses(const DotShape& shape, std::string_view except) const;

  std::vector<Override> overrides_;
  std::vector<DotShape> shapes_;
};

}  // namespace kerf
