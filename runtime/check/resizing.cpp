#include "runtime/check/resizing.h"

#include <algorithm>
#include <utility>

#include "runtime/call/compiled_fusion.h"
#include "schedulers/scatter/forms.h"

namespace kerf::check {
namespace {

// Past both limits of 32 bits.
constexpr int64_t kMostStretchedElements = int64_t{5} << 30;
// Just within what an index of 32 bits has to reach.
constexpr int64_t kMostLopsidedElements = 2'000'000'000;
// The smallest of the built-in GPUs has 42 GB.
constexpr double kMostSampledBytes = 40e9;
constexpr int64_t kMostElementsOfBlock = 1 << 22;
// A term of a dot is one multiply-add among many that run at once. A value is loaded, converted and stored as well.
constexpr int64_t kTermsPerValue = 64;
// The first, the last and one between.
constexpr int64_t kTellingBlocks = 3;
constexpr int64_t kTellingTurns = 2;

// For each group of each kernel, its blocks and the turns of its loop, as far as more of them reach more code.
std::vector<int64_t> shape_of(const Plan& plan) {
  std::vector<int64_t> counts;
  for (const PlannedKernel& planned : plan.kernels) {
    const Kernel& kernel = planned.scheduled.kernel;
    for (const Group& group : planned.scheduled.schedule.tiling) {
      const int64_t tiles = ceil_div(kernel.elements(group.axis_set()), group.tile());
      const int64_t blocks = group.block_count(kernel);
      counts.push_back(std::min({blocks, tiles, kTellingBlocks}));
      counts.push_back(std::min(ceil_div(tiles, blocks), kTellingTurns));
    }
  }
  return counts;
}

int64_t work_of(const Kernel& kernel) {
  if (!kernel.has(Op::kDot)) return kernel.elements(kernel.all_axes());
  int64_t terms = 0;
  for (const Scalar& scalar : kernel.scalars)
    terms += scalar.op == Op::kDot ? kernel.elements(scalar.axes | scalar.reduced) : 0;
  return terms / kTermsPerValue;
}

std::vector<int64_t> tensor_sizes(const Program& program) {
  std::vector<int64_t> sizes(program.graph.size());
  for (NodeId id = 0; id < program.graph.size(); ++id) {
    const Node& node = program.graph[id];
    sizes[id] = program.elements(id);
    if (node.op == Op::kDot) sizes[node.operands[0]] = sizes[node.operands[1]] = 0;
  }
  return sizes;
}

int64_t elements_of_block(const Plan& plan) {
  int64_t most = 0;
  for (const PlannedKernel& planned : plan.kernels)
    most = std::max(most, work_of(planned.scheduled.kernel) / std::max<int64_t>(planned.launch.blocks, 1));
  return most;
}

// Sizes can make an op vanish or two become one, and then the segments no longer fit.
bool has_same_ops(const Program& a, const Program& b) {
  return std::ranges::equal(a.graph.nodes, b.graph.nodes,
                            [](const Node& x, const Node& y) { return x.op == y.op && x.operands == y.operands; });
}

// To an odd multiple of the step.
int64_t halved(int64_t size, int64_t step) { return (size / 2 / step | 1) * step; }
bool can_halve(int64_t size, int64_t step) { return halved(size, step) < size && halved(size, step) >= 2; }

}  // namespace

Executor SizedCall::executor(const Graph& graph, const std::shared_ptr<Device>& device) const {
  // Its calls only serve to check another, so nothing captures them.
  return {std::make_shared<CompiledFusion>(graph, device, controls, plan->program.is_general ? 0 : INT32_MAX), nullptr};
}

std::string sizes_text(const SymbolValues& sizes) {
  std::string text;
  for (const auto& [symbol, size] : sizes) text += fmt::format("{}{}={}", text.empty() ? "" : " ", symbol, size);
  return text;
}

int64_t largest_tensor(const Program& program) {
  int64_t largest = 0;
  for (const int64_t size : tensor_sizes(program)) largest = std::max(largest, size);
  return largest;
}

double value_count(const Program& program) {
  double count = 0;
  for (const int64_t size : tensor_sizes(program)) count += static_cast<double>(size);
  return count;
}

double work_of_dots(const Program& program) {
  double terms = 0;
  for (const Node& node : program.graph.nodes)
    terms += node.op == Op::kDot ? static_cast<double>(program.elements(node.operands[0])) : 0;
  return terms / kTermsPerValue;
}

double footprint_of(const Plan& plan) {
  std::map<std::pair<Buffer::Role, int>, int64_t> sizes;
  for (const PlannedKernel& planned : plan.kernels) {
    for (const Buffer& buffer : planned.scheduled.kernel.buffers) sizes[{buffer.role, buffer.id}] = buffer.span_bytes();
  }
  double bytes = 0;
  for (const auto& [buffer, size] : sizes) bytes += static_cast<double>(size);
  return bytes;
}

bool can_be_sampled(const Plan& plan) {
  return footprint_of(plan) <= kMostSampledBytes && elements_of_block(plan) <= kMostElementsOfBlock;
}

Resizer::Resizer(const Executor& executor, const CallSpec& spec, const std::shared_ptr<const Plan>& plan)
    : graph_(executor.graph()),
      original_{
          {plan->program.symbols, {}, spec.scalars, spec.strides, spec.offsets}, executor.fusion()->controls(), plan},
      pinned_(original_.controls) {
  pinned_.schedules.clear();
  pinned_.scatters = plan->scatters;
  pinned_.schedule_format = kScheduleFormat;
  for (const PlannedKernel& kernel : plan->kernels) {
    pinned_.segments.push_back(kernel.segment);
    pinned_.schedules.push_back(kernel.scheduled.schedule);
  }
  pinned_.launches.clear();
  for (const PlannedLaunch& launch : plan->launches) pinned_.launches.push_back(launch.kernels);
}

// A few halvings are tried, since a loop of middling length is cut into runs, and a short one is not.
std::optional<SizedCall> Resizer::shorter(SymbolValues sizes, const std::string& symbol, int64_t step,
                                          const Controls& controls) const {
  constexpr int kMostHalvings = 8;
  int64_t& size = sizes.at(symbol);
  for (int turn = 0; turn < kMostHalvings && can_halve(size, step); ++turn) {
    size = halved(size, step);
    if (std::optional<SizedCall> call = with_same_text(sizes, controls)) return call;
  }
  return std::nullopt;
}

bool Resizer::can_give_same_text(const Controls& controls) const {
  const SymbolValues& sizes = original_.spec.sizes;
  if (with_same_text(sizes, controls)) return true;
  for (const auto& [symbol, size] : sizes) {
    for (int64_t step = 1; step < size && size % step == 0; step *= 2) {
      if (shorter(sizes, symbol, step, controls)) return true;
    }
  }
  return false;
}

// Counts of blocks are arguments, not text. One that fills the device would keep a call from becoming small.
Controls Resizer::with_few_blocks() const {
  Controls few = pinned_;
  for (Schedule& schedule : few.schedules) {
    for (Group& group : schedule.tiling) {
      for (Digit& digit : group.digits) {
        if (!digit.picks_block() || digit.extent <= kTellingBlocks) continue;
        const int64_t before = std::exchange(digit.extent, group.is_open() ? kTellingBlocks : kOpen);
        if (!can_give_same_text(few)) digit.extent = before;
      }
    }
  }
  return few;
}

std::optional<SizedCall> Resizer::planned(const SymbolValues& sizes, const Controls& controls) const {
  SizedCall call{original_.spec, controls};
  call.spec.sizes = sizes;
  try {
    const std::vector<Layout> layouts = resolve(graph_, call.spec).layouts;
    if (original_.plan->program.is_general) {
      call.plan = std::make_shared<const Plan>(make_general_plan(graph_, layouts, original_.plan->target));
      return call;
    }
    if (!controls.segments.empty()) {
      Program program = specialize(graph_, layouts);
      give_scatters_forms(program, original_.plan->target, controls);
      if (!has_same_ops(program, original_.plan->program)) return std::nullopt;
    }
    call.plan = std::make_shared<const Plan>(make_plan(graph_, layouts, original_.plan->target, controls));
  } catch (const Error&) {
    return std::nullopt;  // These sizes do not fit the fusion or the schedules.
  }
  return call;
}

std::optional<SizedCall> Resizer::with_same_text(const SymbolValues& sizes, const Controls& controls) const {
  std::optional<SizedCall> call = planned(sizes, controls);
  const auto text_of = [](const PlannedLaunch& launch) { return std::string_view(launch.source.text); };
  const bool is_same = call && std::ranges::equal(call->plan->launches, original_.plan->launches, {}, text_of, text_of);
  return is_same ? call : std::nullopt;
}

std::optional<SizedCall> Resizer::at(const SymbolValues& sizes) const {
  const std::optional<SizedCall> call = planned(sizes, with_few_blocks());
  return call ? call : planned(sizes, original_.controls);
}

SizedCall Resizer::shrunk(int64_t enough, bool keeps_shape) const {
  if (keeps_shape) {
    // Many blocks take more turns to merge their partial results, which is worth some time.
    constexpr int64_t kWorthIt = 16;
    SizedCall call = shrunk_under(pinned_, enough, keeps_shape);
    if (largest_tensor(call.plan->program) <= kWorthIt * enough) return call;
  }
  return shrunk_under(with_few_blocks(), enough, keeps_shape);
}

SizedCall Resizer::shrunk_under(const Controls& controls, int64_t enough, bool keeps_shape) const {
  SizedCall best = original_;
  const std::vector<int64_t> shape = shape_of(*original_.plan);
  // Each symbol that may still shrink stays an odd multiple of this power of two.
  SymbolValues steps;
  for (const auto& [symbol, size] : best.spec.sizes) steps[symbol] = 1;
  while (!steps.empty() && largest_tensor(best.plan->program) > enough) {
    const auto longest = std::ranges::max_element(
        steps, {}, [&](const auto& entry) { return best.spec.sizes.at(entry.first) / entry.second; });
    int64_t& step = longest->second;
    if (!can_halve(best.spec.sizes.at(longest->first), step)) {
      steps.erase(longest);
      continue;
    }
    std::optional<SizedCall> smaller = shorter(best.spec.sizes, longest->first, step, controls);
    if (!smaller) {
      step *= 2;
    } else if (keeps_shape && !std::ranges::equal(shape_of(*smaller->plan), shape, std::greater_equal())) {
      steps.erase(longest);
    } else {
      best = std::move(*smaller);
    }
  }
  return best;
}

std::optional<SizedCall> Resizer::stretched_from(const SizedCall& start, const std::string& symbol) const {
  const int64_t room = kMostStretchedElements / std::max<int64_t>(largest_tensor(start.plan->program), 1);
  // An odd factor leaves the alignment as it is, and makes a divisor no power of two.
  for (int64_t factor = room | 1; factor > 1; factor = factor / 2 | 1) {
    SymbolValues sizes = start.spec.sizes;
    sizes[symbol] *= factor;
    if (sizes[symbol] <= original_.spec.sizes.at(symbol)) break;
    std::optional<SizedCall> call = with_same_text(sizes, original_.controls);
    // Each kernel is stretched, so this must be cheaper than a lopsided call, which a family shares.
    if (call && can_be_sampled(*call->plan) && elements_of_block(*call->plan) <= kMostElementsOfBlock / 8) return call;
  }
  return std::nullopt;
}

std::optional<SizedCall> Resizer::lopsided(const SizedCall& least, const std::string& symbol) const {
  SymbolValues sizes = least.spec.sizes;
  for (auto& [other, size] : sizes) {
    const int64_t before = std::exchange(size, 3);
    if (!planned(sizes, original_.controls)) size = before;
  }
  const std::optional<SizedCall> start = planned(sizes, original_.controls);
  if (!start) return std::nullopt;
  const int64_t unit = sizes[symbol];
  for (int64_t factor = kMostLopsidedElements / std::max<int64_t>(largest_tensor(start->plan->program), 1) | 1;
       factor > 1; factor = factor / 4 | 1) {
    sizes[symbol] = unit * factor;
    std::optional<SizedCall> call = planned(sizes, original_.controls);
    if (call && can_be_sampled(*call->plan)) return call;
  }
  return std::nullopt;
}

std::vector<SizedCall> Resizer::stretched() const {
  // The smaller the other symbols, the further one can go.
  const SizedCall least = shrunk(0, /*keeps_shape=*/false);
  std::vector<SizedCall> calls;
  for (const auto& [symbol, size] : original_.spec.sizes) {
    std::optional<SizedCall> call = stretched_from(least, symbol);
    if (!call) call = stretched_from(original_, symbol);
    if (call) calls.push_back(std::move(*call));
    if (std::optional<SizedCall> other = lopsided(least, symbol)) calls.push_back(std::move(*other));
  }
  return calls;
}

}  // namespace kerf::check
