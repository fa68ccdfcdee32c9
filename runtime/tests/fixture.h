// Runs fusions on the device under test (KERF_DEVICE), and checks their values against the reference evaluator.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>

#include "runtime/host_call.h"

namespace kerf::test {

std::shared_ptr<Device>& device();
inline const Target& target() { return device()->target(); }

// What the compiler made of one call.
class Outcome {
 public:
  explicit Outcome(HostCall call) : call(std::move(call)) {}

  // Of all kernels, separated by spaces.
  std::string schedulers() const;
  // The first of that name, or "".
  std::string decision(std::string_view name) const;
  std::string refusal(std::string_view scheduler) const;
  // Of the first kernel.
  const PlannedKernel& kernel() const { return call.plan->kernels.at(0); }
  size_t kernel_count() const { return call.plan->kernels.size(); }

  HostCall call;
};

// The text may steer its inputs and its check with comments:
//
//   # values: x = 100 + 0.01 * normal     an expression of `normal`, `uniform` and `position`
//   # tolerance: 1e-2                     instead of the outputs' own
class Fusion {
 public:
  // `settings` as for kerfc's --set.
  explicit Fusion(std::string text, const std::string& settings = "");
  Fusion(std::string text, Controls controls);

  // `call` reads "M=8 eps=1e-5 x.offset=1 x.strides=1,8". A failure prints the kerfc command that replays it.
  Outcome check(const std::string& call = "");
  // Without running, so any size will do.
  Outcome plan(const std::string& call = "");
  Executor& executor() { return executor_; }

 private:
  std::string replay_command(const CallSpec& spec) const;

  std::string text_;
  std::string settings_;
  Executor executor_;
};

inline Outcome check(const std::string& text, const std::string& call = "", const std::string& settings = "") {
  return Fusion(text, settings).check(call);
}

inline Outcome plan(const std::string& text, const std::string& call = "", const std::string& settings = "") {
  return Fusion(text, settings).plan(call);
}

// The message of the Error that `action` throws.
std::string error_of(const std::function<void()>& action);

int occurrences(std::string_view text, std::string_view word);

// Whether kernels really run. They do not while the harness only collects their source.
bool runs_kernels();

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

}  // namespace kerf::test
