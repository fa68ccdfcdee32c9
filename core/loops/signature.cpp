#include "core/loops/signature.h"

#include <algorithm>

#include "core/kernel/accumulators.h"
#include "core/kernel/parameters.h"

namespace kerf {

using loops::Argument;

static_assert(sizeof(Argument::constant) <= kDivisorBytes);

std::string add_parameter(loops::Function& function, std::string_view wish, loops::Type type, bool writable,
                          Argument argument) {
  argument.name = function.names.claim(wish);
  function.parameters.push_back({argument.name, type, writable, argument});
  return function.parameters.back().name;
}

std::string add_counters(loops::Function& function, std::string_view wish, int64_t count) {
  const int64_t offset = function.launch.counters * int64_t{sizeof(int32_t)};
  function.launch.counters += count;
  return add_parameter(function, wish, {DType::kI32}, true, {.kind = Argument::Kind::kCounters, .offset = offset});
}

Scope declare_parameters(const Kernel& kernel, loops::Function& function) {
  Scope scope;
  for (int id = 0; id < std::ssize(kernel.buffers); ++id) {
    const Buffer& buffer = kernel.buffers[id];
    const bool written = std::ranges::count(kernel.stores, id, &Store::buffer) > 0;
    scope.buffer_names.push_back(
        add_parameter(function, buffer.name, {buffer.dtype}, written, {Argument::Kind::kBuffer, buffer}));
  }
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    const Scalar& scalar = kernel[id];
    if (scalar.op == Op::kScalar) {
      Argument number{.kind = Argument::Kind::kNumber, .node = scalar.source, .dtype = scalar.dtype};
      write_element(number.constant.data(), scalar.dtype, scalar.constant);
      scope.number_names[id] = add_parameter(function, scalar.name, {scalar.dtype}, false, number);
    } else if (scalar.op == Op::kCheckedIndex && scope.fault_name.empty()) {
      scope.fault_name = add_parameter(function, "fault", {DType::kI32}, true, {Argument::Kind::kFault});
    }
  }
  return scope;
}

std::string name_of_value(const Scalar& scalar) {
  return scalar.name.empty() ? std::string(info(scalar.op).name) : scalar.name;
}

loops::Type accumulator_type(const Kernel& kernel, ScalarId reduction) {
  return {.dtype = accumulated_type(kernel, kernel[reduction]), .reduction = kernel[reduction].op};
}

}  // namespace kerf
