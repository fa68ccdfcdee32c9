#include "harness/report/speeds.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "harness/report/changes.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

using Row = std::vector<std::string>;

constexpr std::array kPerformances = {Performance::kRegressed, Performance::kImproved, Performance::kSame,
                                      Performance::kUndecided};

std::string percent(double ratio) { return fmt::format("{:+.1f}%", 100 * (ratio - 1)); }

std::string ratio_text(const Times& times) {
  if (!times.interval) return percent(times.ratio);
  return fmt::format("{} ({} to {})", percent(times.ratio), percent(times.interval->low),
                     percent(times.interval->high));
}

double size_of_change(const CaseResult* result) {
  return result->speed.times ? std::abs(std::log(result->speed.times->ratio)) : 0;
}

}  // namespace

std::string times_text(const Times& times) {
  const double least = std::min(times.base_us, times.head_us);
  const auto [scale, unit] = least < 1     ? std::pair(1e3, "ns")
                             : least < 1e3 ? std::pair(1.0, "us")
                             : least < 1e6 ? std::pair(1e-3, "ms")
                                           : std::pair(1e-6, "s");
  const int digits = least * scale < 9.995 ? 2 : least * scale < 99.95 ? 1 : 0;
  return fmt::format("{:.{}f} -> {:.{}f} {} {}", times.base_us * scale, digits, times.head_us * scale, digits, unit,
                     times.source());
}

std::string cause_of(const CaseResult& result) {
  const Speed& speed = result.speed;
  if (!speed.cause.empty() || !speed.times || speed.performance == Performance::kSame) return speed.cause;
  if (!result.differs()) return "";
  const std::vector<Change> changes = changes_of(result);
  return changes.empty() ? "" : changes[0].text();
}

std::vector<SpeedTotal> total_speeds(const Comparison& comparison) {
  std::map<Row, std::vector<const Speed*>> groups;
  for (const CaseResult& result : comparison.cases) {
    if (result.speed.times)
      groups[{result.key.suite, result.key.device, result.speed.times->source()}].push_back(&result.speed);
  }
  std::vector<SpeedTotal> totals;
  for (const auto& [where, speeds] : groups) {
    SpeedTotal& total = totals.emplace_back(SpeedTotal{where[0], where[1], where[2], speeds.size()});
    double log_sum = 0;
    for (const Speed* speed : speeds) {
      log_sum += std::log(speed->times.value_or(Times()).ratio);
      ++total.by_performance.at(static_cast<size_t>(speed->performance));
    }
    total.geometric_mean = std::exp(log_sum / static_cast<double>(total.cases));
  }
  return totals;
}

std::vector<Row> speed_rows(const Comparison& comparison, const Analysis& analysis, Performance performance,
                            bool excused) {
  std::vector<const CaseResult*> results;
  for (const CaseResult& result : comparison.cases) {
    // Without a cause, the case's status already says why it is undecided.
    const Speed& speed = result.speed;
    if (result.performance() == performance && speed.excuse.empty() != excused && (speed.times || !speed.cause.empty()))
      results.push_back(&result);
  }
  std::stable_sort(results.begin(), results.end(),
                   [](auto* a, auto* b) { return size_of_change(a) > size_of_change(b); });
  std::vector<Row> rows = {{"case", "device", "time", "change", "finding", "verdict", "excuse"}};
  for (const CaseResult* result : results) {
    const std::optional<Times>& times = result->speed.times;
    const std::string cause = cause_of(*result);
    std::vector<std::string> findings;
    for (const size_t place : analysis.findings_of(*result)) findings.push_back(std::to_string(place + 1));
    rows.push_back({result->key.name, result->key.device, times ? times_text(*times) : "",
                    times ? ratio_text(*times) : "", join(findings, ","),
                    fmt::format("{}{}{}", name_of(performance), cause.empty() ? "" : ": ", cause),
                    result->speed.excuse});
  }
  return rows;
}

std::vector<Row> total_rows(const Comparison& comparison) {
  std::vector<Row> rows = {{"suite", "device", "geometric mean"}};
  for (const Performance performance : kPerformances) rows[0].emplace_back(name_of(performance));
  for (const SpeedTotal& total : total_speeds(comparison)) {
    Row& row = rows.emplace_back(Row{total.suite, total.device, percent(total.geometric_mean) + " " + total.source});
    for (const Performance performance : kPerformances)
      row.push_back(with_commas(total.by_performance.at(static_cast<size_t>(performance))));
  }
  return rows;
}

}  // namespace kerf::harness
