#pragma once

#include "harness/collect/config.h"
#include "harness/collect/repository.h"
#include "harness/system/process.h"
#include "harness/system/progress.h"

namespace kerf::harness {

// The source and build folders of one side. They stay in the cache from one comparison to the next, and only files
// that differ are rewritten, so that the project's build tool does no more than it would for the user.
class Checkout {
 public:
  Checkout(fs::path folder, const Config& config);

  const fs::path& source() const { return source_; }
  const fs::path& build_folder() const { return build_; }

  struct Build {
    const Tree& tree;
    std::string command;
    const Environment& environment;
    std::string setup;   // What build tools settle once, such as the compiler. If it changes, the build starts afresh.
    std::string inputs;  // All else that the build depends on. If nothing changes, it is not run.
  };
  // Returns whether there was anything to do.
  bool build(const Repository& repository, const Build& wanted, const std::string& side, Step& step) const;

 private:
  bool can_build_on(const Build& wanted) const;
  bool write_tree(const Repository& repository, const Tree& tree) const;

  fs::path folder_;
  fs::path source_;
  fs::path build_;
};

}  // namespace kerf::harness
