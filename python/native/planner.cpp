#include "schedulers/recompute/planner.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/native/bindings.h"
#include "schedulers/recompute/training.h"

namespace kerf::python {
namespace {

namespace nb = nanobind;
using recompute::OpClass;
using recompute::Value;

std::vector<int> values_to_keep(const std::vector<Value>& values, std::string_view policy,
                                std::optional<int64_t> budget) {
  const recompute::Choice choice = recompute::choose(values, policy_named(policy), budget);
  std::vector<int> kept;
  for (int at = 0; at < std::ssize(values); ++at) {
    const recompute::Fate fate = choice.verdicts[at].fate;
    if (fate == recompute::Fate::kSaved || fate == recompute::Fate::kRead) kept.push_back(at);
  }
  return kept;
}

}  // namespace

void bind_planner(nb::module_& module) {
  nb::enum_<OpClass>(module, "OpClass")
      .value("INPUT", OpClass::kInput)
      .value("GRADIENT", OpClass::kGradient)
      .value("POINTWISE", OpClass::kPointwise)
      .value("VIEW", OpClass::kView)
      .value("MOVEMENT", OpClass::kMovement)
      .value("REDUCTION", OpClass::kReduction)
      .value("OPAQUE", OpClass::kOpaque);
  nb::enum_<recompute::Permission>(module, "Permission")
      .value("BY_CLASS", recompute::Permission::kByClass)
      .value("ALLOWED", recompute::Permission::kAllowed)
      .value("BANNED", recompute::Permission::kBanned);
  nb::class_<Value>(module, "Value")
      .def(nb::init<OpClass, int64_t, std::vector<int>, bool, bool, bool, recompute::Permission, std::vector<int>,
                    bool>(),
           nb::arg("op_class"), nb::arg("bytes"), nb::arg("operands"), nb::arg("is_forward_result"),
           nb::arg("is_backward_result"), nb::arg("is_in_memory"), nb::arg("permission"), nb::arg("computed_with"),
           nb::arg("spans_kernels"));
  module.def("values_to_keep", values_to_keep, nb::arg("values"), nb::arg("policy"), nb::arg("budget").none());
}

}  // namespace kerf::python
