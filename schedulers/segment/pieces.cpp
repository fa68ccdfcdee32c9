#include "schedulers/segment/pieces.h"

#include <algorithm>
#include <utility>

namespace kerf {
namespace {

// Counted as a tree, so this also bounds the positions at which a piece's values are computed.
constexpr int kMaxPieceOps = 48;
// Scores have no such bound, and their trees may double with each op.
constexpr int kCountless = 1 << 20;
// Instructions an element (OpInfo::cost) that a second consumer may repeat; about what the bytes of a store would cost.
constexpr int kCheapWork = 32;
// Work of this much is not repeated for each place that reads it, unless the segmenter finds that cheaper. A cast and
// a scale are less.
constexpr int kNotableWork = 4;
// Of inputs, and half as many outputs and reductions. No layer has as many.
constexpr int kManyTensors = 32;

void sort_unique(std::vector<NodeId>& ids) {
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
}

bool shifts(Op op) { return op == Op::kSlice || op == Op::kPad; }

// How often each element of a node is read, on average, where some reader shifts or spreads them; else 0. What a
// shift is read for counts for its operand.
std::vector<double> find_rereads(const Program& program) {
  const Graph& graph = program.graph;
  std::vector<double> reads(graph.nodes.size());
  std::vector<bool> moved(graph.nodes.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    const double times = shifts(node.op) ? std::max(std::exchange(reads[id], 0), 1.0) : 1;
    for (size_t at = 0; at < node.operands.size() && program.uses[id] > 0; ++at) {
      const NodeId operand = node.operands[at];
      const bool picks = node.op == Op::kSlice || node.op == Op::kExpand || (is_lookup(node.op) && at == 0);
      reads[operand] += times * (picks ? nominal_product(node.shape) / nominal_product(graph[operand].shape) : 1);
      moved[operand] = moved[operand] || picks || node.op == Op::kPad;
    }
  }
  for (NodeId id = 0; id < graph.size(); ++id) reads[id] *= moved[id];
  return reads;
}

// Whether a scatter stores straight into the memory of that result.
bool is_scattered_into(const Program& program, int position) {
  const int updated = program.graph.outputs[position].updates;
  const Buffer result{updated < 0 ? Buffer::Role::kOutput : Buffer::Role::kInput, updated < 0 ? position : updated};
  return std::ranges::any_of(program.homes, [&](const auto& home) { return home.second.is(result); });
}

// What a node is to a dot: the values of an operand, or a view of those.
enum class Feeds : uint8_t { kNothing, kValues, kView };

std::vector<Feeds> find_dot_operands(const Program& program) {
  const Graph& graph = program.graph;
  std::vector<Feeds> feeds(graph.nodes.size());
  for (NodeId dot = 0; dot < graph.size(); ++dot) {
    if (graph[dot].op != Op::kDot || program.uses[dot] == 0) continue;
    for (NodeId id : graph[dot].operands) {
      for (; graph[id].op == Op::kExpand || graph[id].op == Op::kReshape || graph[id].op == Op::kPermute;
           id = graph[id].operands[0])
        feeds[id] = Feeds::kView;
      feeds[id] = Feeds::kValues;
    }
  }
  return feeds;
}

// What computing a node takes, back to the nearest boundaries.
struct Cone {
  int ops = 1;
  int work = 0;
  int moves = 0;
  std::vector<NodeId> reads;
};

}  // namespace

Pieces::Pieces(const Program& program, const std::vector<bool>& scores)
    : program_(program),
      producers_(program.uses.size(), -1),
      readers_(program.uses.size()),
      output_positions_(program.uses.size(), -1) {
  const Graph& graph = program.graph;
  for (int position = 0; position < std::ssize(graph.outputs); ++position) {
    const NodeId value = graph.outputs[position].value;
    if (!program.is_empty(value) && !is_scattered_into(program, position)) output_positions_[value] = position;
  }
  const std::vector<bool> boundary = find_boundaries(scores);
  std::vector<NodeId> met_by(graph.nodes.size(), -1);

  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op == Op::kInput || !(boundary[id] || is_output(id))) continue;
    Piece piece{.root = id, .nodes = {id}};
    for (size_t next = 0; next < piece.nodes.size(); ++next) {
      for (const NodeId operand : graph[piece.nodes[next]].operands) {
        if (!graph[operand].is_number && std::exchange(met_by[operand], id) != id)
          (boundary[operand] ? piece.reads : piece.nodes).push_back(operand);
      }
    }
    sort_unique(piece.nodes);
    sort_unique(piece.reads);
    producers_[id] = static_cast<int>(pieces_.size());
    for (const NodeId read : piece.reads) readers_[read].push_back(producers_[id]);
    if (is_scatter(graph[id].op)) wait_for_readers(id);
    epilogues_.push_back(finishes_reduction_[id] && !is_reduction(graph[id].op));
    pieces_.push_back(std::move(piece));
  }
  const auto results = std::ssize(graph.outputs) + std::ranges::count_if(graph.nodes, is_reduction, &Node::op);
  has_many_tensors_ = program.fuses_by_cost && !program.is_general && std::ssize(program.inputs) > kManyTensors &&
                      results > kManyTensors / 2;
}

// A scatter into an input counts as a reader of all that is made of the old values, so that it stays behind them.
void Pieces::wait_for_readers(NodeId scatter) {
  const Buffer& home = program_.homes.at(scatter);
  for (const Piece& earlier : pieces_) {
    const bool reads_home = std::ranges::any_of(
        earlier.reads, [&](NodeId read) { return program_.graph[read].op == Op::kInput && home_of(read).is(home); });
    std::vector<int>& readers = readers_[earlier.root];
    if (reads_home && std::ranges::count(readers, producers_[scatter]) == 0) readers.push_back(producers_[scatter]);
  }
}

bool Pieces::is_scalar(int piece) const {
  const auto is_single = [&](NodeId id) { return program_.elements(id) == 1; };
  return std::ranges::all_of(pieces_[piece].nodes, is_single) && std::ranges::all_of(pieces_[piece].reads, is_single);
}

// The nodes that consumers read from memory, unless the segmenter joins them.
std::vector<bool> Pieces::find_boundaries(const std::vector<bool>& scores) {
  const Graph& graph = program_.graph;
  const auto bytes = [&](NodeId id) { return nominal_product(graph[id].shape) * size_of(program_.storage_type(id)); };
  const auto keeps_size = [&](NodeId id) { return is_pointwise(graph[id].op) || graph[id].op == Op::kReshape; };
  std::vector<bool> widened(graph.nodes.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (program_.uses[id] > 0 && graph[id].op == Op::kExpand) widened[graph[id].operands[0]] = true;
  }

  const std::vector<double> rereads = find_rereads(program_);
  const std::vector<Feeds> feeds = find_dot_operands(program_);

  std::vector<bool> boundary(graph.nodes.size());
  std::vector<Cone> cones(graph.nodes.size());
  finishes_reduction_.resize(graph.nodes.size());
  repeated_.resize(graph.nodes.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.is_number || program_.uses[id] == 0 || program_.is_empty(id)) continue;
    Cone& cone = cones[id];
    cone.work = info(node.op).cost;
    cone.moves = shifts(node.op) || is_lookup(node.op);
    finishes_reduction_[id] = is_reduction(node.op);
    for (const NodeId operand : node.operands) {
      if (graph[operand].is_number) continue;
      finishes_reduction_[id] = finishes_reduction_[id] || (finishes_reduction_[operand] && keeps_size(id));
      const Cone part = boundary[operand] ? Cone{.reads = {operand}} : cones[operand];
      cone.ops = std::min(cone.ops + part.ops, kCountless);
      cone.work = std::min(cone.work + part.work, kCountless);
      cone.moves = std::min(cone.moves + part.moves, kCountless);
      cone.reads.insert(cone.reads.end(), part.reads.begin(), part.reads.end());
    }
    sort_unique(cone.reads);
    double read = 0;
    for (const NodeId leaf : cone.reads) read += bytes(leaf);

    // With two consumers, storing costs a write and a read on top of computing once. An output is written anyway.
    const bool cheap = cone.work <= kCheapWork && read <= (is_output(id) ? 1 : 2) * bytes(id);
    // A stencil or a broadcast would compute it again for each read.
    repeated_[id] =
        program_.fuses_by_cost && rereads[id] > 1.5 && cone.work > 0 && cone.work + 2 * cone.moves >= kNotableWork;
    // A window, which its sort can then take into its kernel alone.
    const bool is_window = node.op == Op::kSlice && is_sort(graph[node.operands[0]].op);
    boundary[id] = repeated_[id] || is_window || is_scatter(node.op) || node.op == Op::kInput ||
                   node.op == Op::kMaterialize || spans_rows(node.op) || cone.ops > kMaxPieceOps ||
                   (program_.uses[id] > 1 && !cheap && node.op != Op::kExpand) ||
                   (finishes_reduction_[id] && widened[id] && cone.work > 0);
    // A dot computes an operand again for each tile, and cannot copy it ahead. The price says where that pays.
    if (feeds[id] == Feeds::kValues) boundary[id] = boundary[id] || cone.work > 0 || node.op == Op::kConcat;
    if (feeds[id] == Feeds::kView || (!scores.empty() && scores[id])) {
      boundary[id] = repeated_[id] = finishes_reduction_[id] = false;
    }
  }
  for (const NodeId effect : graph.effects) boundary[effect] = true;
  return boundary;
}

Buffer Pieces::dense_buffer(Buffer::Role role, int id, std::string name, DType dtype, NodeId node) const {
  const Shape& shape = program_.graph[node].shape;
  return {role, id, std::move(name), dtype, shape, dense_strides(shape)};
}

Buffer Pieces::home_of(NodeId id) const {
  const Graph& graph = program_.graph;
  if (graph[id].op == Op::kInput) return program_.inputs[graph[id].position()];
  if (program_.homes.contains(id)) return program_.homes.at(id);
  const DType exact = program_.storage_type(id);
  const Output* output = is_output(id) ? &graph.outputs[output_positions_[id]] : nullptr;
  if (output != nullptr && output->updates < 0 && exact == graph[id].dtype) {
    return dense_buffer(Buffer::Role::kOutput, output_positions_[id], output->name, exact, id);
  }
  const bool updates = output != nullptr && output->updates >= 0;
  return dense_buffer(Buffer::Role::kIntermediate, id, updates ? "new " + output->name : name_of(graph, id), exact, id);
}

Segment Pieces::join(const std::vector<int>& members) const {
  const auto is_member = [&](int piece) { return std::ranges::binary_search(members, piece); };
  Segment segment;
  for (const int member : members) {
    const Piece& piece = pieces_[member];
    segment.nodes.insert(segment.nodes.end(), piece.nodes.begin(), piece.nodes.end());
    for (const NodeId read : piece.reads) {
      if (!is_member(producers_[read]) && !segment.loads.contains(read)) segment.loads.emplace(read, home_of(read));
    }
    if (program_.homes.contains(piece.root)) {
      segment.stores.emplace_back(piece.root, home_of(piece.root));
      continue;
    }
    const int position = output_positions_[piece.root];
    const Output* output = position >= 0 ? &program_.graph.outputs[position] : nullptr;
    const bool updates = output != nullptr && output->updates >= 0;
    if (output != nullptr && !updates) {
      segment.stores.emplace_back(piece.root, dense_buffer(Buffer::Role::kOutput, position, output->name,
                                                           program_.graph[piece.root].dtype, piece.root));
    }
    const bool is_effect = std::ranges::binary_search(program_.graph.effects, piece.root);
    if (!updates && !is_effect && std::ranges::all_of(readers_[piece.root], is_member)) continue;
    if (Buffer home = home_of(piece.root); home.role == Buffer::Role::kIntermediate)
      segment.stores.emplace_back(piece.root, std::move(home));
  }
  sort_unique(segment.nodes);
  return segment;
}

}  // namespace kerf
