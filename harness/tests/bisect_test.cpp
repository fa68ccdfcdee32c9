#include "harness/judge/bisection.h"
#include "harness/tests/fake_compiler.h"

namespace kerf::harness {
namespace {

class Bisect : public FakeCompiler {
 protected:
  void SetUp() override {
    Sandbox::SetUp();
    start({{"a", ""}, {"b", ""}});
    shell("git tag good");
  }

  // Commits what the shell line does, and returns the line by which `kerf bisect` would name that commit.
  std::string step(const std::string& line) const {
    shell(line);
    commit();
    return "The first bad commit is " + shell("git log -1 --format='%H %s'");
  }

  std::string bisect(const std::string& arguments = "") const {
    const Result result = kerf("bisect", "--good good " + arguments);
    EXPECT_EQ(result.exit_status, 0) << result.errors;
    return last_lines(result.output, 1) + "\n";
  }
};

TEST_F(Bisect, FindsTheChangeOrTheSlowdownPastBrokenCommitsAndPassingChanges) {
  step("echo value=9 time=900 >cases/b");
  step("touch broken");
  step("rm broken");
  const std::string change = step("echo value=2 >cases/a");
  step("echo 'not toml' >>kerf.toml");
  step("git checkout good kerf.toml cases/b");
  const std::string slowdown = step("echo value=3 time=130 >cases/a");
  step("echo \"[[accept]]\ncases = 'a'\nlimit = 2\nreason = 'Exact'\" >accepted-regressions.toml");
  write("cases/b", "value=5");
  EXPECT_EQ(bisect(), change);
  EXPECT_EQ(bisect("--fail-on regression"), slowdown);
  EXPECT_EQ(run("true").performances, (Statuses{{"a", "regressed"}, {"b", "same"}}));
  EXPECT_EQ(shell("git status --porcelain; git branch --show-current"), " M cases/b\nmain\n");
  EXPECT_CANNOT_TELL(kerf("bisect", "--good good --filter b"), "there is nothing to find");
}

TEST_F(Bisect, NamesAllSuspectsWhenBrokenCommitsHideTheOne) {
  step("true");
  step("touch broken; echo value=2 >cases/a");
  step("rm broken");
  step("true");
  const Result result = kerf("bisect", "--good good");
  EXPECT_EQ(result.exit_status, 2);
  EXPECT_CONTAINS(result.output, "Step (the build of the head failed: it exited with status 1)");
  EXPECT_TRUE(result.output.ends_with("these:\n" + shell("git log -2 --abbrev=8 --format='  %h %s' HEAD^")));
}

TEST_F(Bisect, EntersAMergedBranch) {
  step("git checkout -q -b topic; touch one");
  const std::string added = step("touch cases/new");
  const std::string failure = step("echo outcome=failed >cases/a");
  step("git checkout -q main; touch two");
  step("git merge -q --no-edit topic");
  EXPECT_EQ(bisect("--filter new"), added);
  EXPECT_EQ(bisect("--fail-on regression"), failure);
  EXPECT_CONTAINS(kerf("bisect", "--good good").output, "It accounts for 1 of 2 cases");
  EXPECT_CANNOT_TELL(kerf("bisect", "--good HEAD --bad topic"), "is no ancestor of the head");
}

TEST(FindFirst, TakesFewStepsEvenAcrossALongBrokenStretch) {
  constexpr size_t kCommits = 128;
  History history{std::vector<Commit>(kCommits), std::vector<std::vector<size_t>>(kCommits)};
  for (size_t i = 0; i + 1 < kCommits; ++i) history.parents[i] = {i + 1};
  for (const size_t culprit : {0, 1, 30, 100, 127}) {
    for (const bool has_broken : {false, true}) {
      size_t steps = 0;
      const auto examine = [&](size_t commit) {
        ++steps;
        if (has_broken && commit > 40 && commit < 90) return Symptom::kUnknown;
        return commit <= culprit ? Symptom::kPresent : Symptom::kAbsent;
      };
      EXPECT_EQ(find_first(history, examine), std::vector<size_t>{culprit});
      EXPECT_LE(steps, has_broken ? 12 : 7) << culprit;
    }
  }
}

}  // namespace
}  // namespace kerf::harness
