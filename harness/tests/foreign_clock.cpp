// Input for speed_test.cpp: host benchmarks that report the microseconds in the file `time`, so no clock can upset
// them.

#include <benchmark/benchmark.h>

#include <fstream>

namespace {

void report(benchmark::State& state, const char* file) {
  double time_us = 0;
  if (!(std::ifstream(file) >> time_us)) state.SkipWithError("there is no time to report");
  while (state.KeepRunning()) state.SetIterationTime(time_us * 1e-6);
}

BENCHMARK_CAPTURE(report, cheap, "time")->UseManualTime()->Iterations(1);
BENCHMARK_CAPTURE(report, dear, "time")->UseManualTime()->Iterations(1);

}  // namespace

BENCHMARK_MAIN();
