#include "harness/collect/frameworks.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "harness/system/process.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

// Closing brackets stay bare: the POSIX syntax that Google Benchmark uses rejects `\]`.
std::string exact_pattern(const std::string& name) {
  std::string pattern;
  for (const char c : name) pattern.append(contains("\\^$.|?*+()[{", {&c, 1}) ? "\\" : "").append(1, c);
  return pattern;
}

std::string one_repetition_of(const std::vector<std::string>& names) {
  std::vector<std::string> patterns;
  patterns.reserve(names.size());
  for (const std::string& name : names) patterns.push_back(exact_pattern(name));
  const std::string once = " --benchmark_repetitions=1";
  return names.empty() ? once : once + " " + shell_quote("--benchmark_filter=^(" + join(patterns, "|") + ")$");
}

// GoogleTest's filters have no escapes. Only `?` matches a character that has a meaning in them.
std::string masked(std::string name, std::string_view special) {
  std::replace_if(
      name.begin(), name.end(),
      [&](char c) {
        return contains(special, {&c, 1});
      },
      '?');
  return name;
}

bool matches(std::string_view pattern, std::string_view name) {
  return std::equal(pattern.begin(), pattern.end(), name.begin(), name.end(),
                    [](char wanted, char c) { return wanted == '?' || wanted == c; });
}

// The tests that a `?` lets in as well are excluded again, after the `-`.
std::string test_filter(const std::vector<std::string>& names, const std::vector<std::string>& listed) {
  std::vector<std::string> patterns;
  std::set<std::string> strays;
  for (const std::string& name : names) {
    const std::string& pattern = patterns.emplace_back(masked(name, "-:*"));
    if (!contains(pattern, "?")) continue;
    std::copy_if(listed.begin(), listed.end(), std::inserter(strays, strays.end()),
                 [&](const std::string& other) { return matches(pattern, other); });
  }
  for (const std::string& name : names) strays.erase(name);
  std::string filter = join(patterns, ":");
  for (const std::string& stray : strays) filter += (stray == *strays.begin() ? "-" : ":") + masked(stray, ":*");
  return filter;
}

bool is_disabled(std::string_view name) { return name.starts_with("DISABLED_") || contains(name, "/DISABLED_"); }

// "Suite." starts a suite, and each indented line under it is a test. Either may end in a "  # comment". A line with a
// space is the program's own output, unless it has that comment or directly follows a line of the listing.
std::vector<std::string> parse_test_listing(std::string_view listing, bool runs_disabled) {
  std::vector<std::string> names;
  std::string suite;
  bool follows_listing = false;
  for (const std::string& line : split(listing, '\n')) {
    const size_t comment = line.find("  #");
    const std::string word(trim(std::string_view(line).substr(0, comment)));
    const bool is_test = line.starts_with("  ");
    follows_listing = !word.empty() && (!contains(word, " ") || comment != line.npos || (is_test && follows_listing));
    if (!follows_listing) continue;
    if (!is_test) {
      suite = word.ends_with('.') ? word : "";
    } else if (!suite.empty() && (runs_disabled || !(is_disabled(suite) || is_disabled(word)))) {
      names.push_back(suite + word);
    }
  }
  return names;
}

}  // namespace

bool steers_a_framework(std::string_view variable) {
  constexpr std::string_view kBenchmark = "BENCHMARK_";  // A project's own variables may start so too.
  if (variable.starts_with(kBenchmark)) {
    return is_one_of(variable.substr(kBenchmark.size()), {"FILTER", "LIST_TESTS", "DRY_RUN", "MIN_WARMUP_TIME",
                                                          "ENABLE_RANDOM_INTERLEAVING", "FORMAT", "OUT"});
  }
  return variable.starts_with("GTEST_") || variable.starts_with("TESTBRIDGE_") ||
         is_one_of(variable, {"XML_OUTPUT_FILE", "TEST_PREMATURE_EXIT_FILE"});
}

std::string listing_arguments(SuiteKind kind) {
  return kind == SuiteKind::kGoogleTest ? " --gtest_list_tests" : " --benchmark_list_tests=true";
}

std::string running_arguments(SuiteKind kind, const std::vector<std::string>& names,
                              const std::vector<std::string>& listed) {
  if (kind == SuiteKind::kGoogleTest)
    return names.empty() ? "" : " " + shell_quote("--gtest_filter=" + test_filter(names, listed));
  return " --benchmark_min_time=0" + one_repetition_of(names);
}

// Many short samples from separate processes say more than a few long ones.
std::string timing_arguments(const std::string& command, const std::vector<std::string>& names) {
  return (contains(command, "--benchmark_min_time") ? "" : " --benchmark_min_time=0.02") + one_repetition_of(names);
}

std::string report_arguments(SuiteKind kind, const fs::path& file) {
  if (kind == SuiteKind::kGoogleTest) return " " + shell_quote("--gtest_output=json:" + file.string());
  return " --benchmark_out_format=json " + shell_quote("--benchmark_out=" + file.string());
}

std::vector<std::string> parse_listing(SuiteKind kind, const std::string& command, std::string_view listing) {
  std::vector<std::string> names =
      kind == SuiteKind::kGoogleTest ? parse_test_listing(listing, contains(command, "--gtest_also_run_disabled_tests"))
                                     : split(listing, '\n');
  std::unordered_set<std::string> seen;
  std::erase_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
  return names;
}

// Google Benchmark writes bare NaN, which no JSON parser takes. Inside a string, these quotes would be escaped.
std::optional<Outcome> reported_outcome(std::string_view report) {
  if (report.empty() || contains(report, R"("tests": 0,)")) return std::nullopt;
  if (contains(report, R"("error_occurred": true)")) return Outcome::kFailed;
  const bool is_skipped = contains(report, R"("result": "SKIPPED")") || contains(report, R"("skipped": true)");
  return is_skipped ? Outcome::kSkipped : Outcome::kPassed;
}

SuiteKind detect_kind(const fs::path& program, const std::string& command) {
  if (contains(command, " --gtest_") || contains(command, " '--gtest_")) return SuiteKind::kGoogleTest;
  if (contains(command, " --benchmark_") || contains(command, " '--benchmark_")) return SuiteKind::kGoogleBenchmark;
  if (!fs::is_regular_file(program)) return SuiteKind::kCommand;
  const std::string bytes = read_file(program);
  if (contains(bytes, "N7testing4TestE") || contains(bytes, "libgtest.so")) return SuiteKind::kGoogleTest;
  if (contains(bytes, "N9benchmark8internal") || contains(bytes, "libbenchmark.so")) return SuiteKind::kGoogleBenchmark;
  return SuiteKind::kCommand;
}

}  // namespace kerf::harness
