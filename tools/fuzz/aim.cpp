#include "tools/fuzz/aim.h"

#include <algorithm>

#include "core/support/words.h"
#include "schedulers/plan.h"
#include "schedulers/scheduler.h"
#include "tools/fuzz/layouts.h"
#include "tools/fuzz/sketch.h"

namespace kerf::fuzz {
namespace {

// Sizes are searched in such steps, or the first threshold found would always be that of divisibility.
constexpr int64_t kSizeStep = 16;
// No override may ask for more, or lead to more. Hundreds of steps are legal, and take NVRTC a minute.
constexpr int kLongUnroll = 16;

// Whether the fusion allows the sizes. A lookup in an empty axis is the one fault that only values show.
bool is_legal(const Graph& graph, const CallSpec& call) {
  try {
    resolve(graph, call);
  } catch (const Error&) {
    return false;
  }
  return size_of_largest(graph, call.sizes) <= kMostElements &&
         std::ranges::none_of(graph.nodes, [&](const Node& node) {
           return (is_lookup(node.op) || is_scatter(node.op)) &&
                  graph[node.operands[0]].shape[node.axis()].bind(call.sizes).value() == 0;
         });
}

std::vector<const Decision*> decisions_of(const Plan& plan) {
  std::vector<const Decision*> all;
  for (const PlannedKernel& kernel : plan.kernels) {
    for (const Decision& decision : kernel.scheduled.decisions) all.push_back(&decision);
  }
  return all;
}

int longest_unroll(const Plan& plan) {
  int longest = kLongUnroll;
  for (const PlannedKernel& kernel : plan.kernels) {
    for (const Group& group : kernel.scheduled.schedule.tiling) longest = std::max(longest, group.unroll());
  }
  return longest;
}

// The branches that the heuristics took; and the numbers that they chose, if asked for.
std::string signature_of(const Plan& plan, bool with_numbers) {
  std::string text;
  for (const PlannedKernel& kernel : plan.kernels) {
    text += kernel.scheduled.schedule.scheduler;
    for (const Site* site : kernel.scheduled.branches) text += site->text;
  }
  for (const Decision* decision : decisions_of(plan)) text += with_numbers ? decision->value : "";
  return text;
}

class Aimer {
 public:
  Aimer(Trial& trial, const Target& target, Random& random, const std::function<void(const Trial&)>& planning)
      : trial_(trial), target_(target), random_(random), planning_(planning) {}

  size_t run() {
    try {
      if (!trial_.graph.symbols.empty() && random_.percent(35)) move_to_a_threshold();
      Plan current = plan(trial_.calls[0]);
      steer(current);
      if (random_.percent(12)) add_call();
      return current.kernels.size();
    } catch (const std::exception&) {
      // The trial is as it was planned, so its attempt meets the same fault.
      return 0;
    }
  }

 private:
  // Leaves the call in the trial, as its last.
  Plan plan(const CallSpec& call) {
    trial_.calls.back() = call;
    planning_(trial_);
    const ResolvedCall resolved = resolve(trial_.graph, call);
    return schedule_program(specialize(trial_.graph, resolved.layouts), target_, trial_.controls());
  }

  // Bisects between two sizes whose plans differ.
  void move_to_a_threshold() {
    const Graph& graph = trial_.graph;
    const CallSpec start = trial_.calls[0];
    const std::string symbol = random_.among(graph.symbols);
    const bool with_numbers = random_.percent(40);
    const int64_t step = random_.percent(25) ? 1 : kSizeStep;
    const auto at = [&](int64_t size) { return resized(graph, start, symbol, size); };
    const auto signature = [&](int64_t steps) {
      return is_legal(graph, at(steps * step)) ? signature_of(plan(at(steps * step)), with_numbers) : "";
    };
    const int64_t room = random_.percent(12) ? kMostElements : kMostElements / 24;
    int64_t high = room * std::max<int64_t>(start.sizes.at(symbol), 1) / size_of_largest(graph, start.sizes) / step;
    int64_t low = std::max<int64_t>(high >> random_.between(1, 12), 1);
    const bool seeks_first = random_.percent(50);
    const std::string kept = signature(seeks_first ? low : high);
    const bool differ = high > low && kept != signature(seeks_first ? high : low);
    while (differ && high - low > 1) {
      const int64_t middle = (low + high) / 2;
      ((signature(middle) == kept) == seeks_first ? low : high) = middle;
    }
    const CallSpec beside = at(random_.among({low * step, high * step, low * step + 1, high * step - 1}));
    trial_.calls[0] = differ && is_legal(graph, beside) ? beside : start;
  }

  // Each override changes the decisions that the next can choose from.
  void steer(Plan& current) {
    if (random_.percent(10))
      try_setting("scheduler", std::string(all_schedulers()[random_.below(all_schedulers().size())].name), current);
    // Only small tensors are drawn, and those would be one task of the native width.
    if (target_.cpu && random_.percent(55))
      try_setting("tasks", std::to_string(random_.among({2, 3, 5, 16, 64})), current);
    if (target_.cpu == InstructionSet::kPortable)
      try_setting("vector width", std::to_string(random_.among({4, 8, 16, 16})), current);
    // The many decisions of a product depend on each other, so most of its overrides are refused.
    const int tries = std::ranges::count(trial_.graph.nodes, Op::kMatmul, &Node::op) > 0 ? 2 : 1;
    for (int left = tries * random_.among({0, 0, 1, 2, 3, 4, 6, 8}); left > 0 && !current.kernels.empty(); --left) {
      const Decision decision = *random_.among(decisions_of(current));
      try_setting(decision.name, other_value(decision), current);
    }
  }

  std::string other_value(const Decision& decision) {
    if (const std::optional<int> number = parse_number<int>(decision.value)) {
      const int near = random_.among({*number / 2, *number * 2, *number - 1, *number + 1, *number + kWarp});
      const bool is_long = decision.name == "unroll" && near > kLongUnroll;
      if (decision.name.starts_with("tile ") && random_.percent(50))
        return std::to_string(random_.among({16, 32, 48, 64, 64, 96, 128, 128, 256}));
      return std::to_string(!is_long && random_.percent(50) ? near : random_.among({1, 2, 2, 3, 4, 5, 8, 16}));
    }
    std::vector<std::string_view> values = decision.choices;
    std::erase(values, decision.value);
    return values.empty() ? decision.value : std::string(random_.among(values));
  }

  void try_setting(std::string name, const std::string& value, Plan& current) {
    std::ranges::replace(name, ' ', '_');
    const auto is_set = [&](const std::string& setting) { return setting.starts_with(name + "="); };
    if (current.kernels.empty() || std::ranges::any_of(trial_.settings, is_set)) return;
    trial_.settings.push_back(name + "=" + value);
    try {
      Plan steered = plan(trial_.calls[0]);
      if (!target_.cpu && longest_unroll(steered) > longest_unroll(current)) fail("it would compile slowly");
      current = std::move(steered);
    } catch (const Error&) {
      trial_.settings.pop_back();
    }
  }

  // One that might wrongly be given the first one's kernels.
  void add_call() {
    CallSpec call = trial_.calls[0];
    if (!call.sizes.empty() && random_.percent(70)) {
      const std::string symbol = random_.among(trial_.graph.symbols);
      const int64_t size = call.sizes[symbol];
      call = resized(trial_.graph, call, symbol, random_.among<int64_t>({size + 1, size + 8, size / 2, size * 2, 1}));
    } else {
      draw_layouts(trial_.graph, call, random_);
    }
    if (!is_legal(trial_.graph, call)) return;
    trial_.calls.push_back(call);
    try {
      plan(call);
    } catch (const Error&) {
      if (!trial_.settings.empty()) trial_.calls.pop_back();
    }
  }

  Trial& trial_;
  const Target& target_;
  Random& random_;
  const std::function<void(const Trial&)>& planning_;
};

}  // namespace

size_t aim(Trial& trial, const Target& target, Random& random, const std::function<void(const Trial&)>& planning) {
  return Aimer(trial, target, random, planning).run();
}

}  // namespace kerf::fuzz
