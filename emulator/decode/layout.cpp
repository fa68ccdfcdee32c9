#include <algorithm>
#include <map>
#include <utility>

#include "emulator/decode/code.h"

namespace kerf::emu {
namespace {

constexpr uint32_t kNone = ~uint32_t{0};

struct BasicBlock {
  uint32_t begin = 0, end = 0;
  uint32_t next = kNone;    // By falling through.
  uint32_t target = kNone;  // Of the branch that ends it.
};

using Graph = std::vector<BasicBlock>;
using Order = std::vector<uint32_t>;

bool ends_block(const Step& step) {
  return step.flow == Flow::kBranch || step.flow == Flow::kReturn || step.flow == Flow::kExit;
}

Graph build_graph(const Code& code) {
  const std::vector<bool> starts = find_block_starts(code);
  Graph graph;
  std::vector<uint32_t> block_of(code.steps.size());
  for (uint32_t i = 0; i < code.steps.size(); ++i) {
    if (starts[i]) graph.push_back({.begin = i});
    graph.back().end = i + 1;
    block_of[i] = graph.size() - 1;
  }
  for (BasicBlock& block : graph) {
    const Step& last = code.steps[block.end - 1];
    if (!ends_block(last) || last.guard != kNoSlot) block.next = block_of[block.end];
    if (last.flow == Flow::kBranch) block.target = block_of[last.immediate];
  }
  return graph;
}

Order reverse_postorder(const Graph& graph) {
  Order order, stack{0};
  std::vector<bool> seen(graph.size());
  seen[0] = true;
  while (!stack.empty()) {
    const BasicBlock& block = graph[stack.back()];
    // The target first, so that the block that is fallen into comes out first.
    const uint32_t successor = block.target != kNone && !seen[block.target] ? block.target : block.next;
    if (successor != kNone && !seen[successor]) {
      seen[successor] = true;
      stack.push_back(successor);
    } else {
      order.push_back(stack.back());
      stack.pop_back();
    }
  }
  std::reverse(order.begin(), order.end());
  return order;
}

std::vector<uint32_t> ranks_in(const Order& order, const Graph& graph) {
  std::vector<uint32_t> ranks(graph.size(), kNone);
  for (uint32_t rank = 0; rank < order.size(); ++rank) ranks[order[rank]] = rank;
  return ranks;
}

// Each loop's header, and the one block that leads back to it. Where there are several, they are sent through a new
// block, or lanes that `continue` would run ahead of the rest.
std::map<uint32_t, uint32_t> find_latches(Graph& graph) {
  const Order order = reverse_postorder(graph);
  const std::vector<uint32_t> ranks = ranks_in(order, graph);
  std::map<uint32_t, Order> back_edges;
  for (const uint32_t block : order) {
    for (const uint32_t header : {graph[block].next, graph[block].target}) {
      if (header != kNone && ranks[header] <= ranks[block]) back_edges[header].push_back(block);
    }
  }
  std::map<uint32_t, uint32_t> latches;
  for (const auto& [header, sources] : back_edges) {
    const uint32_t latch = latches[header] = sources.size() == 1 ? sources[0] : graph.size();
    if (sources.size() == 1) continue;
    graph.push_back({.next = header});
    for (const uint32_t source : sources) {
      if (graph[source].next == header) graph[source].next = latch;
      if (graph[source].target == header) graph[source].target = latch;
    }
  }
  return latches;
}

Order order_blocks(Graph& graph) {
  const auto loops = find_latches(graph);
  Order order = reverse_postorder(graph);
  const std::vector<uint32_t> ranks = ranks_in(order, graph);
  std::vector<std::vector<uint32_t>> predecessors(graph.size());
  for (const uint32_t block : order) {
    for (const uint32_t successor : {graph[block].next, graph[block].target}) {
      if (successor != kNone) predecessors[successor].push_back(block);
    }
  }
  for (const auto& [header, latch] : loops) {
    std::vector<bool> in_loop(graph.size());
    in_loop[header] = true;
    for (Order work{latch}; !work.empty();) {
      const uint32_t block = work.back();
      work.pop_back();
      if (in_loop[block] || ranks[block] < ranks[header]) continue;
      in_loop[block] = true;
      work.insert(work.end(), predecessors[block].begin(), predecessors[block].end());
    }
    std::stable_partition(std::find(order.begin(), order.end(), header), order.end(),
                          [&](uint32_t block) { return in_loop[block]; });
  }
  return order;
}

}  // namespace

std::vector<bool> find_block_starts(const Code& code) {
  std::vector<bool> starts(code.steps.size() + 1);
  starts[0] = true;
  for (size_t i = 0; i < code.steps.size(); ++i) {
    if (ends_block(code.steps[i])) starts[i + 1] = true;
    if (code.steps[i].flow == Flow::kBranch) starts[code.steps[i].immediate] = true;
  }
  return starts;
}

void lay_out(Code& code) {
  Graph graph = build_graph(code);
  const Order order = order_blocks(graph);
  std::vector<Step> steps;
  std::vector<uint32_t> new_begin(graph.size());
  for (size_t i = 0; i < order.size(); ++i) {
    const BasicBlock& block = graph[order[i]];
    const uint32_t following = i + 1 < order.size() ? order[i + 1] : kNone;
    new_begin[order[i]] = steps.size();
    steps.insert(steps.end(), code.steps.begin() + block.begin, code.steps.begin() + block.end);
    uint32_t next = block.next;
    if (block.target != kNone) {
      Step& branch = steps.back();
      branch.immediate = block.target;
      if (block.target == following && next != kNone) {  // Falling through is cheaper than a branch.
        branch.guard_negated = !branch.guard_negated;
        branch.immediate = std::exchange(next, following);
      }
    }
    if (next != kNone && next != following) {
      steps.push_back({.flow = Flow::kBranch, .immediate = next, .statement = steps.back().statement});
    }
  }
  for (Step& step : steps) {
    if (step.flow == Flow::kBranch) step.immediate = new_begin[step.immediate];
  }
  code.steps = std::move(steps);
}

}  // namespace kerf::emu
