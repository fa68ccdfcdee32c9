#include "core/cpu/library.h"

#include <fmt/format.h>

#include "core/graph/op.h"

namespace kerf::cpu {
namespace {

// A kernel includes no header, so the host's code must call the compiler's built-in functions.
std::string without_headers(std::string code) {
  for (const auto& [from, to] :
       {std::pair<std::string_view, std::string_view>{"std::", "__builtin_"}, {"Unsigned(", "(unsigned long)("}}) {
    for (size_t at = 0; (at = code.find(from, at)) != std::string::npos;) code.replace(at, from.size(), to);
  }
  return code;
}

// A helper that runs the host's code of an op on each lane.
std::string lane_by_lane(const OpInfo& op) {
  const bool is_unary = op.arity == 1;
  const auto each = [&](std::string_view type, std::string_view code) {
    const std::string lanes =
        fmt::format("each([]({} a{}) {{ return {}; }}, {})", type, is_unary ? "" : fmt::format(", {} b", type),
                    without_headers(std::string(code)), is_unary ? "x" : "x, y");
    return "return " + (op.typing == Typing::kPredicate ? "mask_of(" + lanes + " != 0)" : lanes) + ";";
  };
  const std::string real = each("double", op.real.text);
  const std::string integer = each("long", op.integer.text);
  const std::string body = op.integer.text.empty() ? real
                           : op.real.text.empty()  ? integer
                                                   : "if constexpr (kIsReal<V>) " + real + "\n  else " + integer;
  return fmt::format("template <class V>\nstatic {} {}(V x{}) {{\n  {}\n}}\n\n",
                     op.typing == Typing::kPredicate ? "bools" : "V", op.name, is_unary ? "" : ", V y", body);
}

// The functions of the op table that `library` lacks, as a header.
std::string missing_from(const HelperLibrary& library) {
  std::string header;
  for (const OpInfo& op : all_ops()) {
    if (op.typing != Typing::kOwn && op.symbol.empty() && !library.defines(op.name)) header += lane_by_lane(op);
  }
  return header;
}

HelperLibrary make_library(const char* primitives) {
  HelperLibrary library;
  for (const std::string name : {"tasks", "elements", "indices", "vectors", primitives, "codecs", "memory",
                                 "arithmetic", "functions", "random", "accumulators", "scans", "sorts", "dots"}) {
    library.add(device_header("cpu/device/" + name + ".h"));
  }
  // Every instruction set lacks the same.
  static const std::string kDefaults = missing_from(library);
  library.add(kDefaults);
  library.reserve("kLanes LaneList AllLanes");
  return library;
}

}  // namespace

const HelperLibrary& library(InstructionSet set) {
  static const HelperLibrary kPortable = make_library("portable");
  static const HelperLibrary kX86 = make_library("x86");
  return set == InstructionSet::kPortable ? kPortable : kX86;
}

bool is_reserved(std::string_view name) { return library(InstructionSet::kPortable).is_reserved(name); }

}  // namespace kerf::cpu
