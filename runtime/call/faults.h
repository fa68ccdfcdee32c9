// How the host learns that a kernel met a bad index. The kernel writes the op's node to a *fault word*.
#pragma once

#include <atomic>
#include <mutex>

#include "runtime/routine/routine.h"

namespace kerf {

// `context` is added to the message.
Error fault_error(const Program& program, NodeId culprit, std::string_view context = "");

// A fault word in the host's memory, for a call that cannot wait for the GPU. No launch clears it, so a later replay
// hides no fault, and reading it takes no call of the driver.
class HostFaultWord {
 public:
  HostFaultWord(std::shared_ptr<const CudaContext> context, std::shared_ptr<const Plan> plan);
  HostFaultWord(const HostFaultWord&) = delete;
  HostFaultWord& operator=(const HostFaultWord&) = delete;
  // Prints a fault that nobody has taken.
  ~HostFaultWord();

  DevicePointer address() const { return address_; }
  std::optional<Error> take();

 private:
  std::shared_ptr<const CudaContext> context_;
  std::shared_ptr<const Plan> plan_;
  NodeId* word_ = nullptr;
  DevicePointer address_ = 0;
};

// Those of one fusion. Any thread may use it.
class DeferredFaults {
 public:
  std::shared_ptr<HostFaultWord> add(std::shared_ptr<const CudaContext> context, std::shared_ptr<const Plan> plan);
  // Throws a fault that has been written so far, once.
  void check() {
    if (has_words_) check_words();
  }

 private:
  void check_words();

  std::atomic<bool> has_words_ = false;
  std::mutex mutex_;
  std::vector<std::shared_ptr<HostFaultWord>> words_;
};

}  // namespace kerf
