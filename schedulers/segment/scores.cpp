#include "schedulers/segment/scores.h"

#include <algorithm>
#include <set>

#include "core/kernel/dots.h"

namespace kerf {
namespace {

// A piece may not grow without bounds.
constexpr int kMaxScoreOps = 128;
// In instructions, as a tree.
constexpr int kMaxMaskWork = 16;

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

  // The sets that may go unstored, each by one of its members, and the best first.
  std::vector<NodeId> candidates() const {
    struct Facts {
      bool has_exp = false;
      double elements = 0;
      int ops = 0;
      std::vector<NodeId> sources;
      auto operator<=>(const Facts&) const = default;
    };
    std::map<NodeId, Facts> facts;
    for (const auto& feed : feeds_) facts[set_of_[feed.first]];
    for (const NodeId id : stored_) facts.erase(set_of_[id]);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const auto found = facts.find(set_of_[id]);
      if (found == facts.end()) continue;
      Facts& own = found->second;
      own.has_exp = own.has_exp || graph_[id].op == Op::kExp;
      own.elements = nominal_product(graph_[found->first].shape);
      ++own.ops;
      if (graph_[id].op == Op::kDot) own.sources.push_back(id);
    }
    // Dots nest only once, and in only one operand. Of two sets that meet in a dot, a softmax's is taken, or else the
    // larger.
    std::vector<std::pair<NodeId, Facts>> best_first(facts.begin(), facts.end());
    std::ranges::stable_sort(best_first, std::greater(), &std::pair<NodeId, Facts>::second);
    std::vector<NodeId> sets;
    std::set<NodeId> taken_dots;
    for (const auto& entry : best_first) {
      std::vector<NodeId> dots;
      for (const auto& [score, dot] : feeds_) {
        if (set_of_[score] == entry.first) dots.push_back(dot);
      }
      std::ranges::copy(entry.second.sources, std::back_inserter(dots));
      if (entry.second.ops > kMaxScoreOps ||
          std::ranges::any_of(dots, [&](NodeId dot) { return taken_dots.contains(dot); }))
        continue;
      sets.push_back(entry.first);
      taken_dots.insert(dots.begin(), dots.end());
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

// A mask that is made of positions costs less to compute again than to read, and only then can tiles be skipped.
void add_masks(const Program& program, std::vector<bool>& is_score) {
  const Graph& graph = program.graph;
  std::vector<int> work(graph.size());
  std::vector<bool> has_positions(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool is_plain = is_pointwise(node.op) || (info(node.op).kind == OpKind::kView && node.op != Op::kMaterialize);
    if (node.is_number || (!is_plain && node.op != Op::kIota)) continue;
    work[id] = info(node.op).cost;
    has_positions[id] = node.op == Op::kIota;
    for (const NodeId operand : node.operands) {
      work[id] = std::min(work[id] + work[operand], kMaxMaskWork + 1);
      has_positions[id] = has_positions[id] || has_positions[operand];
    }
  }
  std::vector<int> uses_by_scores(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (has_positions[id] && work[id] <= kMaxMaskWork && program.uses[id] > 0 && uses_by_scores[id] == program.uses[id])
      is_score[id] = true;
    if (!is_score[id] || graph[id].op == Op::kDot) continue;
    for (const NodeId operand : graph[id].operands) ++uses_by_scores[operand];
  }
}

}  // namespace

Pieces pieces_without_scores(const Program& program, const std::function<bool(const Segment&)>& fits) {
  if (program.is_general || std::ranges::count(program.graph.nodes, Op::kDot, &Node::op) < 2) return Pieces(program);
  const ScoreSets scores(program);
  const std::vector<NodeId> candidates = scores.candidates();
  for (std::set<NodeId> sets(candidates.begin(), candidates.end());;) {
    std::vector<bool> is_score(program.graph.size());
    for (NodeId id = 0; id < program.graph.size(); ++id) is_score[id] = sets.contains(scores.set_of(id));
    add_masks(program, is_score);
    Pieces pieces(program, is_score);
    const size_t before = sets.size();
    for (int piece = 0; piece < std::ssize(pieces.all()); ++piece) {
      const std::vector<NodeId>& nodes = pieces.all()[piece].nodes;
      const auto unstored = std::ranges::find_if(nodes, [&](NodeId id) { return sets.contains(scores.set_of(id)); });
      if (unstored != nodes.end() && !fits(pieces.join({piece}))) sets.erase(scores.set_of(*unstored));
    }
    if (sets.size() == before) return pieces;
  }
}

}  // namespace kerf
