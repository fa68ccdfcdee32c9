#include "schedulers/cuda/matmul_choice.h"

#include <algorithm>
#include <charconv>

namespace kerf {
namespace {

template <auto kMember>
int number_of(const DotShape& shape) {
  return static_cast<int>(shape.*kMember);
}

const std::map<std::string_view, int (*)(const DotShape&)> kFields = {
    {"instruction", number_of<&DotShape::instruction>},
    {"tile rows", number_of<&DotShape::rows>},
    {"tile columns", number_of<&DotShape::columns>},
    {"tile depth", number_of<&DotShape::depth>},
    {"warps", number_of<&DotShape::warps>},
    {"column warps", number_of<&DotShape::column_warps>},
    {"term warps", number_of<&DotShape::term_warps>},
    {"splits", number_of<&DotShape::splits>},
    {"stages", number_of<&DotShape::stages>},
    {"copies", number_of<&DotShape::has_tensor_copies>}};

// As number_of() has it. Decisions refuses a value that is none.
int number_of_value(std::string_view value) {
  for (const Instruction instruction : {Instruction::kFma, Instruction::kMma, Instruction::kWgmma}) {
    if (value == name_of(instruction)) return static_cast<int>(instruction);
  }
  int number = value == "tensor" ? 1 : 0;
  std::from_chars(value.data(), value.data() + value.size(), number);
  return number;
}

}  // namespace

ShapeChoice::ShapeChoice(const DotProblem& problem, const Decisions& decisions) : shapes_(shapes_for(problem, false)) {
  for (const auto& [decision, field] : kFields) {
    if (const std::string* value = decisions.find_override(decision))
      overrides_.push_back({decision, field, number_of_value(*value)});
  }
  if (!overrides_.empty() &&
      std::ranges::none_of(shapes_, [&](const DotShape& shape) { return misses(shape, {}) == 0; }))
    shapes_ = shapes_for(problem, true);
}

int ShapeChoice::misses(const DotShape& shape, std::string_view except) const {
  return static_cast<int>(std::ranges::count_if(
      overrides_, [&](const Override& one) { return one.field(shape) != one.value && one.decision != except; }));
}

const DotShape& ShapeChoice::best_for(std::string_view decision) const {
  return *std::ranges::min_element(
      shapes_, {}, [&](const DotShape& shape) { return std::pair(misses(shape, decision), shape.cycles); });
}

void ShapeChoice::fix(std::string_view decision, std::string_view value) {
  const Field field = kFields.at(decision);
  std::erase_if(shapes_,
                [&, wanted = number_of_value(value)](const DotShape& shape) { return field(shape) != wanted; });
  if (shapes_.empty()) fail("no shape of the dots that fits has that '{}', beside the other overrides", decision);
}

}  // namespace kerf
