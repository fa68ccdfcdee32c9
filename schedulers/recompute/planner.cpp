#include "schedulers/recompute/planner.h"

#include <algorithm>
#include <utility>

#include "core/support/error.h"
#include "schedulers/recompute/costs.h"
#include "schedulers/recompute/min_cut.h"

namespace kerf::recompute {
namespace {

using enum OpClass;

// For each value, why the backward pass may not compute it. Empty if it may.
using Bars = std::vector<std::string_view>;

// What a byte of traffic and a saved byte cost.
struct Prices {
  Capacity traffic = 0;
  Capacity saved = 0;

  bool operator==(const Prices&) const = default;
};

// Memory has a small price, so that a whole tensor is not saved to spare the read of a few values a row.
constexpr Prices kUsualPrices = {8, 1};
// A saved byte outweighs any plan's traffic.
constexpr Prices kLeastSaved = {1, Capacity{5} * kMaxTotalBytes};

// Values are tried from the smallest up, so after a few misfits the rest are misfits too.
constexpr int kRestoringRounds = 4;

Capacity price_of(const Choice& choice, Prices prices) {
  return prices.traffic * choice.traffic_bytes + prices.saved * choice.saved_bytes;
}

class Planner {
 public:
  explicit Planner(std::span<const Value> values)
      : values_(values), costs_(costs_of(values)), count_(static_cast<int>(values.size())) {}

  Choice save_all() const {
    Bars bars = firm_bars();
    for (int at = 0; at < count_; ++at) {
      if (bars[at].empty() && is_left_to_its_class(at)) bars[at] = "the policy recomputes nothing";
    }
    return computing_all_but(bars);
  }

  Choice recompute_all() const { return computing_all_but(firm_bars()); }

  Choice min_cut(std::optional<int64_t> budget) const {
    Bars bars = firm_bars();
    for (int at = 0; at < count_; ++at) {
      if (bars[at].empty()) bars[at] = bar_of_class(at);
    }
    // Less traffic is not worth more memory than no planning takes.
    const int64_t limit = std::min(save_all().saved_bytes, budget.value_or(INT64_MAX));
    std::optional<Choice> choice = best_within(bars, limit);
    if (!choice) {
      bars = lifted_to_fit(bars, limit);
      choice = best_within(bars, limit);
    }
    return without_costly_movements(choice.value(), bars, limit);
  }

 private:
  bool can_be_barred(int at) const { return costs_[at].is_forward && values_[at].op_class != kView; }
  bool is_left_to_its_class(int at) const {
    return can_be_barred(at) && values_[at].permission == Permission::kByClass;
  }

  // Those that hold under every policy and budget.
  Bars firm_bars() const {
    Bars bars(count_);
    for (int at = 0; at < count_; ++at) {
      if (can_be_barred(at) && values_[at].permission == Permission::kBanned) bars[at] = "its op is banned";
      if (values_[at].op_class == kInput) bars[at] = "the input does not outlast the forward pass";
    }
    return bars;
  }

  // However few elements a reduction has, it needs a schedule of its own kind, and its size may differ in another call.
  std::string_view bar_of_class(int at) const {
    if (!is_left_to_its_class(at)) return "";
    if (values_[at].op_class == kReduction) return "a reduction is not recomputed";
    return values_[at].op_class == kOpaque ? "an opaque op is not recomputed" : "";
  }

  Choice computing_all_but(const Bars& bars) const {
    std::vector<bool> computed(count_);
    for (int at = 0; at < count_; ++at) {
      computed[at] =
          bars[at].empty() && std::ranges::all_of(values_[at].computed_with, [&](int with) { return computed[with]; });
    }
    return outcome(computed, bars, "the policy recomputes what it can");
  }

  // A value is two vertices. The first lies on the sink's side if the backward pass computes the value, and the second
  // if it needs the value; so the edge between them is cut if the value is kept.
  Choice cut(const Bars& bars, Prices prices) const {
    const int source = 2 * count_;
    const int sink = source + 1;
    std::vector<Edge> edges;
    for (int at = 0; at < count_; ++at) {
      const Value& value = values_[at];
      const Cost& cost = costs_[at];
      for (size_t which = cost.picks ? 1 : 0; which < value.operands.size(); ++which) {
        const int operand = value.operands[which];
        if (!costs_[operand].is_backward) edges.push_back({2 * operand + 1, cost.is_backward ? sink : 2 * at});
      }
      if (cost.is_backward) continue;
      if (value.is_backward_result) edges.push_back({2 * at + 1, sink});
      for (const int with : value.computed_with) edges.push_back({2 * with, 2 * at});
      edges.push_back({2 * at, 2 * at + 1});
      if (cost.keeping) edges.back().capacity = prices.traffic * *cost.keeping + prices.saved * cost.saved_bytes;
      if (!bars[at].empty()) {
        edges.push_back({source, 2 * at});
      } else if (cost.computing > 0) {
        edges.push_back({source, 2 * at, prices.traffic * cost.computing});
      }
    }
    const std::vector<bool> side = sink_side(sink + 1, edges, source, sink);
    std::vector<bool> computed(count_);
    for (size_t at = 0; at < computed.size(); ++at) computed[at] = side[2 * at];
    return outcome(computed, bars, prices == kUsualPrices ? "" : "the saved bytes must stay within their limit");
  }

  // What follows if the backward pass computes these values when it needs them, and reads the others.
  Choice outcome(const std::vector<bool>& computed, const Bars& bars, std::string_view why_recomputed) const {
    enum Need : uint8_t { kNone, kPart, kWhole };
    std::vector<Need> needs(count_);
    Choice choice{std::vector<Verdict>(count_, {Fate::kDropped, "the backward pass does without it"})};
    for (int at = count_ - 1; at >= 0; --at) {
      const Value& value = values_[at];
      const Cost& cost = costs_[at];
      const Need need = cost.is_backward || value.is_backward_result ? kWhole : needs[at];
      if (need == kNone) continue;
      Verdict& verdict = choice.verdicts[at];
      if (cost.keeping && (need == kPart ? value.is_in_memory : !computed[at])) {
        verdict = kept(at, computed, bars);
        choice.saved_bytes += cost.saved_bytes;
        choice.traffic_bytes += need == kWhole ? *cost.keeping : 0;
        continue;
      }
      verdict = cost.is_forward ? Verdict{Fate::kRecomputed, reason_to_recompute(at, why_recomputed)}
                                : Verdict{Fate::kBackward, "the forward pass has no use for it"};
      choice.traffic_bytes += need == kWhole ? cost.computing : 0;
      for (size_t which = 0; which < value.operands.size(); ++which) {
        Need& of_operand = needs[value.operands[which]];
        of_operand = std::max(of_operand, cost.picks && which == 0 ? kPart : need);
      }
    }
    return choice;
  }

  Verdict kept(int at, const std::vector<bool>& computed, const Bars& bars) const {
    const Value& value = values_[at];
    if (value.is_in_memory) return {Fate::kRead, "it is in memory anyway"};
    if (!bars[at].empty()) return {Fate::kSaved, bars[at]};
    if (!std::ranges::all_of(value.computed_with, [&](int with) { return computed[with]; }))
      return {Fate::kSaved, "it would change if its operands were rounded otherwise"};
    return {Fate::kSaved, "that costs no more than computing it again"};
  }

  std::string_view reason_to_recompute(int at, std::string_view general) const {
    if (values_[at].op_class == kView) return "a view shares its operand's storage";
    if (values_[at].permission == Permission::kAllowed) return "its op is allowed";
    if (values_[at].permission == Permission::kRequired) return "it serves scores, which are never stored";
    if (!general.empty()) return general;
    return bar_of_class(at).empty() ? "that costs less than keeping it" : "the budget has no room for it";
  }

  // Walks along the convex hull of the cuts, between one that fits and one that moves less, to where the limit is.
  std::optional<Choice> best_within(const Bars& bars, int64_t limit) const {
    Choice large = cut(bars, kUsualPrices);
    if (large.saved_bytes <= limit) return large;
    Choice small = cut(bars, kLeastSaved);
    if (small.saved_bytes > limit) return std::nullopt;
    while (true) {
      const Prices level = {large.saved_bytes - small.saved_bytes, small.traffic_bytes - large.traffic_bytes};
      Choice between = cut(bars, level);
      if (price_of(between, level) >= price_of(small, level)) return small;
      (between.saved_bytes <= limit ? small : large) = std::move(between);
    }
  }

  // Lifts the bars of classes, and puts back those that the limit has room for, opaque ops first.
  Bars lifted_to_fit(const Bars& wanted, int64_t limit) const {
    Bars bars = firm_bars();
    if (const int64_t least = cut(bars, kLeastSaved).saved_bytes; least > limit) {
      fail("the budget of {} bytes cannot be met: overwritten inputs and banned ops need {} saved bytes at the least",
           limit, least);
    }
    for (const OpClass op_class : {kOpaque, kReduction}) {
      std::vector<int> lifted;
      for (int at = 0; at < count_; ++at) {
        if (bars[at] != wanted[at] && values_[at].op_class == op_class) lifted.push_back(at);
      }
      std::ranges::stable_sort(lifted, {}, [&](int at) { return values_[at].bytes; });
      // Each round bisects for the longest run that fits, and passes over the value that ends it.
      auto begin = lifted.cbegin();
      for (int round = 0; round < kRestoringRounds && begin != lifted.end(); ++round) {
        const auto misfit = std::partition_point(begin, lifted.cend(), [&](const int& last) {
          Bars trial = bars;
          for (const int at : std::span(&*begin, &last + 1)) trial[at] = wanted[at];
          return cut(trial, kLeastSaved).saved_bytes <= limit;
        });
        for (; begin != misfit; ++begin) bars[*begin] = wanted[*begin];
        if (begin != lifted.end()) ++begin;
      }
    }
    return bars;
  }

  bool is_better_kept(int at, const Choice& choice) const {
    std::vector<bool> computed(count_);
    for (int other = 0; other < count_; ++other) {
      const Fate fate = choice.verdicts[other].fate;
      computed[other] = other != at && (fate == Fate::kRecomputed || fate == Fate::kBackward);
    }
    const Choice otherwise = outcome(computed, Bars(count_), "");
    return otherwise.saved_bytes < choice.saved_bytes || otherwise.traffic_bytes < choice.traffic_bytes;
  }

  // A cut trades traffic against memory. Recomputing a slice, gather or transpose must lose in neither.
  Choice without_costly_movements(Choice choice, Bars bars, int64_t limit) const {
    for (bool changed = true; std::exchange(changed, false);) {
      for (int at = 0; at < count_; ++at) {
        if (values_[at].op_class != kMovement || !is_left_to_its_class(at) ||
            choice.verdicts[at].fate != Fate::kRecomputed || !is_better_kept(at, choice)) {
          continue;
        }
        bars[at] = "recomputing it would raise the saved bytes or the traffic";
        if (std::optional<Choice> fitting = best_within(bars, limit)) {
          choice = std::move(*fitting);
          changed = true;
        } else {
          bars[at] = "";
        }
      }
    }
    return choice;
  }

  std::span<const Value> values_;
  std::vector<Cost> costs_;
  int count_;
};

}  // namespace

Choice choose(std::span<const Value> values, Policy policy, std::optional<int64_t> budget) {
  if (budget && *budget < 0) fail("a budget cannot be negative");
  const Planner planner(values);
  if (policy == Policy::kMinCut) return planner.min_cut(budget);
  Choice choice = policy == Policy::kSaveAll ? planner.save_all() : planner.recompute_all();
  if (budget && choice.saved_bytes > *budget) {
    fail("the budget of {} bytes cannot be met: this policy saves {} bytes, and only min-cut adapts to a budget",
         *budget, choice.saved_bytes);
  }
  return choice;
}

}  // namespace kerf::recompute
