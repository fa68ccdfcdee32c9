// Ways to time work on the host.
#pragma once

#include <chrono>

#include "benchmarks/registry.h"

namespace kerf::bench {

template <class Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  benchmark::DoNotOptimize(work());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <class Work>
void repeat(benchmark::State& state, Work work) {
  while (state.KeepRunning()) benchmark::DoNotOptimize(work());
}

// Each iteration runs both, so that a change in the machine's speed meets both alike.
template <class Work, class Peer>
void compare(benchmark::State& state, const char* counter, int repeats, Work work, Peer peer) {
  double own = 0;
  double other = 0;
  while (state.KeepRunning()) {
    for (int turn = 0; turn < repeats; ++turn) own += seconds_for(work) / repeats;
    other += seconds_for(peer);
  }
  state.counters["own_ms"] = 1e3 * own / static_cast<double>(state.iterations());
  state.counters["peer_ms"] = 1e3 * other / static_cast<double>(state.iterations());
  state.counters[counter] = own / other;
}

inline void add_host(const std::string& name, std::function<void(benchmark::State&)> time) {
  add({"host/" + name, nullptr, std::move(time)});
}

}  // namespace kerf::bench
