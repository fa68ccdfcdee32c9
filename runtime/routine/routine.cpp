#include "runtime/routine/routine.h"

#include <cstring>

namespace kerf {
namespace {

constexpr int64_t kCounterBytes = 4;
constexpr int64_t kFaultBytes = 4;

}  // namespace

RoutineBuilder::RoutineBuilder(std::shared_ptr<const Plan> plan) : routine_{std::move(plan)} {
  routine_.is_general = routine_.plan->program.is_general;
  const Graph& graph = routine_.plan->program.graph;
  arena_ = output(graph.outputs.size()).base;
  for (size_t at = 0; at < graph.outputs.size(); ++at) {
    if (graph.outputs[at].updates >= 0) continue;
    const Node& value = graph[graph.outputs[at].value];
    const Layout layout = Layout::dense(values_of(value.shape));
    routine_.results.push_back({graph.outputs[at].name, output(at).base, value.dtype, layout,
                                element_count(layout.shape) * size_of(value.dtype)});
  }
}

RelativeAddress RoutineBuilder::temporary(int64_t bytes) {
  temporaries_.push_back({bytes});
  return {arena_ + temporaries_.size()};
}

RelativeAddress RoutineBuilder::counters(int64_t count) {
  const int64_t offset = std::max(routine_.state_bytes, kFaultBytes);
  routine_.state_bytes = offset + count * kCounterBytes;
  return {arena_, offset};
}

size_t RoutineBuilder::add_argument(const void* value, size_t bytes) {
  const size_t word = routine_.arguments.emplace_back(routine_.words.size());
  routine_.words.resize(word + (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t));
  std::memcpy(&routine_.words[word], value, bytes);
  return word;
}

void RoutineBuilder::set_address(size_t word, RelativeAddress place) {
  routine_.addresses.push_back({word, place});
  if (place.base <= arena_) return;
  ArenaBlock& block = temporaries_[place.base - arena_ - 1];
  block.last = routine_.launches.size();
  block.first = std::min(block.first, block.last);
}

void RoutineBuilder::set_fault(size_t word) {
  routine_.state_bytes = std::max(routine_.state_bytes, kFaultBytes);
  next_.can_fault = true;
  routine_.faults.push_back(word);
  set_address(word, {arena_});
}

void RoutineBuilder::add_launch(SharedKernel kernel, const loops::Launch& shape) {
  routine_.launches.push_back({std::move(kernel), shape, next_.first_argument, next_.can_fault});
  next_ = {.first_argument = routine_.arguments.size()};
}

Routine RoutineBuilder::finish() {
  routine_.arena_bytes = lay_out_arena(temporaries_, routine_.state_bytes);
  for (Routine::Address& address : routine_.addresses) {
    RelativeAddress& place = address.place;
    if (place.base > arena_) place = {arena_, temporaries_[place.base - arena_ - 1].offset + place.offset};
  }
  return std::move(routine_);
}

Routine compiled_routine(const std::shared_ptr<const Plan>& plan, std::span<const SharedKernel> kernels) {
  RoutineBuilder builder(plan);
  std::map<NodeId, RelativeAddress> intermediates;
  const auto place_of = [&](const Buffer& buffer) {
    if (buffer.role == Buffer::Role::kInput) return builder.input(buffer.id);
    if (buffer.role == Buffer::Role::kOutput) return builder.output(buffer.id);
    const auto [entry, is_new] = intermediates.try_emplace(buffer.id);
    if (is_new) entry->second = builder.temporary(buffer.bytes());
    return entry->second;
  };
  for (size_t at = 0; at < kernels.size(); ++at) {
    const PlannedLaunch& planned = plan->launches[at];
    const int64_t workspace_bytes = planned.launch.workspace_bytes;
    const RelativeAddress workspace = workspace_bytes > 0 ? builder.temporary(workspace_bytes) : RelativeAddress{};
    const RelativeAddress counters =
        planned.launch.counters > 0 ? builder.counters(planned.launch.counters) : RelativeAddress{};
    for (const loops::Argument& argument : planned.source.arguments) {
      using Kind = loops::Argument::Kind;
      const size_t word = builder.add_argument(argument.constant.data(), argument.bytes);
      switch (argument.kind) {
        case Kind::kTensorMap:
        case Kind::kBuffer: builder.set_address(word, place_of(argument.buffer)); break;
        case Kind::kWorkspace: builder.set_address(word, {workspace.base, argument.offset}); break;
        case Kind::kCounters: builder.set_address(word, {counters.base, counters.offset + argument.offset}); break;
        case Kind::kFault: builder.set_fault(word); break;
        case Kind::kNumber:
          if (argument.node >= 0) builder.set_number(word, argument.node, argument.dtype);
          break;
        case Kind::kConstant: break;
      }
    }
    builder.add_launch(kernels[at], planned.launch);
  }
  return builder.finish();
}

}  // namespace kerf
