// The reference evaluator, with a range in place of each value. A result outside its range breaks a rule of the
// language, however ill-conditioned the fusion is: that only widens the range.
#pragma once

#include <optional>

#include "core/graph/graph.h"
#include "core/reference/host_tensor.h"
#include "runtime/check/range.h"

namespace kerf::check {

struct Enclosure {
  DType dtype = DType::kF32;
  std::vector<int64_t> shape;
  // Half types are not yet rounded.
  std::vector<Range> ranges;
};

// One for each node. Throws Error if the call is wrong, as with an index out of range.
std::vector<Enclosure> enclose(const Graph& graph, std::span<const HostTensor> inputs, std::span<const Element> scalars,
                               Allowance allowance = Allowance::kPromised);

// What is wrong with `got`, if anything.
std::optional<std::string> find_escape(const HostTensor& got, const Enclosure& wanted);

// How many of a tensor's values would show an error.
struct Sharpness {
  int64_t exact = 0;  // only one number is right
  int64_t close = 0;  // the range is under a thousandth of |value| + the tensor's root mean square
  int64_t rough = 0;  // under a sixteenth
  int64_t nan = 0;
  int64_t loose = 0;
};
Sharpness sharpness_of(const Enclosure& enclosure);

}  // namespace kerf::check
