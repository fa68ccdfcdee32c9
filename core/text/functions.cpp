#include "core/text/functions.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <utility>

#include "core/graph/layers.h"

namespace kerf {
namespace {

// The arguments of one call, by the position of their parameter.
class Arguments {
 public:
  Arguments(Graph& graph, std::vector<const Phrase*> given) : graph(graph), given_(std::move(given)) {}

  bool has(int at) const { return given_[at] != nullptr; }
  Value value(int at) const { return value_of(*given_[at]); }
  Operand value_or(int at, Operand fallback) const { return has(at) ? value(at) : fallback; }
  Size size(int at) const { return as_size(value(at)); }
  int axis(int at, int fallback = 0) const { return has(at) ? axis_from(value(at)) : fallback; }

  bool flag(int at) const {
    if (!has(at)) return false;
    const Node& node = value(at).node();
    if (node.op != Op::kLiteral || node.dtype != DType::kBool) fail("expected true or false");
    return node.literal().integer != 0;
  }

  DType dtype(int at) const {
    if (const auto* dtype = std::get_if<DType>(given_[at])) return *dtype;
    fail("expected a type: {}", dtype_names());
  }

  // A lone value counts as a list of one.
  std::vector<Value> list(int at) const {
    const auto* values = std::get_if<std::vector<Value>>(given_[at]);
    return values != nullptr ? *values : std::vector{value(at)};
  }

  Shape shape(int at) const {
    Shape shape;
    std::ranges::transform(list(at), std::back_inserter(shape), as_size);
    return shape;
  }

  Axes axes(int at) const {
    if (!has(at)) return all_axes(value(0));
    Axes axes;
    std::ranges::transform(list(at), std::back_inserter(axes), axis_from);
    return axes;
  }

  Affine affine(int weight, int bias = -1) const {
    Affine affine;
    if (has(weight)) affine.weight = value(weight);
    if (bias >= 0 && has(bias)) affine.bias = value(bias);
    return affine;
  }

  Graph& graph;

 private:
  static int axis_from(Value value) {
    const Size axis = as_size(value);
    if (!axis.is_constant()) fail("an axis must be a constant, not {}", axis.text());
    if (axis.value() != static_cast<int>(axis.value())) fail("axis {} is out of range", axis.value());
    return static_cast<int>(axis.value());
  }

  std::vector<const Phrase*> given_;
};

struct Function {
  std::vector<std::string_view> parameters;
  size_t required = 0;
  std::function<Value(const Arguments&)> build;
};

Value clamp(const Arguments& a) {
  if (!a.has(1) && !a.has(2)) fail("'clamp' needs min, max or both");
  const Value raised = a.has(1) ? clamp_side(Op::kMaximum, a.value(0), a.value(1)) : a.value(0);
  return a.has(2) ? clamp_side(Op::kMinimum, raised, a.value(2)) : raised;
}

std::map<std::string_view, Function> make_functions() {
  using A = const Arguments&;
  constexpr double kEps = 1e-5;
  // clang-format off
  std::map<std::string_view, Function> table = {
    {"where", {{"c", "a", "b"}, 3, [](A a) { return where(a.value(0), a.value(1), a.value(2)); }}},
    {"clamp", {{"x", "min", "max"}, 1, clamp}},
    {"cast", {{"x", "dtype"}, 2, [](A a) { return cast(a.value(0), a.dtype(1)); }}},
    {"mean", {{"x", "axes", "keepdim"}, 1, [](A a) { return mean(a.value(0), a.axes(1), a.flag(2)); }}},
    {"var", {{"x", "axes", "keepdim", "correction"}, 1,
             [](A a) { return var(a.value(0), a.axes(1), a.flag(2), a.value_or(3, 1)); }}},

    {"matmul", {{"a", "b"}, 2, [](A a) { return matmul(a.value(0), a.value(1)); }}},
    {"topk", {{"x", "k", "axis"}, 2, [](A a) { return top(Op::kSort, a.value(0), a.size(1), a.axis(2, -1)); }}},
    {"argtopk", {{"x", "k", "axis"}, 2, [](A a) { return top(Op::kArgSort, a.value(0), a.size(1), a.axis(2, -1)); }}},
    {"index_add", {{"x", "axis", "index", "source"}, 4,
                   [](A a) { return index_add(a.value(0), a.axis(1), a.value(2), a.value(3)); }}},

    {"reshape", {{"x", "shape"}, 2, [](A a) { return reshape(a.value(0), a.shape(1)); }}},
    {"permute", {{"x", "axes"}, 2, [](A a) { return permute(a.value(0), a.axes(1)); }}},
    {"expand", {{"x", "shape"}, 2, [](A a) { return expand(a.value(0), a.shape(1)); }}},
    {"unsqueeze", {{"x", "axis"}, 2, [](A a) { return unsqueeze(a.value(0), a.axis(1)); }}},
    {"squeeze", {{"x", "axis"}, 2, [](A a) { return squeeze(a.value(0), a.axis(1)); }}},
    {"slice", {{"x", "axis", "start", "stop", "step"}, 4,
               [](A a) { return slice(a.value(0), a.axis(1), a.size(2), a.size(3), a.has(4) ? a.size(4) : 1); }}},
    {"flip", {{"x", "axis"}, 2, [](A a) { return flip(a.value(0), a.axis(1)); }}},
    {"pad", {{"x", "axis", "before", "after", "value"}, 4,
             [](A a) { return pad(a.value(0), a.axis(1), a.size(2), a.size(3), a.value_or(4, 0)); }}},
    {"concat", {{"xs", "axis"}, 2, [](A a) { return concat(a.list(0), a.axis(1)); }}},
    {"index_select", {{"x", "axis", "index"}, 3, [](A a) { return index_select(a.value(0), a.axis(1), a.value(2)); }}},
    {"gather", {{"x", "axis", "index"}, 3, [](A a) { return gather(a.value(0), a.axis(1), a.value(2)); }}},

    {"full", {{"shape", "value", "dtype"}, 3, [](A a) { return full(a.graph, a.shape(0), a.value(1), a.dtype(2)); }}},
    {"iota", {{"n", "dtype"}, 1, [](A a) { return iota(a.graph, a.size(0), a.has(1) ? a.dtype(1) : DType::kI64); }}},
    {"rand", {{"shape", "seed"}, 2, [](A a) { return rand(a.graph, a.shape(0), a.value(1)); }}},
    {"materialize", {{"x"}, 1, [](A a) { return materialize(a.value(0)); }}},

    {"softmax", {{"x", "axis"}, 1, [](A a) { return softmax(a.value(0), a.axis(1, -1)); }}},
    {"log_softmax", {{"x", "axis"}, 1, [](A a) { return log_softmax(a.value(0), a.axis(1, -1)); }}},
    {"gelu", {{"x", "approximate"}, 1, [](A a) { return gelu(a.value(0), a.flag(1)); }}},
    {"silu", {{"x"}, 1, [](A a) { return silu(a.value(0)); }}},
    {"dropout", {{"x", "p", "seed"}, 3, [](A a) { return dropout(a.value(0), a.value(1), a.value(2)); }}},
    {"linear", {{"x", "weight", "bias"}, 2, [](A a) { return linear(a.value(0), a.value(1), a.affine(1, 2).bias); }}},
    {"attention", {{"q", "k", "v", "scale", "causal"}, 4,
                   [](A a) { return attention(a.value(0), a.value(1), a.value(2), a.value(3), a.flag(4)); }}},
    {"layer_norm", {{"x", "weight", "bias", "eps"}, 1,
                    [=](A a) { return layer_norm(a.value(0), a.affine(1, 2), a.value_or(3, kEps)); }}},
    {"rms_norm", {{"x", "weight", "eps"}, 1, [=](A a) { return rms_norm(a.value(0), a.affine(1), a.value_or(2, kEps)); }}},
    {"batch_norm", {{"x", "weight", "bias", "eps", "channel_axis"}, 1,
                    [=](A a) { return batch_norm(a.value(0), a.affine(1, 2), a.value_or(3, kEps), a.axis(4, 1)); }}},
    {"instance_norm", {{"x", "weight", "bias", "eps", "channel_axis"}, 1,
                       [=](A a) { return instance_norm(a.value(0), a.affine(1, 2), a.value_or(3, kEps), a.axis(4, 1)); }}},
    {"group_norm", {{"x", "groups", "weight", "bias", "eps", "channel_axis"}, 2, [=](A a) {
       return group_norm(a.value(0), a.size(1), a.affine(2, 3), a.value_or(4, kEps), a.axis(5, 1));
     }}},
  };
  // clang-format on
  for (const OpInfo& entry : all_ops()) {
    const Op op = entry.op;
    if (has(op, Trait::kInternal)) continue;
    if (entry.typing != Typing::kOwn && entry.symbol.empty() && entry.arity == 1) {
      table[entry.name] = {{"x"}, 1, [op](A a) { return pointwise(op, {a.value(0)}); }};
    } else if (entry.typing != Typing::kOwn && entry.symbol.empty()) {
      table[entry.name] = {{"a", "b"}, 2, [op](A a) { return pointwise(op, {a.value(0), a.value(1)}); }};
    } else if (is_scan(op)) {
      table[entry.name] = {{"x", "axis"}, 2, [op](A a) { return scan(op, a.value(0), a.axis(1)); }};
    } else if (is_sort(op)) {
      table[entry.name] = {
          {"x", "axis", "descending"}, 1, [op](A a) { return sort(op, a.value(0), a.axis(1, -1), a.flag(2)); }};
    } else if (is_scatter(op)) {
      table[entry.name] = {{"x", "axis", "index", "source"}, 4, [op](A a) {
                             return scatter(op, a.value(0), a.axis(1), a.value(2), a.value(3));
                           }};
    } else if (is_reduction(op)) {
      const bool position = finds_position(op);
      table[entry.name] = {{"x", position ? "axis" : "axes", "keepdim"}, position ? 2U : 1U, [op](A a) {
                             return reduce(op, a.value(0), a.axes(1), a.flag(2));
                           }};
    }
  }
  return table;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t at = 0; at < b.size(); ++at) {
      diagonal = std::exchange(row[at + 1], std::min({row[at] + 1, row[at + 1] + 1, diagonal + (letter != b[at])}));
    }
  }
  return row.back();
}

}  // namespace

Value call_function(Graph& graph, std::string_view name, const std::vector<CallArgument>& arguments) {
  static const std::map<std::string_view, Function> kFunctions = make_functions();
  const auto found = kFunctions.find(name);
  if (found == kFunctions.end()) {
    std::vector<std::string_view> names;
    names.reserve(kFunctions.size());
    for (const auto& entry : kFunctions) names.push_back(entry.first);
    fail("unknown function '{}'{}", name, suggestion(name, names));
  }
  const Function& function = found->second;
  const auto signature = [&] { return fmt::format("{}({})", name, fmt::join(function.parameters, ", ")); };

  std::vector<const Phrase*> given(function.parameters.size());
  for (size_t position = 0; position < arguments.size(); ++position) {
    const CallArgument& argument = arguments[position];
    size_t at = position;
    if (!argument.name.empty()) {
      at = std::ranges::find(function.parameters, argument.name) - function.parameters.begin();
      if (at == given.size()) fail("{} has no parameter '{}'", signature(), argument.name);
    } else if (position > 0 && !arguments[position - 1].name.empty()) {
      fail("an argument by position cannot follow one by name");
    }
    if (at >= given.size()) fail("too many arguments for {}", signature());
    if (given[at] != nullptr) fail("'{}' is given twice to {}", function.parameters[at], signature());
    given[at] = &argument.phrase;
  }
  for (size_t at = 0; at < function.required; ++at) {
    if (given[at] == nullptr) fail("{} needs '{}'", signature(), function.parameters[at]);
  }
  return function.build(Arguments(graph, std::move(given)));
}

Value value_of(const Phrase& phrase) {
  if (const auto* value = std::get_if<Value>(&phrase)) return *value;
  fail("expected a tensor or a number, not a {}", std::holds_alternative<DType>(phrase) ? "type" : "list");
}

std::string suggestion(std::string_view word, const std::vector<std::string_view>& candidates) {
  if (candidates.empty() || word.size() > 64) return "";
  const auto closest = std::ranges::min(candidates, {}, [&](auto other) { return edit_distance(word, other); });
  return edit_distance(word, closest) <= (word.size() + 1) / 3 ? fmt::format("; did you mean '{}'?", closest) : "";
}

}  // namespace kerf
