// kerf diff on the files that Google Benchmark writes.

#include <fmt/core.h>

#include "harness/tests/sandbox.h"

namespace kerf::harness {
namespace {

std::string row(const std::string& name, const std::string& fields) {
  return fmt::format(R"({{"name": "{0}", "run_name": "{0}", {1}}})", name, fields);
}

std::string repetitions(const std::string& name, double time, const std::string& unit = "ns",
                        const std::string& more = "", int count = 10) {
  std::vector<std::string> rows(count);
  for (int i = 0; i < count; ++i) {
    rows[i] = row(name, fmt::format(R"("run_type": "iteration", "real_time": {}, "cpu_time": 1, "time_unit": "{}"{})",
                                    time * (1 + 0.001 * i), unit, more));
  }
  return join(rows, ",\n");
}

std::string aggregate(const std::string& name, const std::string& kind, const std::string& fields) {
  return fmt::format(
      R"({{"name": "{0}_{1}", "run_name": "{0}", "run_type": "aggregate", "aggregate_name": "{1}", {2}}})", name, kind,
      fields);
}

class BenchmarkFiles : public Sandbox {
 protected:
  void write_file_of(const std::string& path, const std::vector<std::string>& rows,
                     const std::string& context = R"("num_cpus": 2)") const {
    write(path, fmt::format("{{\"context\": {{{}, \"caches\": [{{\"level\": 1}}]}},\n\"benchmarks\": [\n{}\n]}}\n",
                            context, join(rows, ",\n")));
  }

  Result diff(const std::string& arguments = "") const { return kerf("diff", "a.json b.json " + arguments); }
};

TEST_F(BenchmarkFiles, GivesEachBenchmarkItsVerdict) {
  const std::string no_time = R"("run_type": "iteration", "real_time": 0, "time_unit": "ns", )";
  write_file_of("a.json", {repetitions("slower", 1.8), repetitions("faster", 5, "s"), repetitions("units", 2, "ms"),
                           repetitions("skips", 1e9), repetitions("errs", 1), repetitions("once", 1, "ns", "", 1)});
  write_file_of("b.json", {repetitions("units", 2000, "us"), repetitions("slower", 2.2), repetitions("faster", 1, "s"),
                           row("skips", no_time + R"("skipped": true)"), repetitions("once", 1, "ns", "", 1),
                           row("errs", no_time + R"("error_occurred": true, "error_message": "no memory")"),
                           repetitions("new", 1)});
  const Result result = diff();
  EXPECT_EQ(result.exit_status, 1);
  EXPECT_EQ(result.performances, (Statuses{{"slower", "regressed"},
                                           {"faster", "improved"},
                                           {"units", "same"},
                                           {"once", "undecided"},
                                           {"skips", "undecided"},
                                           {"errs", "undecided"},
                                           {"new", "undecided"}}));
  EXPECT_EQ(result.statuses.at("skips"), "removed");
  EXPECT_EQ(result.statuses.at("errs"), "failed");
  for (const char* finding : {"regressed in 1 (measured)", "undecided in 4", "1.81 -> 2.21 ns measured", "+22.2% (",
                              "no memory", "too few samples"}) {
    EXPECT_CONTAINS(result.output, finding);
  }
  EXPECT_CONTAINS(result.output, "-29.7% measured") << "the fourth root of 2.2 / 1.8 x 1 / 5: the shared cases only";
}

TEST_F(BenchmarkFiles, ReadsWhatIsNotQuiteJson) {
  const std::string odd = R"(, "rate": NaN, "low": -Infinity, "real_time": 1e9, "label": "NaN \" )"
                          "\x01\xff\"";
  const std::vector<std::string> aggregates = {
      aggregate("b", "cv", R"("aggregate_unit": "percentage", "real_time": 0.5, "time_unit": "ns")"),
      aggregate("b", "mean", R"("real_time": 900, "time_unit": "ns")"),
      aggregate("family", "BigO", R"("real_coefficient": 3, "big_o": "N", "time_unit": "ns")"),
      aggregate("family", "RMS", R"("rms": 0.1)")};
  write_file_of("a.json", {repetitions("b", 7)});
  write_file_of("b.json", {repetitions("b", 7, "ns", odd), row("b", R"("real_time": NaN, "time_unit": "ns")"),
                           join(aggregates, ",")});
  const Result result = diff();
  EXPECT_EQ(result.exit_status, 0) << result.errors;
  EXPECT_EQ(result.performances, (Statuses{{"b", "same"}}));
  EXPECT_CONTAINS(result.summary, R"("samples":[10,10])");

  write_file_of("b.json", aggregates);
  EXPECT_CONTAINS(diff().output, "undecided: a file holds only aggregates");
}

TEST_F(BenchmarkFiles, WhatNeitherSideTimedIsUndecided) {
  const std::vector<std::string> rows = {repetitions("runs", 1), row("skips", R"("skipped": true)"),
                                         row("errs", R"("error_occurred": true)")};
  write_file_of("a.json", rows);
  write_file_of("b.json", rows);
  const Result result = diff();
  EXPECT_EQ(result.exit_status, 0);
  EXPECT_EQ(result.performances, (Statuses{{"runs", "same"}, {"skips", "undecided"}, {"errs", "undecided"}}));
}

TEST_F(BenchmarkFiles, ThreadsAreNotComparedAcrossTheVersionThatChangedThem) {
  const std::vector<std::string> rows = {repetitions("one", 1), repetitions("many", 1, "ns", R"(, "threads": 4)")};
  write_file_of("a.json", rows, R"("library_version": "v1.8.5")");
  write_file_of("b.json", rows, R"("library_version": "v1.10.0")");
  EXPECT_EQ(diff().performances, (Statuses{{"one", "same"}, {"many", "undecided"}}));
}

TEST_F(BenchmarkFiles, EstimatesStayEstimates) {
  const std::string context = R"("time_source": "estimated", "device": "emu:h100")";
  write_file_of("a.json", {repetitions("k", 10, "us", R"(, "label": "estimated: pointwise")", 1)}, context);
  write_file_of("b.json", {repetitions("k", 11, "us", R"(, "label": "estimated: pointwise")", 1)}, context);
  const Result result = diff();
  EXPECT_EQ(result.performances, (Statuses{{"k@emu:h100", "regressed"}}));
  EXPECT_CONTAINS(result.summary, R"("time_source":"estimated")");
}

TEST_F(BenchmarkFiles, TheCurrentFolderSetsTheGate) {
  write_file_of("a.json", {repetitions("b", 100)});
  write_file_of("b.json", {repetitions("b", 110)});
  EXPECT_EQ(diff("--fail-on regression").exit_status, 1);
  write("kerf.toml", "[gate]\nmeasured = 0.2");
  EXPECT_EQ(diff().exit_status, 0);
}

TEST_F(BenchmarkFiles, RefusesWhatItCannotTrust) {
  write_file_of("a.json", {repetitions("b", 1)});
  EXPECT_CANNOT_TELL(diff(), "b.json does not exist");
  EXPECT_CANNOT_TELL(kerf("diff", "a.json ."), "give two of a kind");
  shell("head -c 300 a.json >b.json");
  EXPECT_CANNOT_TELL(diff(), "cut short");
  write("b.json", "");
  EXPECT_CANNOT_TELL(diff(), "it is empty");
  write("b.json", "[[{}]]");
  EXPECT_CANNOT_TELL(diff(), "no list of \"benchmarks\"");
  write_file_of("b.json", {row("b", R"("iterations": 1,000,000)")});
  EXPECT_CANNOT_TELL(diff(), "line 3");
  write_file_of("b.json", {repetitions("b", 1)}, R"("dry_run": "true")");
  EXPECT_CANNOT_TELL(diff(), "dry run");
  write_file_of("b.json", {repetitions("b", 1, "weeks")});
  EXPECT_CANNOT_TELL(diff(), "time unit 'weeks'");
  write_file_of("b.json", {repetitions("other", 1)});
  EXPECT_CANNOT_TELL(diff(), "no benchmark that both sides have");
  write_file_of("b.json", {repetitions("b", 0)});
  EXPECT_CANNOT_TELL(diff(), "nothing to compare");
}

}  // namespace
}  // namespace kerf::harness
