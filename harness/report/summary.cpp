#include "harness/report/summary.h"

#include <nlohmann/json.hpp>

#include "harness/report/changes.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

using Json = nlohmann::json;

constexpr int kSummaryFormat = 1;

Json number_or_null(std::optional<int> figure) { return figure ? Json(*figure) : Json(); }

Json describe_kernel(const Kernel* kernel, const Compilation& compilation) {
  Json object;
  if (kernel == nullptr) return object;
  object["name"] = kernel->name;
  if (kernel->is_dumped()) object["file"] = kernel->file;
  if (!kernel->scheduler.empty()) object["scheduler"] = kernel->scheduler;
  if (kernel->launch) {
    object["grid"] = kernel->launch->grid;
    object["block"] = kernel->launch->block;
    object["dynamic_shared_bytes"] = kernel->launch->shared_bytes;
  }
  object["registers"] = number_or_null(compilation.figures.registers);
  object["spill_bytes"] = number_or_null(compilation.figures.spill_bytes);
  object["static_shared_bytes"] = number_or_null(compilation.figures.shared_bytes);
  if (!compilation.error.empty()) object["compile_error"] = compilation.error;
  return object;
}

Json describe_case(const CaseResult& result) {
  Json object;
  object["name"] = result.key.name;
  object["suite"] = result.key.suite;
  object["device"] = result.key.device;
  object["status"] = name_of(result.status);
  object["performance"] = performance_of(result);
  object["ratio"] = nullptr;
  object["time_source"] = nullptr;
  object["executed"] = result.was_executed;
  if (!result.message.empty()) object["message"] = result.message;
  if (result.fails_on_both_sides) object["fails_on_both_sides"] = true;
  for (const Change& change : changes_of(result)) object["changes"].push_back(change.text());
  for (const KernelPair& pair : result.pairs) {
    if (pair.is_equivalent()) continue;
    Json& kernels = object["kernels"].emplace_back();
    kernels["base"] = describe_kernel(pair.base, pair.base_compiled);
    kernels["head"] = describe_kernel(pair.head, pair.head_compiled);
  }
  return object;
}

std::string dump(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

// One element a line, so that grep and diff are of use.
std::string dump_list(const std::vector<std::string>& elements) {
  return elements.empty() ? "[]" : "[\n  " + join(elements, ",\n  ") + "\n ]";
}

}  // namespace

std::string render_summary(const Comparison& comparison, const Verdict& verdict) {
  Json totals;
  for (const Status status : kStatuses) totals[std::string(name_of(status))] = comparison.count(status);
  std::vector<std::string> changes;
  for (const auto& [change, cases] : count_changes(comparison)) {
    Json object;
    object["subject"] = change.subject;
    object["from"] = change.from;
    object["to"] = change.to;
    object["cases"] = cases;
    changes.push_back(dump(object));
  }
  std::vector<std::string> cases;
  cases.reserve(comparison.cases.size());
  for (const CaseResult& result : comparison.cases) cases.push_back(dump(describe_case(result)));

  const std::vector<std::string> fields = {"\"format\": " + dump(kSummaryFormat),
                                           "\"verdict\": " + dump(verdict.headline),
                                           "\"exit_status\": " + dump(static_cast<int>(verdict.exit_status)),
                                           "\"base\": " + dump(comparison.base.label),
                                           "\"head\": " + dump(comparison.head.label),
                                           "\"problems\": " + dump(comparison.problems),
                                           "\"totals\": " + dump(totals),
                                           "\"kernels_compared\": " + dump(verdict.kernels_compared),
                                           "\"sources_compiled\": " + dump(comparison.sources_compiled),
                                           "\"tests_executed\": " + dump(verdict.tests_executed),
                                           "\"tests_not_executed\": " + dump(verdict.tests_not_executed),
                                           "\"changes\": " + dump_list(changes),
                                           "\"cases\": " + dump_list(cases)};
  return "{" + join(fields, ",\n ") + "}\n";
}

}  // namespace kerf::harness
