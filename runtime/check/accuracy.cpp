#include "runtime/check/accuracy.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/files.h"
#include "core/reference/philox.h"
#include "core/reference/reference.h"
#include "core/reference/tolerance.h"
#include "core/support/words.h"
#include "runtime/capture/host_call.h"
#include "runtime/environment.h"

namespace kerf::check {
namespace {

constexpr int64_t kEnoughToMeasure = 4096;
constexpr double kMostMeasuredValues = 1 << 22;
// Errors of more than a million bounds are not told apart.
constexpr size_t kErrorClasses = 27;

// From two uniform numbers. Squares of these neither overflow nor vanish in f32.
struct InputKind {
  std::string_view name;
  double (*draw)(double size, double choice);
};

double signed_power(double exponent, double choice) { return std::pow(10, exponent) * (choice < 0.5 ? -1 : 1); }

double near_a_root(double size, double choice) {
  constexpr double kPi = std::numbers::pi;
  constexpr std::array kRoots = {1.0, 1.0, -1.0, kPi / 2, kPi, -kPi, 2 * kPi, 21 * kPi / 2};
  const double place = choice * kRoots.size();
  return kRoots.at(static_cast<size_t>(place)) + signed_power(-1 - 6 * size, place - std::floor(place));
}

constexpr std::array<InputKind, 4> kInputKinds = {{
    {"ordinary", nullptr},
    {"tiny", [](double size, double choice) { return signed_power(-0.5 - 9.5 * size, choice); }},
    {"huge", [](double size, double choice) { return signed_power(0.5 + 4 * size, choice); }},
    {"near roots", near_a_root},
}};

HostTensor sample_of_kind(const InputKind& kind, const Graph& graph, NodeId input, const SymbolValues& symbols) {
  const Node& node = graph[input];
  if (kind.draw == nullptr || !is_float(node.dtype)) return sample_tensor(graph, input, symbols);
  HostTensor tensor{node.dtype, values_of(bind_all(node.shape, symbols))};
  const int64_t seed = node.position();
  for (int64_t at = 0, end = element_count(tensor.shape); at < end; ++at) {
    const double value = kind.draw(uniform_at(seed, 2 * at), uniform_at(seed, 2 * at + 1));
    tensor.values.push_back(convert({.real = value}, DType::kF64, node.dtype));
  }
  return tensor;
}

// From `value` to the next one of the type.
double spacing_at(double value, DType type) {
  const auto spacing = [&](int digits, int least) {
    return std::ldexp(1, std::max(std::ilogb(value), least) - digits);
  };
  switch (type) {
    case DType::kF8E4M3: return spacing(3, -6);
    case DType::kF8E5M2: return spacing(2, -14);
    case DType::kF16: return spacing(10, -14);
    case DType::kBF16: return spacing(7, -126);
    case DType::kF32: return spacing(23, -126);
    default: return spacing(52, -1022);
  }
}

Accuracy measure_output(const HostTensor& got, const HostTensor& reference, const Enclosure& enclosure) {
  Accuracy accuracy{.elements = std::ssize(got.values)};
  size_t worst = 0;
  for (size_t at = 0; at < got.values.size(); ++at) {
    const double error = error_of_element(got.values[at], reference.values[at], enclosure.ranges[at], got.dtype);
    double limit = kLeastError;
    for (size_t rank = 0; rank < kErrorClasses && error > limit; ++rank, limit *= 2) {
      if (rank == accuracy.above.size()) accuracy.above.push_back(0);
      ++accuracy.above[rank];
    }
    if (error > accuracy.error) std::tie(accuracy.error, worst) = std::pair(error, at);
  }
  if (accuracy.error > 0) {
    accuracy.worst = fmt::format("element {} is {}, not {}", worst, to_string(got.values[worst], got.dtype),
                                 to_string(reference.values[worst], computed_as(got.dtype)));
  }
  return accuracy;
}

// A line of the file reads "CASE<tab>NUMBER: SIZES".
std::optional<SymbolValues> listed_sizes(const Graph& graph, const std::string& start) {
  static const std::string kLines = "\n" + read_file(environment::calls_file());
  const size_t found = kLines.find("\n" + start);
  if (found == std::string::npos) return std::nullopt;
  const size_t begin = found + 1 + start.size();
  return parse_call_words(graph, std::string_view(kLines).substr(begin, kLines.find('\n', begin) - begin)).sizes;
}

}  // namespace

double error_of_element(Element got, Element reference, Range range, DType type) {
  const bool is_inside = contains(cast(range, computed_as(type), type), got, type);
  if (!is_float(type) || !std::isfinite(got.real) || !std::isfinite(range.high.real - range.low.real))
    return is_inside ? 0 : INFINITY;
  const double wanted =
      std::isnan(reference.real) ? range.low.real : std::clamp(reference.real, range.low.real, range.high.real);
  const double excess = std::max(std::abs(got.real - wanted) - spacing_at(got.real, type) / 2, 0.0);
  const double bound = got.real > wanted ? range.high.real - wanted : wanted - range.low.real;
  const double step = spacing_at(wanted, computed_as(type));
  if (!is_inside) return 1 + std::max(excess - bound, step) / std::max(bound, step);
  // Where the range is a few steps wide, a step more or less says nothing. This many are a function's own bound.
  constexpr double kFunctionSteps = 128;
  return std::min(excess / std::max(bound, kFunctionSteps * step), 1.0);
}

std::vector<Accuracy> measure_accuracy(const Graph& graph, const Resizer& resizer,
                                       const std::shared_ptr<Device>& device) {
  const auto [case_name, number] = next_in_case();
  // What only moves values has nothing to lose.
  if (std::ranges::all_of(tolerances_of(graph), [](double tolerance) { return tolerance == 0; })) return {};
  std::optional<SizedCall> sized;
  if (environment::calls_file().empty()) {
    sized = resizer.shrunk(kEnoughToMeasure, /*keeps_shape=*/false);
  } else if (const auto sizes = listed_sizes(graph, fmt::format("{}\t{}:", case_name, number))) {
    sized = resizer.at(*sizes);
  }
  if (!sized || value_count(sized->plan->program) + work_of_dots(sized->plan->program) > kMostMeasuredValues) return {};

  Executor executor = sized->executor(graph, device);
  std::vector<Accuracy> accuracies;
  for (const InputKind& kind : kInputKinds) {
    HostCall call;
    std::vector<HostTensor> wanted;
    std::vector<Enclosure> nodes;
    try {
      call = call_from_host(executor, sized->spec, std::bind_front(sample_of_kind, kind));
      wanted = evaluate(graph, call.inputs, call.scalars);
      nodes = enclose(graph, call.inputs, call.scalars);
    } catch (const Error& error) {
      if (!error.located()) throw;
      continue;  // Such inputs put an index out of range.
    }
    for (size_t at = 0; at < wanted.size(); ++at) {
      Accuracy& accuracy =
          accuracies.emplace_back(measure_output(call.outputs[at], wanted[at], nodes[graph.outputs[at].value]));
      accuracy.call = trimmed(fmt::format("{}: {}", number, sizes_text(sized->spec.sizes)));
      accuracy.inputs = kind.name;
      accuracy.output = graph.outputs[at].name;
      capture_accuracy(accuracy);
    }
  }
  return accuracies;
}

}  // namespace kerf::check
