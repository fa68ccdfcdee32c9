#pragma once

// Decides what the base and the head are.

#include "harness/collect/revision.h"

namespace kerf::harness {

// One side, as the command line gives it.
struct SideOptions {
  std::optional<std::string> revision;
  std::vector<std::string> settings;  // NAME=VALUE
};

// By default the working tree, without what Kerf itself writes to `outputs`.
Revision::Definition define_head(const Workspace& workspace, const Selection& selection, const SideOptions& options,
                                 std::vector<fs::path> outputs);

// By default the merge base with the main branch.
Revision::Definition define_base(const Workspace& workspace, const SideOptions& options,
                                 const SideOptions& head_options, const Revision::Definition& head);

}  // namespace kerf::harness
