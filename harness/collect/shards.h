#pragma once

#include "harness/collect/run.h"
#include "harness/system/files.h"

namespace kerf::harness {

// Reads "2/4".
Shard parse_shard(const std::string& text);

// The run that these run folders are the shards of. Throws unless they are all its shards, once each.
Run merge_shards(const std::vector<std::string>& folders);

}  // namespace kerf::harness
