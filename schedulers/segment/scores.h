// Scores are the result of a short dot, and what is made of it element by element, on the way to another dot. They are
// far larger than the operands of either, so each reader computes them again and none is stored.
#pragma once

#include "schedulers/segment/pieces.h"

namespace kerf {

// The program's pieces. Scores that some reader cannot compute within one kernel, by `fits`, are stored after all.
Pieces pieces_without_scores(const Program& program, const std::function<bool(const Segment&)>& fits);

}  // namespace kerf
