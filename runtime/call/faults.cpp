#include "runtime/call/faults.h"

#include <cstdio>

#include "runtime/device/cuda_context.h"

namespace kerf {

Error fault_error(const Program& program, NodeId culprit, std::string_view context) {
  const Graph& graph = program.graph;
  const Node& lookup = graph[culprit];
  const Op op = program.checks_for.contains(culprit) ? program.checks_for.at(culprit) : lookup.op;
  return {graph.file, lookup.location,
          fmt::format("an index of '{}' is out of range{}; it must be from 0 to {}", info(op).name, context,
                      graph[lookup.operands[0]].shape[lookup.axis()].value() - 1)};
}

HostFaultWord::HostFaultWord(std::shared_ptr<const CudaContext> context, std::shared_ptr<const Plan> plan)
    : context_(std::move(context)), plan_(std::move(plan)) {
  const BesideCaptures driver(*context_);
  void* memory = nullptr;
  driver->check(driver->cuMemHostAlloc(&memory, sizeof *word_, CU_MEMHOSTALLOC_DEVICEMAP), "allocate a fault word");
  word_ = new (memory) NodeId(0);
  const CUresult mapped = driver->cuMemHostGetDevicePointer(&address_, memory, 0);
  if (mapped != CUDA_SUCCESS) driver->cuMemFreeHost(memory);
  driver->check(mapped, "map a fault word");
}

HostFaultWord::~HostFaultWord() {
  if (const std::optional<Error> fault = take()) std::fprintf(stderr, "kerf: %s\n", fault->what());
  BesideCaptures(*context_)->cuMemFreeHost(word_);
}

std::optional<Error> HostFaultWord::take() {
  const std::atomic_ref word(*word_);
  if (word.load() == 0) return std::nullopt;
  return fault_error(plan_->program, word.exchange(0), " in an earlier call that was replayed or timed");
}

std::shared_ptr<HostFaultWord> DeferredFaults::add(std::shared_ptr<const CudaContext> context,
                                                   std::shared_ptr<const Plan> plan) {
  auto word = std::make_shared<HostFaultWord>(std::move(context), std::move(plan));
  const std::scoped_lock lock(mutex_);
  has_words_ = true;
  return words_.emplace_back(std::move(word));
}

void DeferredFaults::check_words() {
  const std::scoped_lock lock(mutex_);
  for (auto word = words_.begin(); word != words_.end();) {
    // First, so that no write can come between the last read and the end.
    const bool is_unused = word->use_count() == 1;
    if (const std::optional<Error> fault = (*word)->take()) throw Error(*fault);
    word = is_unused ? words_.erase(word) : word + 1;
  }
  has_words_ = !words_.empty();
}

}  // namespace kerf
