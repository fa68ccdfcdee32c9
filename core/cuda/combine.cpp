#include "core/cuda/combine.h"

#include <algorithm>
#include <bit>

#include "core/loops/passes.h"
#include "core/schedule/target.h"

namespace kerf::cuda {

using loops::Block;

Mask first_thread(const Coordinates::Joint& groups) { return groups.threads > 1 ? Mask{{groups.thread, 1}} : Mask(); }

Registers declare_accumulator(const Coordinates& coordinates, std::string name, const loops::Type& type,
                              const Groups& groups, const Index& lane, Block& block) {
  std::vector<int> extents = coordinates.array_extents(groups);
  if (lane != 0) extents.push_back(static_cast<int>(lane.max()) + 1);
  Registers registers{std::move(name), groups, lane != 0};
  // NVRTC 13.0 may run the member initialisers of only the first row of an array of arrays, and zero the others.
  const bool needs_reset = extents.size() > 1 && type.reduction != Op::kSum && type.reduction != Op::kDot &&
                           type.reduction != Op::kSquaredDeviations;
  block.push_back({loops::Declare{registers.name, type, std::move(extents)}});
  if (needs_reset) {
    const Block reset = loops::only({loops::Reset{registers.at(coordinates)}});
    append(block, coordinates.for_slots(groups, lane != 0 ? coordinates.for_lanes(groups, reset) : reset));
  }
  return registers;
}

Combiner::Combiner(const Coordinates& coordinates, const Groups& reduced, std::vector<Accumulator> accumulators,
                   loops::Function& function, int cluster)
    : coordinates_(coordinates),
      kept_groups_(coordinates.all_groups()),
      reduced_(coordinates.joint(reduced)),
      merge_(thread_merge(coordinates.tiling(), reduced)),
      accumulators_(std::move(accumulators)),
      function_(function),
      cluster_(cluster) {
  for (const int group : reduced) std::erase(kept_groups_, group);
  kept_ = coordinates.joint(kept_groups_);
  if (std::ranges::none_of(kept_groups_, [&](int group) { return coordinates[group].group.has(Binding::kWarp); }))
    return;
  // A group's warps would come between the lanes of the groups before it and its own.
  const ThreadMerge across = thread_merge(coordinates.tiling(), kept_groups_);
  kept_.thread = count_through(across.others) * across.lanes + count_through(across.shuffles);
}

template <class Make>
Block Combiner::for_each_accumulator(Make make) const {
  Block block;
  for (const Accumulator& accumulator : accumulators_)
    block.push_back({make(accumulator, accumulator.registers.at(coordinates_))});
  return block;
}

Block Combiner::for_all_slots(Block body) const {
  return coordinates_.for_slots(kept_groups_, coordinates_.for_lanes(kept_groups_, std::move(body)));
}

// A thread's number among those that differ only in these runs.
Index Combiner::count_through(const std::vector<ThreadMerge::Run>& runs) const {
  Index number;
  for (auto run = runs.rbegin(); run != runs.rend(); ++run)
    number = number * run->count + function_.thread / run->stride % run->count;
  return number;
}

// Each of so many lanes, counted through the shuffles, gets the result of all of them.
Block Combiner::shuffle_across(int lanes) const {
  Block block;
  for (const ThreadMerge::Run& run : merge_.shuffles) {
    const int count = std::min(run.count, lanes);
    if (count == 1) break;
    lanes /= count;
    append(block, for_each_accumulator([&](const Accumulator&, auto at) {
             return loops::Call{"warp_merge", {std::to_string(count), std::to_string(run.stride)}, {std::move(at)}};
           }));
  }
  return block;
}

// In a cluster it goes to every block, so that one barrier serves for the warps and for the blocks.
Block Combiner::publish(const Index& lane, int lanes, std::string Accumulator::*memory, const Index& offset,
                        int blocks) const {
  const Index rank = blocks <= lanes ? lane : new_variable(function_.names, "rank", blocks);
  Block writes = for_each_accumulator([&](const Accumulator& accumulator, auto at) -> decltype(loops::Statement::is) {
    if (blocks == 1) return loops::Publish{std::move(at), accumulator.*memory, offset};
    return loops::Call{"to_block", {}, {rank, loops::Variable{accumulator.*memory, {offset}}, std::move(at)}};
  });
  if (blocks > lanes)
    return loops::only({loops::For{rank, lane, blocks, lanes, loops::For::kSerial, std::move(writes)}});
  return loops::guarded(blocks < lanes ? Mask{{lane, blocks}} : Mask(), std::move(writes));
}

// Each of so many lanes starts afresh, and merges its share of the parts.
Block Combiner::merge_parts(std::string Accumulator::*memory, int parts, const Index& lane, int lanes,
                            const std::function<Index(const Index&)>& offset_of) const {
  const Index part = parts <= lanes ? lane : new_variable(function_.names, "part", parts);
  Block merges = for_each_accumulator([&](const Accumulator& accumulator, auto at) {
    return loops::Merge{std::move(at), accumulator.*memory, offset_of(part), false};
  });
  Block block = for_each_accumulator([](const Accumulator&, auto at) { return loops::Reset{std::move(at)}; });
  if (parts > lanes) {
    block.push_back({loops::For{part, lane, parts, lanes, loops::For::kSerial, std::move(merges)}});
  } else {
    append(block, loops::guarded(parts < lanes ? Mask{{lane, parts}} : Mask(), std::move(merges)));
  }
  return block;
}

static loops::Statement cluster_sync() {
  return {loops::Call{.helper = "cluster_sync", .effect = loops::Call::kBarrier}};
}

Block Combiner::within_block(bool for_all) const {
  if (!accumulators_.front().results.empty())
    return by_owners(*owners_of_results(
        coordinates_.tiling(), coordinates_.axes_of(coordinates_.all_groups()) & ~coordinates_.axes_of(kept_groups_)));
  const int parts = merge_.parts * cluster_;
  Block first = shuffle_across(merge_.lanes);
  if (parts == 1) return loops::commented("Merge within the warp.", for_all_slots(std::move(first)));

  const Index lane = count_through(merge_.shuffles);
  const Index own_part = count_through(merge_.others);
  // Threads that are neighbours in a warp use neighbouring words, so no bank is met twice.
  const auto offset_of = [&](const Index& part) { return (kept_.slot * parts + part) * kept_.threads + kept_.thread; };
  append(first, publish(lane, merge_.lanes, &Accumulator::scratch,
                        offset_of(cluster_ > 1 ? reduced_.block * merge_.parts + own_part : own_part), cluster_));
  Block block = loops::commented(cluster_ > 1 ? "Merge within the cluster." : "Merge within the block.",
                                 for_all_slots(std::move(first)));
  if (cluster_ > 1) block.push_back(cluster_sync());

  // Every warp merges the parts for itself, which saves a second barrier.
  const int width = std::min<int>(merge_.lanes, std::bit_ceil<unsigned>(parts));
  Block second = merge_parts(&Accumulator::scratch, parts, lane % width, width, offset_of);
  append(second, shuffle_across(width));
  // A shuffle names every lane of the warp, so only whole warps may stay out.
  const bool whole_warps = width == 1 || (merge_.parts > 1 && merge_.others.front().stride % kWarp == 0);
  const Mask in_first_part = {{own_part * merge_.lanes + lane, merge_.lanes}};
  append(block, loops::guarded(!for_all && whole_warps ? in_first_part : Mask(), for_all_slots(std::move(second))));
  return block;
}

Block Combiner::by_owners(const Owners& owners) const {
  Index needed = kept_.slot * kept_.threads + kept_.thread;
  Block first = shuffle_across(merge_.lanes);
  append(first, publish(count_through(merge_.shuffles), merge_.lanes, &Accumulator::scratch,
                        count_through(merge_.others) * owners.pitch + needed, 1));
  Block block = for_all_slots(std::move(first));

  // The owners have accumulators of their own, and the last warp of them may have some to spare.
  Combiner owning = *this;
  const int per_warp = kWarp / owners.per_result;
  owning.merge_ = {.shuffles = {{per_warp, owners.per_result}}};
  for (Accumulator& accumulator : owning.accumulators_) {
    accumulator.registers = {function_.names.claim(accumulator.registers.name + "_owned")};
    block.push_back({loops::Declare{accumulator.registers.name, accumulator.type}});
  }
  const Index lane = owning.count_through(owning.merge_.shuffles);
  const Index result = function_.thread / kWarp * per_warp + function_.thread % per_warp;
  const Mask is_result = {{result, owners.results}};
  const auto merge = [&](std::string Accumulator::*memory, int parts) {
    Block merges =
        loops::guarded(is_result, owning.merge_parts(memory, parts, lane, owners.per_result,
                                                     [&](const Index& part) { return part * owners.pitch + result; }));
    append(merges, owning.shuffle_across(owners.per_result));
    append(block, loops::guarded({{function_.thread, ceil_div(owners.results, per_warp) * kWarp}}, std::move(merges)));
  };
  merge(&Accumulator::scratch, merge_.parts);
  if (cluster_ > 1) {
    append(block, loops::guarded(is_result, owning.publish(lane, owners.per_result, &Accumulator::inbox,
                                                           reduced_.block * owners.pitch + result, cluster_)));
    block.push_back(cluster_sync());
    merge(&Accumulator::inbox, cluster_);
  }
  append(block, loops::guarded(is_result, owning.publish(lane, owners.per_result, &Accumulator::results, result, 1)));
  append(block, for_all_slots(merge_parts(&Accumulator::results, 1, 0, 1, [&](const Index&) { return needed; })));
  return loops::commented("A few threads merge each result for all.", std::move(block));
}

Block Combiner::publish_partials() const {
  Block writes = for_each_accumulator([&](const Accumulator& accumulator, auto at) {
    return loops::Publish{std::move(at), accumulator.partials, reduced_.block * kept_.extent + kept_.element};
  });
  return loops::commented(
      "Publish the block's partial results.",
      coordinates_.for_vectors(kept_groups_, coordinates_.for_elements(kept_groups_, std::move(writes)),
                               first_thread(reduced_)));
}

Block Combiner::merge_partials(const Size& count) const {
  const Index part = new_variable(function_.names, "part", count);
  Block merges = for_each_accumulator([&](const Accumulator& accumulator, auto at) {
    return loops::Merge{std::move(at), accumulator.partials, part * kept_.extent + kept_.element, true};
  });
  Block block =
      for_all_slots(for_each_accumulator([](const Accumulator&, auto at) { return loops::Reset{std::move(at)}; }));
  block.push_back(
      {loops::For{part, reduced_.thread, count, reduced_.threads, loops::For::kSerial,
                  coordinates_.for_vectors(kept_groups_, coordinates_.for_elements(kept_groups_, std::move(merges))),
                  loops::trips_of_merge(count)}});
  return loops::commented("Merge the partial results of all blocks.", std::move(block));
}

}  // namespace kerf::cuda
