// What a report says, and in which order.

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "harness/report/changes.h"
#include "harness/report/document.h"
#include "harness/report/reproduction.h"
#include "harness/report/scope.h"
#include "harness/report/speeds.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

using Row = std::vector<std::string>;

constexpr size_t kProblemLines = 60;
constexpr size_t kMessageLines = 12;
constexpr size_t kLinesPerFinding = 10;
constexpr size_t kChangesPerRow = 2;

// Each side's figures. Shared memory is static and dynamic together.
Figures figures_of(const Kernel* kernel, const Compilation& compilation) {
  Figures figures = compilation.figures;
  if (figures.shared_bytes && kernel->launch) *figures.shared_bytes += static_cast<int>(kernel->launch->shared_bytes);
  return figures;
}

std::string figure_text(const KernelPair& pair, std::optional<int> Figures::*figure) {
  const auto text = [&](const Kernel* kernel, const Compilation& compilation) -> std::string {
    const std::optional<int> value = figures_of(kernel, compilation).*figure;
    return kernel == nullptr ? "none" : value ? std::to_string(*value) : "unknown";
  };
  const std::string base = text(pair.base, pair.base_compiled);
  const std::string head = text(pair.head, pair.head_compiled);
  return base == "unknown" && head == "unknown" ? base : base + " -> " + head;
}

bool has_figures(const KernelPair& pair) {
  return pair.base_compiled.figures.registers || pair.head_compiled.figures.registers;
}

// New spills matter most, then more registers.
std::pair<int, int> growth_of(const KernelPair& pair) {
  const auto growth = [&](std::optional<int> Figures::*figure) {
    const std::optional<int> base = pair.base_compiled.figures.*figure;
    const std::optional<int> head = pair.head_compiled.figures.*figure;
    return base && head ? std::max(*head - *base, 0) : 0;
  };
  return {growth(&Figures::spill_bytes), growth(&Figures::registers)};
}

// A column with nothing under its heading says nothing.
void drop_empty_columns(std::vector<Row>& rows) {
  for (size_t column = rows[0].size(); column-- > 0;) {
    if (std::any_of(rows.begin() + 1, rows.end(), [&](const Row& row) { return !row[column].empty(); })) continue;
    for (Row& row : rows) row.erase(row.begin() + column);
  }
}

// Rows that differ only in their second column, the device, become one: "emu:a100,h100".
void merge_devices(std::vector<Row>& rows) {
  std::vector<Row> merged;
  std::map<Row, size_t> positions;
  for (const Row& row : rows) {
    Row rest = row;
    rest[1].clear();
    const auto [position, is_new] = positions.emplace(rest, merged.size());
    if (is_new) merged.push_back(row);
    std::string& devices = merged[position->second][1];
    const std::string name = row[1].substr(devices.starts_with("emu:") && row[1].starts_with("emu:") ? 4 : 0);
    if (!devices.ends_with(name)) devices += "," + name;
  }
  rows = std::move(merged);
}

class Composer {
 public:
  Composer(const Comparison& comparison, const Analysis& analysis, const Limits& limits)
      : comparison_(comparison), analysis_(analysis), limits_(limits) {}

  Document run(const Verdict& verdict) {
    add_sides();
    add_problems();
    add_totals(verdict);
    add_gaps(verdict);
    add_messages("Failed", Status::kFailed);
    add_messages("Unstable", Status::kUnstable);
    add_speed_table("Regressed", Performance::kRegressed, /*excused=*/false);
    add_findings();
    add_other_speeds();
    add_changed_kernels();
    add_one_sided("Removed", Status::kRemoved);
    add_one_sided("Added", Status::kAdded);
    add_old_failures();
    add_diffs();
    add_uncovered();
    return {verdict, std::move(blocks_)};
  }

 private:
  void add(Block::Kind kind, const std::string& text) { blocks_.push_back({kind, printable(text)}); }

  void add_left_out(size_t total, size_t shown, std::string_view noun, std::string_view file) {
    if (total > shown)
      add(Block::kLines, fmt::format("... and {} in {}", counted(total - shown, fmt::format("more {}", noun)), file));
  }

  void add_table(std::vector<Row> rows) {
    const size_t total = rows.size() - 1;
    rows.resize(std::min(total, limits_.rows) + 1);
    drop_empty_columns(rows);
    for (Row& row : rows) {
      for (std::string& cell : row) cell = join(split(printable(cell), '\n'), " ");
    }
    blocks_.push_back({Block::kTable, "", std::move(rows)});
    add_left_out(total, limits_.rows, "row", "summary.json");
  }

  void add_sides() {
    std::vector<std::string> lines = {"base: " + comparison_.base.label, "head: " + comparison_.head.label};
    for (const Variable& variable : recorded_variables(comparison_)) {
      if (variable.base != variable.head)
        lines.push_back(fmt::format("{}: {} -> {}", variable.name, variable.base.value_or("unset"),
                                    variable.head.value_or("unset")));
    }
    add(Block::kLines, join(lines, "\n"));
  }

  void add_problems() {
    const std::vector<std::string>& problems = comparison_.problems;
    if (problems.empty()) return;
    add(Block::kHeading, "Why Kerf cannot tell");
    for (size_t i = 0; i < std::min(problems.size(), limits_.rows); ++i)
      add(Block::kLog, first_lines(problems[i], kProblemLines));
    add_left_out(problems.size(), limits_.rows, "problem", "summary.json");
  }

  void add_totals(const Verdict& verdict) {
    std::map<std::pair<std::string, std::string>, std::map<Status, size_t>> totals;
    for (const CaseResult& result : comparison_.cases) ++totals[{result.key.suite, result.key.device}][result.status];
    if (totals.empty()) return;
    std::vector<Row> rows = {{"suite", "device"}};
    for (const Status status : kStatuses) rows[0].emplace_back(name_of(status));
    for (auto& [where, counts] : totals) {
      Row& row = rows.emplace_back(Row{where.first, where.second});
      for (const Status status : kStatuses)
        row.push_back(comparison_.count(status) > 0 ? with_commas(counts[status]) : "");
    }
    add_table(std::move(rows));
    if (verdict.tests_executed > 0 && verdict.tests_not_executed == 0)
      add(Block::kLines, counted(verdict.tests_executed, "test") + " executed, 0 not executed");
    if (comparison_.site_count > 0 && comparison_.uncovered.empty())
      add(Block::kLines,
          fmt::format("The cases reach all {} decisions and refusals", with_commas(comparison_.site_count)));
  }

  void add_gaps(const Verdict& verdict) {
    const std::vector<std::string> gaps = gaps_of(comparison_, verdict);
    if (gaps.empty()) return;
    add(Block::kHeading, "What this does not cover");
    add(Block::kLines, join(gaps, "\n"));
  }

  void add_uncovered() {
    // Whoever chose a few cases knows that they reach little.
    if (comparison_.uncovered.empty() || comparison_.is_filtered) return;
    std::vector<Row> rows = {{"file", "kind", "text"}};
    for (const Site& site : comparison_.uncovered) rows.push_back({site.file, site.kind, site.text});
    add(Block::kHeading, "Decisions and refusals that no case reached");
    add_table(std::move(rows));
  }

  // Cases with the same message share one entry.
  void add_messages(const char* heading, Status status) {
    std::vector<std::pair<std::string, std::vector<std::string>>> entries;
    std::map<std::string, size_t> positions;
    for (const CaseResult& result : comparison_.cases) {
      if (result.status != status) continue;
      const auto [position, is_new] = positions.emplace(result.message, entries.size());
      if (is_new) entries.push_back({result.message, {}});
      entries[position->second].second.push_back(case_title(result.key));
    }
    if (entries.empty()) return;
    add(Block::kHeading, heading);
    const size_t most = std::max<size_t>(limits_.rows / 2, 1);
    for (size_t i = 0; i < std::min(entries.size(), most); ++i) {
      add(Block::kSubheading, first_lines(join(entries[i].second, "\n"), most));
      if (!entries[i].first.empty()) add(Block::kLog, first_lines(entries[i].first, kMessageLines));
    }
    add_left_out(entries.size(), most, "message", "summary.json");
  }

  void add_speed_table(const char* heading, Performance performance, bool excused) {
    std::vector<Row> rows = speed_rows(comparison_, analysis_, performance, excused);
    if (rows.size() == 1) return;
    merge_devices(rows);
    add(Block::kHeading, heading);
    add_table(std::move(rows));
  }

  void add_other_speeds() {
    add_speed_table("Regressed, but excused", Performance::kRegressed, /*excused=*/true);
    add_speed_table("Improved", Performance::kImproved, /*excused=*/false);
    add_speed_table("Undecided", Performance::kUndecided, /*excused=*/false);
    std::vector<Row> totals = total_rows(comparison_);
    if (totals.size() == 1) return;
    add(Block::kHeading, "Speed of the cases with a time on both sides");
    add_table(std::move(totals));
  }

  void add_findings() {
    const std::vector<Finding>& findings = analysis_.findings;
    if (findings.empty()) return;
    add(Block::kHeading, "What changed: " + counted(findings.size(), "finding"));
    for (size_t i = 0; i < std::min(findings.size(), limits_.rows); ++i) {
      add(Block::kSubheading, fmt::format("{}. {} ({})", i + 1, findings[i].title, findings[i].extent()));
      add(Block::kLines, first_lines(join(findings[i].changes, "\n"), std::min(limits_.rows, kLinesPerFinding)));
    }
    add_left_out(findings.size(), limits_.rows, "finding", "report.html");
  }

  static Row kernel_row(const CaseResult& result, const KernelPair& pair) {
    std::vector<std::string> changes;
    for (const Change& change : changes_of(pair)) {
      if (changes.size() < kChangesPerRow) changes.push_back(change.text());
    }
    return {result.key.name,
            result.key.device,
            result.pairs.size() > 1 ? kernel_title(pair) : "",
            figure_text(pair, &Figures::registers),
            figure_text(pair, &Figures::spill_bytes),
            figure_text(pair, &Figures::shared_bytes),
            join(changes, ", ")};
  }

  void add_changed_kernels() {
    std::vector<std::pair<const CaseResult*, const KernelPair*>> kernels;
    for (const CaseResult& result : comparison_.cases) {
      for (const KernelPair& pair : result.pairs) {
        if (result.status == Status::kChanged && !pair.is_equivalent()) kernels.emplace_back(&result, &pair);
      }
    }
    if (kernels.empty()) return;
    std::stable_sort(kernels.begin(), kernels.end(),
                     [](auto& a, auto& b) { return growth_of(*a.second) > growth_of(*b.second); });
    const bool any_figures =
        std::any_of(kernels.begin(), kernels.end(), [](auto& one) { return has_figures(*one.second); });
    std::vector<Row> rows = {{"case", "device", "kernel", "registers", "spill bytes", "shared bytes", "change"}};
    for (const auto& [result, pair] : kernels) {
      Row row = kernel_row(*result, *pair);
      if (!any_figures) row[3] = row[4] = row[5] = "";
      rows.push_back(std::move(row));
    }
    merge_devices(rows);
    add(Block::kHeading, "Changed kernels");
    add_table(std::move(rows));
    if (!any_figures)
      add(Block::kLines, "Registers, spills and shared memory are unknown: there is no machine code for these.");
  }

  void add_one_sided(const char* heading, Status status) {
    std::vector<Row> rows = {{"case", "device", "suite"}};
    for (const CaseResult& result : comparison_.cases) {
      if (result.status == status) rows.push_back({result.key.name, result.key.device, result.key.suite});
    }
    if (rows.size() == 1) return;
    merge_devices(rows);
    add(Block::kHeading, heading);
    add_table(std::move(rows));
  }

  // They are not the change's doing, so a line each is enough.
  void add_old_failures() {
    std::vector<Row> rows = {{"case", "device", "message"}};
    for (const CaseResult& result : comparison_.cases) {
      if (!result.fails_on_both_sides) continue;
      rows.push_back({result.key.name, result.key.device, result.message.substr(0, result.message.find('\n'))});
    }
    if (rows.size() == 1) return;
    merge_devices(rows);
    add(Block::kHeading, "Failing on both sides");
    add_table(std::move(rows));
  }

  void add_diff(size_t finding, const Finding::Member& example, size_t cases) {
    const KernelPair& pair = *example.pair;
    // Under the same source, the PTX is all that there is to see.
    const std::string hunks =
        pair.same_meaning ? diff_ptx(pair).value_or(TextDiff()).hunks : analysis_.diffs.of(pair).source.hunks;
    add(Block::kSubheading,
        fmt::format("Finding {}: {}, {}{}", finding + 1, case_title(example.result->key), kernel_title(pair),
                    cases > 1 ? fmt::format(" (and {} like it)", counted(cases - 1, "case")) : ""));
    std::vector<std::string> lines;
    for (const Change& change : changes_of(pair)) {
      if (change.kind != Change::kCode)
        lines.push_back(change.text() + (change.why.empty() ? "" : " (" + change.why + ")"));
    }
    if (has_figures(pair)) {
      lines.push_back(fmt::format("registers {}, spill bytes {}, shared bytes {}",
                                  figure_text(pair, &Figures::registers), figure_text(pair, &Figures::spill_bytes),
                                  figure_text(pair, &Figures::shared_bytes)));
    }
    for (const auto& [side, compiled] :
         {std::pair("base", &pair.base_compiled), std::pair("head", &pair.head_compiled)}) {
      if (!compiled->error.empty())
        lines.push_back(fmt::format("the {} did not compile: {}", side, split(compiled->error, '\n')[0]));
    }
    if (!lines.empty()) add(Block::kLines, join(lines, "\n"));
    if (!hunks.empty()) add(Block::kDiff, first_lines(hunks, limits_.diff_lines));
    const std::string command = reproducing_command(comparison_.invocation, *example.result);
    if (!command.empty() && comparison_.invocation.subcommand == "compare") add(Block::kLog, command);
  }

  void add_diffs() {
    const Diffs& diffs = analysis_.diffs;
    const std::vector<Finding>& findings = analysis_.findings;
    if (findings.empty() || diffs.all.empty() || limits_.diffs == 0) return;
    // Where all fit, none has to stand for others.
    const bool all_fit = diffs.all.size() <= limits_.diffs;
    add(Block::kHeading, all_fit ? "Diffs" : "The smallest diff of each finding");
    std::set<const KernelDiff*> shown;
    for (size_t i = 0; i < std::min(findings.size(), limits_.diffs); ++i) {
      for (const Finding::Member& member : findings[i].members) {
        if (member.pair == nullptr) continue;
        const KernelDiff& diff = diffs.of(*member.pair);
        if (shown.insert(&diff).second || &member == &findings[i].members[0])
          add_diff(i, member, all_fit ? diff.cases.size() : findings[i].cases.size());
        if (!all_fit) break;
      }
    }
    const auto is_left_out = [&](const KernelDiff& diff) {
      return !diff.source.hunks.empty() && !shown.contains(&diff);
    };
    add_left_out(std::count_if(diffs.all.begin(), diffs.all.end(), is_left_out), 0, "diff", "changes.diff");
  }

  const Comparison& comparison_;
  const Analysis& analysis_;
  Limits limits_;
  std::vector<Block> blocks_;
};

}  // namespace

Document compose(const Comparison& comparison, const Verdict& verdict, const Analysis& analysis, const Limits& limits) {
  return Composer(comparison, analysis, limits).run(verdict);
}

}  // namespace kerf::harness
