#pragma once

#include "harness/judge/verdict.h"
#include "harness/system/files.h"

namespace kerf::harness {

// Where a comparison's results go. The folder may be the user's: Kerf touches only its own files in it.
class Output {
 public:
  // Removes the results of an earlier comparison, which must not pass for those of one that fails.
  explicit Output(const fs::path& folder);

  std::vector<fs::path> files() const;
  // Writes the files, and prints the report.
  void publish(const Comparison& comparison, const Verdict& verdict, bool is_quiet) const;

 private:
  fs::path folder_;
};

}  // namespace kerf::harness
