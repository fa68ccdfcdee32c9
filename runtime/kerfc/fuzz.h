// kerfc fuzz and kerfc reduce. Each returns the exit status.
#pragma once

#include "runtime/kerfc/request.h"

namespace kerf::cli {

int run_fuzzer(const FuzzFlags& flags);
int run_reducer(const std::string& file, const std::string& out);

}  // namespace kerf::cli
