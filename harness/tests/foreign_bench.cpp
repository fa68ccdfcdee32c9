// Input for suites_test.cpp: $EDITED changes one kernel. The names hold what a regular expression must escape.

#include <benchmark/benchmark.h>

#include "foreign_dump.h"

namespace {

void fill(benchmark::State& state) {
  while (state.KeepRunning()) dump_kernel(state.range(0) == 16 ? setting("EDITED") : "");
}

BENCHMARK(fill)->Name("fill(a+b)[f16]")->Arg(1)->Arg(16);

}  // namespace

BENCHMARK_MAIN();
