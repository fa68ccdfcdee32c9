#include <cstdio>

#include "benchmarks/registry.h"
#include "runtime/toolchain.h"

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    const kerf::Device& device = *kerf::bench::device();
    benchmark::AddCustomContext("device", device.name());
    benchmark::AddCustomContext("toolkit", kerf::toolkit_for(device.target()).identity);
    benchmark::AddCustomContext("time_source", device.is_emulated() ? "estimated" : "measured");
    kerf::bench::add_kernel_benchmarks();
    kerf::bench::add_training_benchmarks();
    kerf::bench::add_host_benchmarks();
    kerf::bench::add_call_benchmarks();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kerf_bench: error: %s\n", error.what());
    return 2;
  }
  // Given no filter, Google Benchmark 1.7 takes quadratic time to list its benchmarks.
  const std::string filter = benchmark::GetBenchmarkFilter();
  benchmark::RunSpecifiedBenchmarks(filter.empty() || filter == "all" || filter == "." ? "^" : filter);
  benchmark::Shutdown();
  return kerf::bench::any_failed() ? 1 : 0;
}
