#include "schedulers/segment/scores.h"

#include <algorithm>
#include <set>

#include "core/kernel/dots.h"

namespace kerf {
namespace {

// A piece may not grow without bounds.
constexpr int kMaxScoreOps = 128;

// Sets of scores: those that meet in some op are stored or not together.
class ScoreSets {
 public:
  explicit ScoreSets(const Program& program) : graph_(program.graph), set_of_(graph_.size(), -1) {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (program.uses[id] == 0) continue;
      const Node& node = graph_[id];
      for (const NodeId operand : node.operands) {
        if (set_of_[operand] < 0) continue;
        if (node.op == Op::kDot) {
          feeds_.emplace_back(operand, id);
        } else if (is_pointwise(node.op) || node.op == Op::kReshape || node.op == Op::kPermute ||
                   node.op == Op::kExpand) {
          join(id, operand);
        } else if (!is_reduction(node.op)) {
          stored_.push_back(operand);
        }
      }
      if (node.op == Op::kDot && is_short(node)) set_of_[id] = id;
    }
    for (const Output& output : graph_.outputs) stored_.push_back(output.value);
  }

  // The sets that may go unstored, each by one of its members.
  std::set<NodeId> candidates() const {
    struct Facts {
      bool has_exp = false;
      double elements = 0;
      int ops = 0;
      auto operator<=>(const Facts&) const = default;
    };
    std::map<NodeId, Facts> facts;
    for (const auto& feed : feeds_) facts[set_of_[feed.first]];
    for (const NodeId id : stored_) facts.erase(set_of_[id]);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (const auto own = facts.find(set_of_[id]); own != facts.end()) {
        own->second = {own->second.has_exp || graph_[id].op == Op::kExp, nominal_product(graph_[own->first].shape),
                       own->second.ops + 1};
      }
    }
    // Dots nest only once, so of two sets that follow each other, a softmax's is taken, or else the larger.
    std::vector<std::pair<NodeId, Facts>> best_first(facts.begin(), facts.end());
    std::ranges::stable_sort(best_first, std::greater(), &std::pair<NodeId, Facts>::second);
    std::set<NodeId> sets;
    for (const auto& entry : best_first) {
      const auto meets_one = [&](const std::pair<NodeId, NodeId>& feed) {
        const NodeId from = set_of_[feed.first];
        const NodeId to = set_of_[feed.second];
        return (from == entry.first && sets.contains(to)) || (to == entry.first && sets.contains(from));
      };
      if (entry.second.ops <= kMaxScoreOps && std::ranges::none_of(feeds_, meets_one)) sets.insert(entry.first);
    }
    return sets;
  }

  NodeId set_of(NodeId id) const { return set_of_[id]; }

 private:
  bool is_short(const Node& dot) const {
    return graph_[dot.operands[0]].shape[dot.reduced_axes()[0]].value() <= kMaxInnerTerms;
  }

  void join(NodeId id, NodeId operand) {
    if (set_of_[id] >= 0) std::ranges::replace(set_of_, NodeId{set_of_[id]}, NodeId{set_of_[operand]});
    set_of_[id] = set_of_[operand];
  }

  const Graph& graph_;
  std::vector<NodeId> set_of_;  // or -1
  // Scores, and the dot that takes them.
  std::vector<std::pair<NodeId, NodeId>> feeds_;
  std::vector<NodeId> stored_;
};

}  // namespace

Pieces pieces_without_scores(const Program& program, const std::function<bool(const Segment&)>& fits) {
  if (program.is_general || std::ranges::count(program.graph.nodes, Op::kDot, &Node::op) < 2) return Pieces(program);
  const ScoreSets scores(program);
  for (std::set<NodeId> sets = scores.candidates();;) {
    std::vector<bool> is_score(program.graph.size());
    for (NodeId id = 0; id < program.graph.size(); ++id) is_score[id] = sets.contains(scores.set_of(id));
    Pieces pieces(program, is_score);
    const size_t before = sets.size();
    for (int piece = 0; piece < std::ssize(pieces.all()); ++piece) {
      const std::vector<NodeId>& nodes = pieces.all()[piece].nodes;
      const auto is_unstored = [&](NodeId id) { return sets.contains(scores.set_of(id)); };
      if (std::ranges::none_of(nodes, is_unstored) || fits(pieces.join({piece}))) continue;
      for (const NodeId id : nodes) sets.erase(scores.set_of(id));
    }
    if (sets.size() == before) return pieces;
  }
}

}  // namespace kerf
