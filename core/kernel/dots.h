// The parts that a kernel's dots play. A *dot* is a matrix product as a kernel has it: the sum, over some axes, of the
// products of two operands of which each lacks an axis of the other.
//
// The *outer* dots sum over the swept axes, and give [batch, rows, columns]. An operand of theirs may be made of
// *inner* dots, which give [batch, rows, swept] and sum over short axes of their own. What is made of those within the
// sweep are *scores*. They may also be reduced along the swept axes. So there is one sweep, and then the stores.
#pragma once

#include "core/kernel/kernel.h"
#include "core/support/refusal.h"

namespace kerf {

// The most terms of an inner dot. A tile holds them all.
constexpr int64_t kMaxInnerTerms = 256;

struct Dot {
  ScalarId id = 0;
  // The operand that has the rows, and the other.
  ScalarId left = 0;
  ScalarId right = 0;
  // The narrowest type that holds both operands exactly: i8, u8, f16, bf16, or else the dot's own.
  DType type = DType::kF32;
};

// Some maximum over the swept axes is needed within the sweep, but only as exp(x - maximum). The maximum so far then
// serves, if what is proportional to that is scaled down whenever it grows.
struct RunningMaximum {
  ScalarId id = 0;
  std::vector<ScalarId> scaled;
};

struct Dots {
  // Each axis is in one of these, or an inner dot sums over it. All but `swept` may be empty.
  AxisSet batch = 0;
  AxisSet rows = 0;
  AxisSet columns = 0;
  AxisSet swept = 0;
  std::vector<Dot> outer;
  std::vector<Dot> inner;
  // The other reductions over the swept axes. They are of scores.
  std::vector<ScalarId> statistics;
  std::optional<RunningMaximum> maximum;
  // For each scalar.
  std::vector<bool> is_score;
};

// Of a kernel that has a dot. It is refused unless it has the form above.
OrRefusal<Dots> find_dots(const Kernel& kernel);

// The last step of building a kernel. If no dot is worth tiles, or the sizes are not known, all become sums. Otherwise
// a softmax's weights are normalised after their dot instead of before it, so that one sweep is enough.
void settle_dots(Kernel& kernel, bool is_general, bool is_for_cpu);

}  // namespace kerf
