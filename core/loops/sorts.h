// What lowering a sort is on any device: a sweep writes the row to memory, a helper orders it, and later sweeps read
// the results as they read a kept value.
#pragma once

#include "core/kernel/sorts.h"
#include "core/loops/body.h"

namespace kerf {

using CallArguments = decltype(loops::Call::arguments);

class SortRouting {
 public:
  // `body` is that of the sweep which the sort ends.
  SortRouting(const Kernel& kernel, const Sort& sort, const Coordinates& coordinates, loops::Function& function,
              Scope& scope, Body& body);

  // The helpers' first template argument.
  std::string ordering() const;
  std::string name(std::string_view suffix) const;
  const Size& length() const { return length_; }
  // Within the row, of the element that a body is at.
  const Index& position() const { return position_; }
  bool gives(Op op) const;

  // The sweep writes the row there.
  void take_row_to(const std::string& memory, const Index& offset);
  // Later sweeps find the results of that op there.
  void find_results_at(Op op, const std::string& memory, const Index& offset, const Mask& mask = {});

  // One of `slots` arrays of `extent` elements.
  loops::Pointer in_workspace(std::string_view suffix, DType type, const Size& extent, const Index& slot,
                              int64_t slots);

  struct InMemory {
    // The row, its sorted values and their positions. Results that nothing needs are null.
    CallArguments pointers;
    int position_bytes = 0;
  };
  // For a helper that works in global memory, and writes `written` results or else all. It reads a tensor and writes
  // an output where they lie, if their rows are contiguous; such a store leaves its sweep. Else it uses the workspace.
  InMemory through_memory(const Index& slot, int64_t slots, const Size& pitch, const std::optional<Size>& written,
                          Sweeps& sweeps);

 private:
  std::optional<loops::Pointer> contiguous_row(int buffer, const Index& offset) const;
  std::optional<int> sole_store(Op op, const std::optional<Size>& written) const;

  const Kernel& kernel_;
  const Sort& sort_;
  const Scalar& first_;
  const Coordinates& coordinates_;
  loops::Function& function_;
  Scope& scope_;
  Body& body_;
  const Size length_;
  const Index position_;
};

}  // namespace kerf
