#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace kerf::harness {

// Something that stops Kerf from telling. The message is for the user, and names the cause.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace kerf::harness
