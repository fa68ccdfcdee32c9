// Fusions that the tests of several schedulers share. `type` is that of the large tensors.
#pragma once

#include "tests/fixture/fixture.h"

namespace kerf::test {

inline std::string layer_norm_text(std::string_view type = "f16") {
  return fmt::format("input x: {0}[M, N]\ninput w: {0}[N]\ninput b: {0}[N]\ny = layer_norm(x, w, b)\noutput y", type);
}

inline std::string softmax_text(int axis, std::string_view type = "f32") {
  return fmt::format("input x: {}[M, N]\ny = softmax(x, {})\noutput y", type, axis);
}

inline std::string sum_text(int axis, std::string_view type = "f32") {
  return fmt::format("input x: {}[M, N]\ny = sum(x, [{}])\noutput y", type, axis);
}

inline std::string sizes(int64_t m, int64_t n) { return fmt::format("M={} N={}", m, n); }

// The places in the first kernel that load a tensor, or copy it to shared memory.
inline int reads_of(const Outcome& outcome, const std::string& tensor) {
  const std::string& source = outcome.kernel().source.text;
  return occurrences(source, "(" + tensor + " + ") + occurrences(source, "(" + tensor + "[") +
         occurrences(source, ", " + tensor + " + ");
}

inline Controls by_hand(const std::string& schedule) {
  Controls controls;
  controls.read_schedules("format 3\nscheduler by_hand\n" + schedule, "test.schedule");
  return controls;
}

}  // namespace kerf::test
