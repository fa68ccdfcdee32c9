#pragma once

// kerf.toml. docs/comparing.md describes the keys.

#include <string>
#include <string_view>
#include <vector>

namespace kerf::harness {

inline constexpr const char* kConfigFile = "kerf.toml";

enum class SuiteKind { kCommand, kGoogleTest, kGoogleBenchmark };

struct Suite {
  std::string name;
  SuiteKind kind = SuiteKind::kCommand;
  std::string command;
  std::vector<std::string> devices;
};

struct Config {
  std::string build;
  std::string build_folder;  // Relative to the source folder. If empty, it lies beside it.
  std::vector<std::string> devices;
  double timeout_seconds = 300;
  // A generator that picks one of two kernels at random gets through three repeats of both sides once in 64 times.
  int repeats = 3;
  std::vector<Suite> suites;
};

// `origin` names the file in errors.
Config parse_config(std::string_view text, const std::string& origin);

}  // namespace kerf::harness
