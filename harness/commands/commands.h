#pragma once

// The subcommands of `kerf`. Each returns the exit status, or throws if it cannot tell.

#include <optional>
#include <string>
#include <vector>

namespace kerf::harness {

// The command line, as it was given.
struct Options {
  std::optional<std::string> base;
  std::optional<std::string> head;
  std::vector<std::string> base_settings;
  std::vector<std::string> head_settings;
  std::vector<std::string> devices;
  std::string filter;
  std::vector<std::string> command;
  std::optional<double> timeout_seconds;
  std::optional<std::string> out;
  std::string fail_on = "change";
  bool run_all = false;
  bool no_host_timing = false;
  bool compile = false;
  bool quiet = false;
};

int compare(const Options& options);
int capture(const Options& options);
int diff(const Options& options);

}  // namespace kerf::harness
