#include "emulator/races/ordering.h"

#include <algorithm>

namespace kerf::emu {
namespace {

// How many strong writes after a fence may be the signal. Without a limit, every bin of a histogram that follows a
// fence would become a channel.
constexpr int kReleasesPerFence = 8;

// A chain of flags would make each link know every earlier one. Past this many channels, a warp is taken to know all
// releases up to its latest, which can hide a race but never invents one.
constexpr size_t kMaxKnownChannels = 128;

bool raise(WarpTimes& times, const WarpTimes& other) {
  uint32_t raised = 0;

#pragma omp simd reduction(| : raised)
  for (size_t i = 0; i < times.size(); ++i) {
    raised |= other[i] > times[i];
    times[i] = other[i] > times[i] ? other[i] : times[i];
  }
  return raised != 0;
}

void learn(Knowledge& knowledge, const Knowledge& other) {
  if (other.empty() || knowledge == other) return;
  Knowledge merged(knowledge.size() + other.size());
  std::merge(knowledge.begin(), knowledge.end(), other.begin(), other.end(), merged.begin());
  knowledge.clear();
  for (const auto& entry : merged) {
    if (!knowledge.empty() && knowledge.back().first == entry.first) knowledge.pop_back();
    knowledge.push_back(entry);
  }
  if (knowledge.size() <= kMaxKnownChannels) return;
  uint32_t latest = 0;
  for (const auto& [channel, number] : knowledge) latest = std::max(latest, number);
  knowledge = {{0, latest}};
}

bool knows(const Knowledge& knowledge, const Releases::Release& release) {
  return std::any_of(knowledge.begin(), knowledge.end(), [&](const auto& known) {
    return (known.first == release.channel || known.first == 0) && known.second >= release.number;
  });
}

}  // namespace

void View::join(const View& other) {
  raise(seen, other.seen);
  learn(acquired, other.acquired);
  if (!other.has_fenced) return;
  has_fenced = true;
  raise(fenced_to_device, other.fenced_to_device);
  if (raise(fenced_to_block, other.fenced_to_block)) releases_left = kReleasesPerFence;
}

void BlockOrdering::restart(uint32_t block) {
  block_ = block;
  now_ = 0;
  for (WarpState& warp : warps_) {
    warp.view = {};
    warp.lanes_seen.clear();
  }
}

bool BlockOrdering::indirectly_before(const Stamp& earlier, const Stamp& now) const {
  const WarpState& warp = warps_[now.warp()];
  const bool same_block = earlier.block == now.block;
  if (same_block && earlier.warp() == now.warp() && !warp.lanes_seen.empty() &&
      earlier.time < warp.lanes_seen[now.lane()][earlier.lane()]) {
    return true;
  }
  const auto releases = releases_.by_block.find(earlier.block);
  if (releases == releases_.by_block.end()) return false;
  return std::any_of(releases->second.rbegin(), releases->second.rend(), [&](const Releases::Release& release) {
    const WarpTimes& covered = same_block ? release.to_block : release.to_device;
    return earlier.time < covered[earlier.warp()] && knows(warp.view.acquired, release);
  });
}

void BlockOrdering::synchronise_warp(int warp) { warps_[warp].view.seen[warp] = ++now_; }

void BlockOrdering::synchronise_lanes(int warp, LaneMask lanes) {
  auto& lanes_seen = warps_[warp].lanes_seen;
  lanes_seen.resize(kLanes);
  Lanes<uint32_t> joined{};
  ++now_;
  for (const int lane : lanes_of(lanes)) {
    raise(joined, lanes_seen[lane]);
    joined[lane] = now_;
  }
  for (const int lane : lanes_of(lanes)) lanes_seen[lane] = joined;
}

void BlockOrdering::arrive(int warp, View& barrier) {
  synchronise_warp(warp);
  barrier.join(warps_[warp].view);
}

void BlockOrdering::fence(int warp, bool device_wide) {
  View& view = warps_[warp].view;
  view.fenced_to_block = view.seen;
  view.fenced_to_block[warp] = ++now_;
  if (device_wide) view.fenced_to_device = view.fenced_to_block;
  view.has_fenced = true;
  view.releases_left = kReleasesPerFence;
}

bool BlockOrdering::begin_release(int warp) {
  int& left = warps_[warp].view.releases_left;
  if (left == 0) return false;
  --left;
  return true;
}

void BlockOrdering::release(int warp, uint64_t address) {
  const View& view = warps_[warp].view;
  const auto [entry, is_new] = releases_.channels.try_emplace(address);
  Releases::Channel& channel = entry->second;
  if (is_new) channel.id = releases_.channels.size();
  learn(channel.knowledge, view.acquired);
  learn(channel.knowledge, {{channel.id, ++releases_.count}});
  releases_.by_block[block_].push_back({channel.id, releases_.count, view.fenced_to_block, view.fenced_to_device});
}

void BlockOrdering::acquire(int warp, uint64_t address) {
  const auto channel = releases_.channels.find(address);
  if (channel != releases_.channels.end()) learn(warps_[warp].view.acquired, channel->second.knowledge);
}

}  // namespace kerf::emu
