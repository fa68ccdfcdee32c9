// How wide a kernel's accesses can be, and how many a thread should have in flight.
#pragma once

#include "core/kernel/axis_order.h"
#include "core/schedule/factors.h"
#include "core/schedule/target.h"
#include "schedulers/decisions.h"

namespace kerf {

constexpr int kSectorBytes = 32;
constexpr int kCacheLineBytes = 128;
constexpr int kMostLanes = 8;
// What an H100 moves while it starts a kernel: 3 TB/s for the 2.2 us that the time model fits to published launches.
constexpr double kBytesOfALaunch = 6.6e6;
// Beyond this, unrolling costs more in code and registers than it hides in latency.
constexpr int kMostStepsInFlight = 16;
// In a shorter row, the two partial vectors cost more than the whole ones save.
constexpr int64_t kShortestPeeledRow = 129;

// What DRAM gives a multiprocessor in a cycle, by NVIDIA's data sheets: 10 on an A100, 13 on an H100 and 28 on a B200.
inline int dram_bytes_per_cycle(const Target& target) { return target.compute_capability >= 100 ? 28 : 13; }

// The accesses that move most of the bytes. The others are broadcasts, which caches serve.
std::vector<Access> major_accesses(const Kernel& kernel);
int widest_element(const std::vector<Access>& accesses);

struct VectorWidth {
  int lanes = 1;
  Reason why;
  // What the types allow.
  int most = 1;
};

// The most lanes along `axes` that keep each contiguous one of the accesses a single instruction of at most `bytes`.
VectorWidth widest_vector(const Kernel& kernel, const std::vector<int>& axes, const std::vector<Access>& accesses,
                          int bytes = kMaxAccessBytes, int max_lanes = kMostLanes);
int choose_vector_width(const Kernel& kernel, const std::vector<int>& axes, Decisions& decisions,
                        int max_lanes = kMostLanes);
// The same for a group along which threads walk. Where odd sizes or addresses leave it only narrow vectors, it takes
// wide ones all the same: the stores, or else a load, get them by peeling, and the other loads go element by element.
void choose_vector(const Kernel& kernel, Factors& group, VectorWidth width, int64_t shortest_peeled,
                   Decisions& decisions);

// What one element's large loads take.
int bytes_loaded_per_element(const Kernel& kernel);
// The vectors that a thread takes at once to have about `bytes` of loads in flight, when it has `vectors` to do.
int choose_unroll(const Kernel& kernel, int lanes, int bytes, int64_t vectors, Decisions& decisions);

// The least power of two that reaches `wanted`, within [least, most].
int power_of_two_near(int64_t wanted, int least, int most);

}  // namespace kerf
