#include "core/schedule/factors.h"

#include <algorithm>

namespace kerf {
namespace {

using enum Binding;

Group group_of(const Factors& factors, std::vector<Digit> digits) {
  std::erase_if(digits, [&](const Digit& digit) {
    return digit.extent == 1 && !(factors.any_blocks && (digit.binding == kBlock || digit.binding == kTask));
  });
  return {factors.name,       factors.axes,      std::move(digits), factors.shortest,
          factors.any_blocks, factors.is_peeled, factors.anchor};
}

Tiling tiling_of(const std::vector<Factors>& groups, Group (Factors::*make)() const) {
  Tiling tiling;
  tiling.reserve(groups.size());
  for (const Factors& factors : groups) tiling.push_back((factors.*make)());
  return tiling;
}

}  // namespace

Group Factors::on_gpu() const {
  return group_of(*this, {{kSerial, serial ? kOpen : 1},
                          {kUnroll, deals_steps ? unroll : 1},
                          {kBlock, blocks},
                          {kCluster, cluster},
                          {kUnroll, deals_steps ? 1 : unroll},
                          {kThread, threads},
                          {kVector, vector}});
}

Group Factors::on_cpu() const {
  return group_of(*this, {{kTask, blocks},
                          {kSerial, serial ? kOpen : 1},
                          {serial ? kUnroll : kStrip, unroll},
                          {kThread, threads},
                          {kVector, vector}});
}

Factors factors_of(const Group& group) {
  const bool covers = std::ranges::any_of(
      group.digits, [](const Digit& digit) { return digit.picks_block() && digit.extent == kOpen; });
  return {.name = group.name,
          .axes = group.axes,
          .serial = group.loops(),
          .blocks = covers ? kOpen : group.product(kBlock) * group.product(kTask),
          .unroll = group.unroll(),
          .threads = group.threads(),
          .vector = group.vector(),
          .shortest = group.shortest,
          .any_blocks = group.any_blocks};
}

Tiling on_gpu(const std::vector<Factors>& groups) { return tiling_of(groups, &Factors::on_gpu); }
Tiling on_cpu(const std::vector<Factors>& groups) { return tiling_of(groups, &Factors::on_cpu); }

}  // namespace kerf
