#include "harness/judge/coverage.h"

#include "harness/collect/run_format.h"
#include "harness/judge/timing_order.h"
#include "harness/system/error.h"
#include "harness/tests/sandbox.h"

namespace kerf::harness {
namespace {

class Sites : public Sandbox {
 protected:
  std::vector<Case> read(const std::vector<std::string>& events) const {
    std::string lines;
    for (const std::string& fields : events) lines += "{\"format\": 1, " + fields + "}\n";
    write_file(top_ / "records", lines);
    RecordReader reader(top_ / "records", SourceStore(top_ / "sources"));
    reader.poll();
    return reader.finished;
  }

  static std::string catalogue(const std::string& id, const std::vector<std::string>& texts) {
    std::vector<std::string> sites(texts);
    for (std::string& site : sites) site.insert(0, R"({"file": "a.cpp", "kind": "refusal", "text": ")").append("\"}");
    return R"("event": "catalogue", "id": ")" + id + R"(", "sites": [)" + join(sites, ", ") + "]";
  }

  static std::string reached(const std::string& id, const std::string& numbers) {
    return R"("event": "reached", "catalogue": ")" + id + R"(", "sites": [)" + numbers + "]";
  }

  const std::string kBegin = R"("event": "begin", "case": "a")";
  const std::string kPassed = R"("event": "end", "case": "a", "outcome": "passed")";
  const std::string kSkipped = R"("event": "end", "case": "a", "outcome": "skipped")";
};

std::vector<std::string> texts_of(const Coverage& coverage) {
  std::vector<std::string> texts;
  texts.reserve(coverage.uncovered.size());
  for (const Site& site : coverage.uncovered) texts.push_back(site.text);
  return texts;
}

TEST_F(Sites, AreCoveredByAnyCaseOfAnyProgram) {
  // The first case starts a second program between two calls of its own.
  const harness::Run run{.cases = read({catalogue("tests", {"a", "b", "c", "d", "e"}), kBegin, reached("tests", "0"),
                                        catalogue("tool", {"c", "f"}), reached("tool", "0"), reached("tests", "1"),
                                        kPassed, kBegin, reached("tests", "3"), kSkipped})};
  const Coverage coverage = find_coverage(run.cases);
  EXPECT_EQ(coverage.site_count, 6);
  EXPECT_EQ(texts_of(coverage), (std::vector<std::string>{"d", "e", "f"}));

  save_run(run, top_ / "run.json");
  const Comparison comparison({}, load_run(top_ / "run.json", SourceStore(top_ / "sources")), false);
  EXPECT_EQ(comparison.site_count, 6);
  EXPECT_EQ(texts_of({0, comparison.uncovered}), texts_of(coverage));
}

TEST_F(Sites, MustBeInACatalogueThatCameBefore) {
  EXPECT_THROW(read({kBegin, reached("tests", "0")}), Error);
  for (const char* number : {"1", "-1", "0.5", "\"a\""})
    EXPECT_THROW(read({catalogue("tests", {"a"}), kBegin, reached("tests", number)}), Error) << number;
}

TEST(TimingOrder, KindsOfChangeAndFamiliesTakeTurns) {
  const Kernel before{.decisions = {{"tile", "rows"}, {"unroll", "1"}}};
  const Kernel unrolled{.decisions = {{"tile", "rows"}, {"unroll", "2"}}};
  const Kernel retiled{.decisions = {{"tile", "flat"}, {"unroll", "1"}}};
  std::vector<CaseResult> cases;
  const auto add = [&](const std::string& name, const Kernel& after) {
    cases.push_back({.key = {.name = name}, .pairs = {{&before, &after}}});
  };
  for (int size = 0; size < 50; ++size) add("common/" + std::to_string(size), unrolled);
  add("rare/0", unrolled);
  add("common/retiled", retiled);
  std::vector<CaseResult*> order;
  order.reserve(cases.size());
  for (CaseResult& result : cases) order.push_back(&result);

  spread_over_changes(order);
  const std::set<CaseKey> first = keys_of({order.begin(), order.begin() + 3});
  EXPECT_TRUE(first.contains({.name = "rare/0"}));
  EXPECT_TRUE(first.contains({.name = "common/retiled"}));
  EXPECT_EQ(keys_of(order).size(), cases.size());
}

}  // namespace
}  // namespace kerf::harness
