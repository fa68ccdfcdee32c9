#include "runtime/call/frame.h"

#include <bit>

#include "runtime/call/faults.h"

namespace kerf {
namespace {

bool same_bits(Element a, Element b) { return std::bit_cast<int64_t>(a) == std::bit_cast<int64_t>(b); }

void check_fault(const Program& program, const Device& device, DevicePointer word, const Queue& queue) {
  NodeId culprit = 0;
  device.read(word, {reinterpret_cast<char*>(&culprit), sizeof culprit}, queue);
  if (culprit == 0) return;
  device.clear(word, sizeof culprit, queue);
  throw fault_error(program, culprit);
}

}  // namespace

Frame::Frame(std::shared_ptr<const Routine> routine) : routine_(std::move(routine)), words_(routine_->words) {
  for (const size_t word : routine_->arguments) arguments_.push_back(&words_[word]);
  const Program& program = routine_->plan->program;
  scalars_.resize(program.graph.scalars.size());
  numbers_ = evaluate_numbers(program.graph, program.symbols, scalars_);
  for (NodeId id = 0; id < program.graph.size(); ++id) {
    const Node& node = program.graph[id];
    if (node.is_number && node.op != Op::kLiteral && node.op != Op::kSize) varying_.push_back(id);
  }
  set_scalars(std::vector(scalars_));
}

void Frame::set_scalars(std::span<const Element> scalars) {
  const Graph& graph = routine_->plan->program.graph;
  if (scalars.size() != scalars_.size()) fail("the fusion takes {} scalars, not {}", scalars_.size(), scalars.size());
  std::ranges::copy(scalars, scalars_.begin());
  for (const NodeId id : varying_) {
    const Node& node = graph[id];
    numbers_[id] =
        node.op == Op::kScalar
            ? convert(scalars[node.position()], node.dtype, computed_as(graph.scalars[node.position()].dtype))
            : fold(graph, node, numbers_[node.operands.front()], numbers_[node.operands.back()]);
  }
  for (const Routine::Number& number : routine_->numbers) {
    write_element(&words_[number.word], number.dtype,
                  convert(numbers_[number.node], graph[number.node].dtype, number.dtype));
  }
}

void Frame::launch(std::span<const DevicePointer> bases, std::span<const Element> scalars, const Device& device,
                   const Queue& queue, DevicePointer host_fault_word) {
  const Routine& routine = *routine_;
  if (!std::ranges::equal(scalars, scalars_, same_bits)) set_scalars(scalars);
  for (const Routine::Address& address : routine.addresses)
    words_[address.word] = bases[address.place.base] + address.place.offset;
  if (host_fault_word != 0) {
    for (const size_t word : routine.faults) words_[word] = host_fault_word;
  }
  for (const Routine::Launch& launch : routine.launches) {
    launch.kernel->launch(launch.shape, arguments_.data() + launch.first_argument, queue);
    if (launch.can_fault && host_fault_word == 0) check_fault(routine.plan->program, device, bases.back(), queue);
  }
}

}  // namespace kerf
