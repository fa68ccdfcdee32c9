#include "runtime/capture/capture.h"

#include <xxhash.h>

#include <algorithm>
#include <mutex>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "core/text/text.h"
#include "runtime/compile/toolchain.h"
#include "runtime/environment.h"
#include "schedulers/plan_text.h"

namespace kerf {
namespace {

using nlohmann::json;

constexpr int kRecordFormat = 1;

// A process runs one case at a time, whatever threads the case starts.
struct OpenCase {
  std::mutex mutex;
  std::string name = "kerf";
  int calls = 0;
  int numbers = 0;
};

OpenCase& open_case() {
  static OpenCase current;
  return current;
}

void append_record(const char* event, json record) {
  const std::filesystem::path path = environment::record_file();
  if (path.empty()) return;
  record["format"] = kRecordFormat;
  record["event"] = event;
  try {
    append_to_file(path, record.dump(-1, ' ', false, json::error_handler_t::replace) + "\n");
  } catch (const SystemError& error) {
    fail("KERF_RECORD: {}", error.what());
  }
}

json passed_record(const std::vector<Passed>& all) {
  json list = json::array();
  for (const Passed& passed : all) {
    json& entry = list.emplace_back();
    if (!passed.name.empty()) entry["name"] = passed.name;
    entry[passed.role.empty() ? "value" : "memory"] = passed.value;
    if (passed.role.empty()) continue;
    entry["role"] = passed.role;
    entry["bytes"] = passed.bytes;
    if (passed.offset != 0) entry["offset"] = passed.offset;
    if (passed.is_written) entry["written"] = true;
  }
  return list;
}

// Of kernels that share a launch, it has the schedules and ops of all, and each decision and refusal once.
json kernel_record(const Plan& plan, const PlannedLaunch& kernel, const RehearsedLaunch& launch, const Device& device) {
  const Target& target = device.target();
  json record = {{"name", kernel.name},
                 {"scheduler", schedulers_of(plan, kernel)},
                 {"language", source_language(target)},
                 {"source", kernel.source.text},
                 {"schedule", ""},
                 {"options", options_for(target, kernel.source.text)},
                 {"toolkit", toolkit_for(device).identity},
                 {"compiler", toolkit_for(device).library},
                 {"launch",
                  {{"grid", {launch.shape.blocks, 1, 1}},
                   {"block", {launch.shape.threads, 1, 1}},
                   {"shared_bytes", launch.shape.shared_bytes},
                   {"cooperative", launch.shape.cooperative}}}};
  record["arguments"] = passed_record(launch.arguments);
  if (!launch.clears.empty()) record["clears"] = passed_record(launch.clears);
  for (const char* list : {"ops", "decisions", "refusals"}) record[list] = json::array();
  const auto add_once = [&](const char* list, const json& entry) {
    if (std::ranges::count(record[list], entry) == 0) record[list].push_back(entry);
  };
  for (const int at : kernel.kernels) {
    const Scheduled& scheduled = plan.kernels[at].scheduled;
    record["schedule"].get_ref<std::string&>() += to_string(scheduled.schedule, scheduled.kernel);
    for (const NodeId id : plan.kernels[at].segment.nodes)
      record["ops"].push_back(info(plan.program.graph[id].op).name);
    for (const Decision& decision : scheduled.decisions)
      add_once("decisions", {{"name", decision.name}, {"value", decision.value}, {"why", decision.why}});
    for (const SchedulerRefusal& refusal : scheduled.refusals)
      add_once("refusals", {{"scheduler", refusal.scheduler}, {"why", refusal.why}});
  }
  return record;
}

// The program's sites in an order that does not depend on the linker's.
struct Catalogue {
  Catalogue() {
    std::vector<const Site*> sites = all_sites();
    std::ranges::sort(sites, {}, [](const Site* site) {
      return std::tuple(std::string_view(site->file), site->kind, std::string_view(site->text));
    });
    for (const Site* site : sites) {
      numbers.emplace(site, numbers.size());
      entries.push_back({{"kind", site->kind == Site::kRefusal ? "refusal" : "decision"},
                         {"file", site->file},
                         {"text", site->text}});
    }
    const std::string text = entries.dump();
    id = fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
  }

  std::map<const Site*, size_t> numbers;
  json entries;
  std::string id;
  std::filesystem::path written_to;
};

void record_reached(const Plan& plan) {
  static Catalogue catalogue;
  if (const std::filesystem::path file = environment::record_file(); std::exchange(catalogue.written_to, file) != file)
    append_record("catalogue", {{"id", catalogue.id}, {"sites", catalogue.entries}});
  std::set<size_t> reached;
  for (const Site* site : plan.refusals) reached.insert(catalogue.numbers.at(site));
  for (const PlannedKernel& kernel : plan.kernels) {
    for (const Site* site : kernel.scheduled.branches) reached.insert(catalogue.numbers.at(site));
  }
  append_record("reached", {{"catalogue", catalogue.id}, {"sites", reached}});
}

void write_debug_files(const std::filesystem::path& folder, const Graph& graph, const Plan& plan) {
  write_file(folder / "graph.fusion", to_string(graph));
  write_file(folder / "decisions.txt", explain(plan));
  write_file(folder / "kernels.schedule", fmt::to_string(fmt::join(print_stage(plan, Stage::kSchedule), "\n")));
  for (size_t at = 0; at < plan.launches.size(); ++at) {
    write_file(folder / fmt::format("{}_{}.{}", at, plan.launches[at].name, source_extension(plan.target)),
               plan.launches[at].source.text);
  }
}

}  // namespace

void begin_case(const std::string& name) {
  const std::scoped_lock lock(open_case().mutex);
  open_case().name = name;
  open_case().calls = 0;
  open_case().numbers = 0;
  append_record("begin", {{"case", name}});
}

void end_case(Outcome outcome, const std::string& message) {
  const std::scoped_lock lock(open_case().mutex);
  const char* word = outcome == Outcome::kPassed ? "passed" : outcome == Outcome::kFailed ? "failed" : "skipped";
  append_record("end", {{"case", open_case().name}, {"outcome", word}, {"message", message}});
}

void capture_profile(const std::string& json_object) { append_record("profile", json::parse(json_object)); }

void capture_call(const std::string& json_object) { append_record("call", json::parse(json_object)); }

void capture_metric(std::string_view name, int64_t value) {
  if (!environment::record_file().empty()) append_record("figure", {{"name", name}, {"value", value}});
}

bool is_capturing() { return !environment::record_file().empty() || !environment::debug_folder().empty(); }

void capture_accuracy(const Accuracy& accuracy) {
  // JSON has no infinity.
  append_record("accuracy", {{"call", accuracy.call},
                             {"inputs", accuracy.inputs},
                             {"output", accuracy.output},
                             {"elements", accuracy.elements},
                             {"above", accuracy.above},
                             {"error", std::min(accuracy.error, 1e300)},
                             {"worst", accuracy.worst}});
}

std::pair<std::string, int> next_in_case() {
  const std::scoped_lock lock(open_case().mutex);
  return {open_case().name, ++open_case().numbers};
}

void capture(const Graph& graph, const Plan& plan, const Device& device, std::span<const RehearsedLaunch> launches,
             Execution execution) {
  ensure(launches.size() == plan.launches.size(), "a call makes each launch of its plan once");
  const std::scoped_lock lock(open_case().mutex);
  if (!environment::record_file().empty()) {
    if (environment::mode() != environment::Mode::kProfile) record_reached(plan);
    for (size_t at = 0; at < launches.size(); ++at) {
      json record = kernel_record(plan, plan.launches[at], launches[at], device);
      if (environment::mode() == environment::Mode::kCheck && execution != Execution::kWhole)
        record["execution"] = execution == Execution::kNone ? "none" : "sampled";
      append_record("kernel", std::move(record));
    }
  }
  if (const std::filesystem::path folder = environment::debug_folder(); !folder.empty()) {
    write_debug_files(folder / open_case().name / fmt::format("call{}", ++open_case().calls), graph, plan);
  }
}

}  // namespace kerf
