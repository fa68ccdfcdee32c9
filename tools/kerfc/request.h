// What kerfc was asked to do.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kerf::cli {

struct CallFlags {
  std::vector<std::string> inputs;
  std::vector<std::string> sizes;
  std::vector<std::string> strides;
  std::vector<std::string> offsets;
  std::string out;
};

struct GradFlags {
  // Each may hold several names, separated by commas.
  std::vector<std::string> wrt;
  std::vector<std::string> allowed;
  std::vector<std::string> banned;
  std::string policy = "min-cut";
  std::optional<int64_t> budget;
};

struct FuzzFlags {
  std::vector<std::string> files;
  std::vector<std::string> devices;
  uint64_t seed = 1;
  int64_t count = 100;
  int jobs = 1;
  std::string out = "fuzz-failures";
  bool only_products = false;
  bool keeps_going = false;
  bool keeps_all = false;
};

struct TuneFlags {
  std::optional<int> trials;
  std::string plot;
};

struct Request {
  std::string command;
  std::string file;
  std::vector<CallFlags> calls;
  std::string device;
  std::string stage;
  std::string last_pass;
  std::string scheduler;
  std::vector<std::string> settings;
  std::string schedule_file;
  GradFlags grad;
  FuzzFlags fuzz;
  TuneFlags tune;
  std::optional<double> tolerance;
  bool check = false;
  bool json = false;
};

// Nothing if the arguments only asked for help or the version, which has then been printed. Throws Error.
std::optional<Request> parse_arguments(const std::vector<std::string>& arguments);

// Returns the exit status.
int carry_out(const Request& request);

}  // namespace kerf::cli
