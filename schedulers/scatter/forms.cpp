#include "schedulers/scatter/forms.h"

#include <algorithm>
#include <bit>

#include "core/loops/passes.h"
#include "schedulers/scatter/homes.h"
#include "schedulers/scatter/rewrite.h"

namespace kerf {
namespace {

// Each index costs every position a comparison and a choice, and 16 such instructions hide behind a copy's traffic.
constexpr int kMostSelected = 8;
// Beyond this an override would only make a kernel that compiles slowly.
constexpr int kMostSelectedByOverride = 64;
// A GPU's thread waits about 0.6 us for each sum, and sorting first costs about 10.
constexpr int kMostWaits = 16;
// Stores wait for nothing, so a thread that only stores waits once for so many steps' loads.
constexpr int kStoresForAWait = 8;
// Sorting an index costs a CPU about what adding so many elements does.
constexpr int kColumnsWorthASort = 16;
// A part is a task, which needs some microseconds of work; and its sums are cleared and then added up.
constexpr double kLeastIndicesOfAPart = 1 << 15;
constexpr int kIndicesForASum = 8;
constexpr double kMostParts = 16;
// A second round has two rows for each chunk, and takes two launches. On an emulated H100, 64 is slower.
constexpr int kChunk = 32;
constexpr int kLongestChunk = 4096;
constexpr int kLeastChunks = 16;
// With fewer, a thread's loads would fill no sector.
constexpr int kLeastChunkedColumns = 16;

struct Facts {
  bool adds = false;
  bool is_in_place = false;
  DType dtype = DType::kF32;
  // Along the axis: the indices, and the places.
  Size count;
  Size extent;
  // The elements at each step along the axis, and those of them that are known to share an index.
  double columns = 1;
  double sharing = 1;

  bool has_long_sums() const { return adds && is_float(dtype) && !at_most(count, loops::kMaxChain); }
  bool has_narrow_sums() const { return adds && is_narrow(dtype) && count != 1; }
};

struct Advice {
  std::string_view form;
  Reason why;
};

Advice advice_for_gpu(const Facts& facts, const Target& target) {
  if (facts.has_long_sums() || facts.has_narrow_sums())
    return {"sorted", because<"adding one by one in memory would lose digits">()};
  const int steps = facts.adds ? 1 : kStoresForAWait;
  if (at_most(facts.count, kMostWaits * steps)) return {"in_order", because<"a thread soon walks so few indices">()};
  if (2 * facts.columns * steps >= target.multiprocessors * target.threads_per_sm)
    return {"in_order", because<"the other axes have work for all threads">()};
  return {"sorted", because<"a few threads would walk many indices">()};
}

int parts_for(const Facts& facts) {
  if (facts.count.is_dynamic() || facts.extent.is_dynamic() || facts.columns >= kMostParts) return 1;
  const double least = std::max(kLeastIndicesOfAPart, kIndicesForASum * facts.extent.nominal());
  return static_cast<int>(
      std::bit_floor(static_cast<unsigned>(std::clamp(facts.count.nominal() / least, 1.0, kMostParts))));
}

Advice advice_for_cpu(const Facts& facts) {
  if (facts.has_long_sums() || facts.has_narrow_sums()) {
    if (facts.sharing >= kColumnsWorthASort && !at_most(facts.extent * kIndicesForASum, facts.count))
      return {"sorted", because<"there are few indices for the data">()};
    if (facts.dtype == DType::kF64 || (facts.is_in_place && !at_most(facts.extent, facts.count)))
      return {"sorted", because<"the sums cannot move to a wider copy">()};
    if (facts.has_long_sums()) return {"widened", because<"over {} terms may meet in one place">(loops::kMaxChain)};
  }
  if (facts.adds && parts_for(facts) > 1) return {"widened", because<"many indices meet in few places">()};
  return {"in_order", because<"nothing is lost by going through the indices one by one">()};
}

int choose_chunk(const Facts& facts, const Target& target, Decisions& decisions) {
  const bool pays =
      !facts.count.is_dynamic() && at_most(kLeastChunks * kChunk, facts.count) && facts.sharing >= kLeastChunkedColumns;
  const auto of_a_task = static_cast<int64_t>(std::bit_floor<uint64_t>(facts.count.value() / kLeastChunks));
  const int chunk =
      !pays ? decisions.choose("chunk", 1, because<"a second round would cost more than it saves">())
      : target.cpu
          ? decisions.choose("chunk", std::min<int64_t>(of_a_task, kLongestChunk),
                             because<"tasks can then take whole rows">())
          : decisions.choose("chunk", kChunk, because<"a few threads walk a chunk, and wait for no other block">());
  if (chunk > 1 && at_most(facts.count, chunk))
    fail("'chunk' cannot be {}; there are only {} indices", chunk, facts.count.value());
  return chunk;
}

ScatterForm choose_form(const Facts& facts, const Program& program, const Target& target, Decisions& decisions) {
  const bool selects =
      !facts.is_in_place && !program.is_general && facts.count.is_constant() && facts.count.value() <= kMostSelected;
  Advice advice = selects      ? Advice{"select", because<"so few indices fuse with what comes before and after">()}
                  : target.cpu ? advice_for_cpu(facts)
                               : advice_for_gpu(facts, target);
  const std::string_view form =
      decisions.choose_among<"form", "select", "in_order", "widened", "sorted">(advice.form, std::move(advice.why));
  if (form == "select") {
    if (!at_most(facts.count, kMostSelectedByOverride))
      fail("'form' cannot be select for {} indices; the limit is {}", facts.count.value(), kMostSelectedByOverride);
    return {ScatterForm::kSelect};
  }
  // One index is sorted as it is, and only a sum of several gains by a wider type.
  if (form == "sorted" && facts.count != 1)
    return {.kind = ScatterForm::kSorted, .chunk = facts.adds ? choose_chunk(facts, target, decisions) : 1};
  if (form != "widened" || !facts.adds || facts.count == 1) return {ScatterForm::kInOrder};
  const int parts =
      decisions.choose("parts", parts_for(facts), because<"each should have {} indices for a place">(kIndicesForASum));
  if (parts > 1 && !at_most(2 * parts, facts.count))
    fail("'parts' cannot be {}; each needs two of the {} indices", parts, facts.count.value());
  return {ScatterForm::kWidened, parts};
}

}  // namespace

std::vector<DecidedScatter> give_scatters_forms(Program& program, const Target& target, const Controls& controls) {
  const Graph& graph = program.graph;
  if (std::ranges::none_of(graph.nodes, is_scatter, &Node::op)) return {};
  const std::map<NodeId, Buffer> homes = find_homes(program, find_storable(program));
  const Broadcasts broadcasts = find_broadcasts(graph);

  std::vector<DecidedScatter> decided;
  std::map<NodeId, ScatterForm> forms;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!is_scatter(node.op) || program.uses[id] == 0) continue;
    const Shape& places = graph[node.operands[1]].shape;
    Facts facts{.adds = node.op == Op::kScatterAdd,
                .is_in_place = homes.contains(id) && homes.at(id).role == Buffer::Role::kInput,
                .dtype = node.dtype,
                .count = places[node.axis()],
                .extent = node.shape[node.axis()]};
    for (int axis = 0; axis < std::ssize(places); ++axis) {
      if (axis == node.axis()) continue;
      facts.columns *= places[axis].nominal();
      facts.sharing *= broadcasts[node.operands[1]][axis] ? places[axis].nominal() : 1;
    }
    const bool is_pinned = decided.size() < controls.scatters.size();
    Decisions decisions("scatter", is_pinned ? controls.scatters[decided.size()] : controls.overrides);
    forms[id] = choose_form(facts, program, target, decisions);
    decided.push_back({id, decisions.take(), decisions.branches()});
  }
  const std::vector<NodeId> renamed = rewrite_scatters(program, forms);
  for (DecidedScatter& scatter : decided) scatter.result = renamed[scatter.result];
  return decided;
}

}  // namespace kerf
