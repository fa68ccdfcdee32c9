#include "schedulers/cuda/matmul_operands.h"

#include <algorithm>
#include <numeric>

#include "core/cuda/dots/plan.h"
#include "core/kernel/branches.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

// One warp takes so many, so no other has to widen the same bytes again.
constexpr int kMostReadersToWiden = 64;

// The loads that a value is made of, the largest first, and the instructions for an element.
std::vector<Access> loads_of(const Kernel& kernel, ScalarId value, double& work) {
  const std::vector<ScalarId> cone = cuda::ancestors_of(kernel, value);
  for (const ScalarId id : cone) work += kernel[id].op != Op::kLoad && kernel[id].axes != 0 ? work_of(kernel[id]) : 0;
  std::vector<Access> loads = accesses_of(kernel);
  std::erase_if(
      loads, [&](const Access& access) { return access.is_store() || !std::ranges::binary_search(cone, access.id); });
  std::ranges::stable_sort(loads, std::greater(), [&](const Access& access) {
    return kernel.elements(access.axes) * size_of(access.buffer->dtype);
  });
  return loads;
}

// `readers` are the rows or columns that it is multiplied with.
DotOperand described(const Kernel& kernel, DotOperand operand, AxisSet readers) {
  const std::vector<Access> loads = loads_of(kernel, operand.value, operand.work);
  const std::vector<int> order = loads.empty() ? std::vector<int>() : memory_order(kernel, loads[0]);
  const bool lies_across = !order.empty() && (operand.own_axes & axis_bit(order.back())) != 0;
  const std::optional<ScalarId> narrow = cuda::bytes_behind(kernel, operand.value, operand.type);
  const AxisSet contiguous = lies_across ? operand.own_axes : operand.depth_axes;
  if (narrow && kernel.elements(readers) <= kMostReadersToWiden && kernel.elements(contiguous) % kMaxAccessBytes == 0 &&
      (operand.depth == DotOperand::kSwept || kernel.elements(operand.depth_axes) % cuda::kFragmentBytes == 0) &&
      cuda::can_copy(kernel, *narrow, axes_in(contiguous), kMaxAccessBytes)) {
    operand.type = kernel[*narrow].storage_type();
    operand.lanes = kMaxAccessBytes;
    operand.is_copied = operand.is_widened = true;
    operand.is_transposed = lies_across;
    return operand;
  }
  // Only pairs of bytes can be transposed on their way to the tensor cores.
  const int bytes = size_of(operand.type);
  (bytes == 1 ? operand.is_gathered : operand.is_transposed) = lies_across;
  const std::vector<int> fast = axes_in(operand.is_transposed ? operand.own_axes : operand.depth_axes);
  const std::vector<int> slow = axes_in(operand.is_transposed ? operand.depth_axes : operand.own_axes);

  const int most = kMaxAccessBytes / bytes;
  if (operand.is_gathered || loads.empty()) {
    operand.lanes = static_cast<int>(std::gcd<int64_t>(kernel.extent(fast).value(), most));
  } else {
    operand.lanes = widest_vector(kernel, fast, {loads[0]}, kMaxAccessBytes, most).lanes;
  }
  const Scalar& value = kernel[operand.value];
  const auto can_copy = [&](ScalarId load) { return cuda::can_copy(kernel, load, fast, operand.lanes); };
  operand.is_copied = value.op == Op::kLoad && value.storage_type() == operand.type && can_copy(operand.value);
  std::vector<int> axes;
  operand.has_tensor_map = operand.is_copied && cuda::tensor_map_of(kernel, operand.value, fast, slow, axes);
  for (const Access& load : loads) {
    if (operand.is_copied || slow.empty() || (load.axes & axis_bit(slow.back())) == 0) continue;
    if (can_copy(load.id) && operand.is_swept()) {
      operand.prefetched_bytes += size_of(load.buffer->dtype);
      ++operand.prefetched_loads;
    } else if (fast.empty() || (load.axes & axis_bit(fast.back())) != 0) {
      operand.register_bytes += size_of(load.buffer->dtype);
    }
  }
  return operand;
}

}  // namespace

std::vector<DotOperand> operands_of(const Kernel& kernel, const Dots& dots) {
  using enum DotOperand::Part;
  std::vector<DotOperand> operands;
  const auto add = [&](const DotOperand& operand, AxisSet readers) {
    if (!dots.is_score[operand.value] && std::ranges::count(operands, operand.value, &DotOperand::value) == 0)
      operands.push_back(described(kernel, operand, readers));
  };
  for (const Dot& dot : dots.inner) {
    add({dot.left, dot.type, kRows, kInnerTerms, dots.rows, kernel[dot.id].reduced}, dots.swept);
    add({dot.right, dot.type, kSwept, kInnerTerms, dots.swept, kernel[dot.id].reduced}, dots.rows);
  }
  for (const Dot& dot : dots.outer) {
    add({dot.left, dot.type, kRows, kSwept, dots.rows, dots.swept}, dots.columns);
    add({dot.right, dot.type, kColumns, kSwept, dots.columns, dots.swept}, dots.rows);
  }
  return operands;
}

}  // namespace kerf
