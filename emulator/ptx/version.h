// Versions of the PTX ISA and of CUDA.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

namespace kerf::emu::ptx {

using Version = std::pair<uint8_t, uint8_t>;  // Major and minor.

// Reads "8.7".
inline std::optional<Version> version_named(std::string_view text) {
  const char* const end = text.data() + text.size();
  Version version;
  const auto major = std::from_chars(text.data(), end, version.first);
  if (major.ec != std::errc() || major.ptr == end || *major.ptr != '.') return std::nullopt;
  const auto minor = std::from_chars(major.ptr + 1, end, version.second);
  return minor.ec == std::errc() && minor.ptr == end ? std::optional(version) : std::nullopt;
}

// The newest PTX that a driver for CUDA 11.0 or later loads. CUDA 12.6 brought none.
inline Version newest_for(Version cuda) {
  return {cuda.first - 4, cuda.second - (cuda.first == 12 && cuda.second >= 6 ? 1 : 0)};
}

}  // namespace kerf::emu::ptx
