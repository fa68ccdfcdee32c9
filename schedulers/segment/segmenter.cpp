#include "schedulers/segment/segmenter.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

namespace kerf {
namespace {

// By then a cut's bytes are small beside the arithmetic between cuts.
constexpr size_t kMaxJoinedOps = 384;
// A join can become possible once others have happened. Later rounds find next to nothing.
constexpr int kRounds = 3;
// From this many equal affinities on, pieces are joined in pairs, then those in pairs, and so on. One at a time fills
// kernels best, but asks about each piece as often as its kernel has pieces.
constexpr int kManyTies = 32;

// Two pieces that would save bytes as one kernel: a producer and its consumer, or two readers of one tensor.
struct Affinity {
  int first = 0;
  int second = 0;
  double bytes = 0;
  std::vector<NodeId> passed;
  int round = 0;  // among those of equal bytes
  // An operand is better computed once, by what it is made of, than for each tile of a dot. So that is asked last.
  bool feeds_dot = false;
  std::string obstacle;
};

class Segmenter {
 public:
  Segmenter(const Pieces& pieces, const Judge& judge)
      : pieces_(pieces), judge_(judge), cluster_of_(pieces.all().size()) {
    std::iota(cluster_of_.begin(), cluster_of_.end(), 0);
    order_ = cluster_of_;
    for (const int piece : order_) clusters_.push_back({{piece}, pieces.all()[piece].nodes.size(), piece});
  }

  Segmentation run() {
    std::vector<Affinity> affinities = find_affinities();
    bool joined = true;
    for (int round = 0; round < kRounds && std::exchange(joined, false); ++round) {
      for (Affinity& affinity : affinities) joined = try_join(affinity) || joined;
    }

    Segmentation result{.refusals = met_};
    std::vector<int> number(clusters_.size());
    for (const int cluster : order_) {
      if (clusters_[cluster].members.empty()) continue;
      number[cluster] = static_cast<int>(result.segments.size());
      result.segments.push_back(pieces_.join(clusters_[cluster].members));
    }
    std::set<std::pair<NodeId, int>> reported;
    for (const Affinity& affinity : affinities) {
      const int producer = number[cluster_of_[affinity.first]];
      const int consumer = number[cluster_of_[affinity.second]];
      for (const NodeId value : affinity.passed) {
        if (producer != consumer && reported.emplace(value, consumer).second)
          result.cuts.push_back({value, producer, consumer, affinity.obstacle});
      }
    }
    std::ranges::sort(result.cuts, {}, [](const Cut& cut) { return std::pair(cut.consumer, cut.value); });
    return result;
  }

 private:
  struct Cluster {
    std::vector<int> members;  // sorted; none once it has been joined to another
    size_t ops = 0;
    int position = 0;  // in order_
  };

  std::vector<Affinity> find_affinities() const {
    std::map<std::pair<int, int>, Affinity> pairs;
    for (int piece = 0; piece < std::ssize(pieces_.all()); ++piece) {
      for (const NodeId read : pieces_.all()[piece].reads) {
        const double bytes = pieces_.home_of(read).nominal_bytes();
        const std::vector<int>& readers = pieces_.readers_of(read);
        // Each reader is paired with the one before only, or a popular tensor would make the pairs quadratic.
        if (const auto self = std::ranges::lower_bound(readers, piece); self != readers.begin())
          pairs[{self[-1], piece}].bytes += bytes;
        const int producer = pieces_.producer_of(read);
        if (producer < 0) continue;
        Affinity& affinity = pairs[{producer, piece}];
        affinity.passed.push_back(read);
        affinity.feeds_dot = pieces_.program().graph[pieces_.all()[piece].root].op == Op::kDot;
        affinity.bytes += readers.size() == 1 && !pieces_.is_output(read) ? 2 * bytes : bytes;
        if (pieces_.is_epilogue(piece) && affinity.passed.size() == pieces_.all()[piece].reads.size())
          affinity.bytes = INFINITY;
      }
    }
    std::map<double, int> ties;
    for (auto& [pair, affinity] : pairs) affinity.round = std::countr_zero<unsigned>(++ties[affinity.bytes]);
    std::vector<Affinity> affinities;
    for (auto& [pair, affinity] : pairs) {
      std::tie(affinity.first, affinity.second) = pair;
      // One more step of a stencil seldom looks dear, though two halves would be cheaper.
      const bool pairs_up = ties[affinity.bytes] >= kManyTies || pieces_.is_repeated(affinity.first);
      if (!pairs_up || !pieces_.program().fuses_by_cost) affinity.round = 0;
      affinities.push_back(std::move(affinity));
    }
    std::ranges::stable_sort(affinities, {},
                             [](const Affinity& a) { return std::tuple(a.feeds_dot, -a.bytes, a.round); });
    return affinities;
  }

  // The clusters between `early` and `late` that need something of `early`; nothing if `late` needs one of them.
  std::optional<std::set<int>> dependents_between(int early, int late) const {
    std::set<int> found;
    for (std::vector<int> pending = {early}; !pending.empty();) {
      const int cluster = pending.back();
      pending.pop_back();
      for (const int member : clusters_[cluster].members) {
        for (const int reader : pieces_.readers_of(pieces_.all()[member].root)) {
          const int next = cluster_of_[reader];
          if (next == late && cluster != early) return std::nullopt;
          if (next != early && clusters_[next].position < clusters_[late].position && found.insert(next).second)
            pending.push_back(next);
        }
      }
    }
    return found;
  }

  bool try_join(Affinity& affinity) {
    int early = cluster_of_[affinity.first];
    int late = cluster_of_[affinity.second];
    if (early == late) return false;
    if (clusters_[early].position > clusters_[late].position) std::swap(early, late);
    const auto keep_apart = [&](const Refusal& refusal) {
      affinity.obstacle = refusal.why;
      met_.insert(refusal.site);
      return false;
    };
    if (pieces_.has_many_tensors() && affinity.bytes <= sizeof(double) * 2 &&
        !(pieces_.is_scalar(affinity.first) && pieces_.is_scalar(affinity.second)))
      return keep_apart(
          refuse<"they share only a number, and each of many tensors is best left a kernel of its own">());
    if (clusters_[early].ops + clusters_[late].ops > kMaxJoinedOps)
      return keep_apart(refuse<"the kernel would have over {} ops">(kMaxJoinedOps));
    const std::optional<std::set<int>> dependents = dependents_between(early, late);
    if (!dependents) return keep_apart(refuse<"another kernel has to run between the two">());
    std::vector<int> members;
    std::ranges::merge(clusters_[early].members, clusters_[late].members, std::back_inserter(members));
    const OrRefusal<Price>& verdict = judged(members);
    if (const auto* refusal = std::get_if<Refusal>(&verdict)) return keep_apart(*refusal);
    if (const auto& price = std::get<Price>(verdict); price.is_wasteful) {
      const double apart = bytes_of(early) + bytes_of(late);
      if (price.is_dearer_than(apart))
        return keep_apart(
            refuse<"one kernel would repeat work, and take about {:.1f} times as long">(price.bytes / apart));
    }
    join(early, late, std::move(members), *dependents);
    return true;
  }

  const OrRefusal<Price>& judged(const std::vector<int>& members) {
    const auto known = verdicts_.find(members);
    return (known != verdicts_.end() ? known : verdicts_.emplace(members, judge_(pieces_.join(members))).first)->second;
  }

  double bytes_of(int cluster) {
    const auto* price = std::get_if<Price>(&judged(clusters_[cluster].members));
    return price != nullptr ? price->bytes : INFINITY;
  }

  // The union takes the later place, and what depends on the earlier part moves behind it.
  void join(int early, int late, std::vector<int> members, const std::set<int>& dependents) {
    for (const int member : clusters_[early].members) cluster_of_[member] = late;
    clusters_[early].members.clear();
    clusters_[late].members = std::move(members);
    // Pieces may have ops in common.
    clusters_[late].ops = pieces_.program().fuses_by_cost ? pieces_.join(clusters_[late].members).nodes.size()
                                                          : clusters_[late].ops + clusters_[early].ops;
    if (dependents.empty()) return;
    const int begin = clusters_[early].position;
    const int end = clusters_[late].position + 1;
    std::stable_partition(order_.begin() + begin, order_.begin() + end,
                          [&](int cluster) { return !dependents.contains(cluster); });
    for (int position = begin; position < end; ++position) clusters_[order_[position]].position = position;
  }

  const Pieces& pieces_;
  const Judge& judge_;
  std::vector<int> cluster_of_;
  std::vector<Cluster> clusters_;
  std::vector<int> order_;
  std::map<std::vector<int>, OrRefusal<Price>> verdicts_;
  Sites met_;
};

}  // namespace

Segmentation segment(const Pieces& pieces, const Judge& judge) { return Segmenter(pieces, judge).run(); }

}  // namespace kerf
