// Other sizes at which a call has the same kernels, letter for letter. Small ones can be run whole, and large ones show
// where an index overflows.
#pragma once

#include "runtime/call/executor.h"
#include "runtime/host/call_spec.h"

namespace kerf::check {

struct SizedCall {
  CallSpec spec;
  Controls controls;
  std::shared_ptr<const Plan> plan;

  // One that captures nothing.
  Executor executor(const Graph& graph, const std::shared_ptr<Device>& device) const;
};

// "M=64 N=1024"
std::string sizes_text(const SymbolValues& sizes);
// The elements of the largest tensor, and of all of them. A dot's broadcast operands are none, as nothing holds them.
int64_t largest_tensor(const Program& program);
double value_count(const Program& program);
// The terms of the dots, as the number of values that take as long.
double work_of_dots(const Program& program);

class Resizer {
 public:
  // `plan` is the call's.
  Resizer(const Executor& executor, const CallSpec& spec, const std::shared_ptr<const Plan>& plan);

  const SizedCall& original() const { return original_; }
  // Under the call's own schedules if they fit, and else under whatever the schedulers choose.
  std::optional<SizedCall> at(const SymbolValues& sizes) const;

  // Shrinks until no tensor has more than `enough` elements, or until the text would change. The cuts and the schedules
  // are kept, as the schedulers would choose others for a small call. Extents become as odd as the text allows, to have
  // tails. `keeps_shape` stops short of leaving one block or one turn of a loop where there were several.
  SizedCall shrunk(int64_t enough, bool keeps_shape) const;
  // For each symbol, the largest size found at which the schedulers themselves give the same text; and, whatever the
  // text, a call in which it is huge and odd and the others are tiny.
  std::vector<SizedCall> stretched() const;

 private:
  std::optional<SizedCall> planned(const SymbolValues& sizes, const Controls& controls) const;
  std::optional<SizedCall> with_same_text(const SymbolValues& sizes, const Controls& controls) const;
  std::optional<SizedCall> shorter(SymbolValues sizes, const std::string& symbol, int64_t step,
                                   const Controls& controls) const;
  bool can_give_same_text(const Controls& controls) const;
  Controls with_few_blocks() const;
  SizedCall shrunk_under(const Controls& controls, int64_t enough, bool keeps_shape) const;
  std::optional<SizedCall> lopsided(const SizedCall& least, const std::string& symbol) const;
  std::optional<SizedCall> stretched_from(const SizedCall& start, const std::string& symbol) const;

  const Graph& graph_;
  SizedCall original_;
  Controls pinned_;
};

// The bytes of all tensors in memory.
double footprint_of(const Plan& plan);
// Whether they fit a GPU, and a sample of the blocks is a small part of the work.
bool can_be_sampled(const Plan& plan);

}  // namespace kerf::check
