#include "harness/tests/fake_compiler.h"

namespace kerf::harness {
namespace {

class Baselines : public FakeCompiler {
 protected:
  void SetUp() override {
    Sandbox::SetUp();
    start({{"norm/N=8", ""}, {"norm/N=16", "value=2 shared=64 width=4; kernel; value=3"}, {"sum/N=8", ""}},
          "devices = ['cpu']\n[baseline]\ndevices = ['emu:h100', 'cpu:avx2']\ndecisions = ['vector width']");
    shell("\"$KERF\" baseline update");
    commit();
  }

  std::string files() const { return shell("find baselines -type f | LC_ALL=C sort"); }
};

TEST_F(Baselines, HoldASortedLineForEachCaseInAFileForEachFamilyAndDevice) {
  EXPECT_EQ(files(),
            "baselines/cpu-avx2/norm.baseline\nbaselines/cpu-avx2/sum.baseline\n"
            "baselines/emu-h100/norm.baseline\nbaselines/emu-h100/sum.baseline\n");
  EXPECT_EQ(
      shell("sed -E 's/[0-9a-f]{8}/HASH/g' baselines/emu-h100/norm.baseline"),
      "norm/N=16  pointwise vector_width=4 <<<4x2,128,64>>> HASH + pointwise vector_width=4 <<<4x2,128,64>>> HASH\n"
      "norm/N=8  pointwise vector_width=8 <<<4x2,128>>> HASH\n");
  EXPECT_EQ(shell("cat ../builds"), (top_ / "repo/build").native() + "\n") << "the user's own build, and no other";
}

TEST_F(Baselines, IgnoreNamesToolkitsLineEndsAndThePlaceOfTheCheckout) {
  write("cases/norm/N=8", "pointer=renamed");
  shell(R"(sed -i 's/$/ \r/; 1s/^/\xef\xbb\xbf/' baselines/*/norm.baseline; rm -rf .git; cp -r . ../elsewhere)");
  const Result result = run("cd ../elsewhere/cases; TOOLKIT=v2 \"$KERF\" baseline check --prebuilt ../build");
  EXPECT_EQ(result.exit_status, 0) << result.output << result.errors;
  EXPECT_CONTAINS(result.output, "6 cases in 4 files");
  EXPECT_EQ(shell("wc -l <../builds"), "1\n");
}

TEST_F(Baselines, AreStaleAfterAnyChangeUntilUpdated) {
  for (const char* edit : {"value=2", "block=64", "width=2", "kernel", "outcome=skipped"}) {
    write("cases/norm/N=8", edit);
    const Result stale = call("baseline check");
    EXPECT_EQ(stale.exit_status, 1) << edit;
    EXPECT_CONTAINS(stale.output, "  - norm/N=8  pointwise vector_width=8");
  }
  EXPECT_EQ(shell("git status --porcelain baselines"), "");
  EXPECT_CONTAINS(call("baseline update --device emu:h100").output, "Wrote 1 file and removed 0");
  EXPECT_EQ(call("baseline check --device emu:h100").exit_status, 0);
  EXPECT_EQ(call("baseline check").exit_status, 1);
}

TEST_F(Baselines, UpdateRemovesWhatIsGoneAndNothingElse) {
  write("baselines/emu-h100/notes.txt", "mine");
  shell("mv cases/sum cases/mean");
  configure("devices = ['emu:a100']");
  EXPECT_CONTAINS(call("baseline check").output, "emu-a100/mean.baseline: it is missing");
  shell("\"$KERF\" baseline update; \"$KERF\" baseline check; grep index=i32 baselines/emu-a100/mean.baseline");
  EXPECT_EQ(files(),
            "baselines/emu-a100/mean.baseline\nbaselines/emu-a100/norm.baseline\nbaselines/emu-h100/notes.txt\n");
}

TEST_F(Baselines, UpdateResolvesARebase) {
  shell(R"(git checkout -q -b topic; echo value=7 >cases/norm/N=8; "$KERF" baseline update; git commit -qam Topic
    git checkout -q main; echo value=8 >cases/norm/N=16; "$KERF" baseline update; git commit -qam Main
    git checkout -q topic; ! git rebase main)");
  EXPECT_CONTAINS(call("baseline check").output, "it holds conflict markers");
  shell(R"("$KERF" baseline update; git add baselines; GIT_EDITOR=true git rebase --continue; "$KERF" baseline check)");
}

TEST_F(Baselines, PlayNoPartInAComparison) {
  write("cases/sum/N=8", "value=2");
  const Result result = kerf("compare", "--device emu:h100 --fail-on regression --filter sum --run-all");
  EXPECT_EQ(result.exit_status, 0) << result.errors;
  EXPECT_EQ(result.statuses, (Statuses{{"sum/N=8@emu:h100", "changed"}}));
}

TEST_F(Baselines, AreLeftAloneWhenKerfCannotTell) {
  write("cases/norm/N=8", "value=2");
  write("cases/sum/N=8", "outcome=failed");
  EXPECT_CANNOT_TELL(call("baseline update"), "sum/N=8 failed in suite 'bench' on emu:h100: out of memory");
  EXPECT_CANNOT_TELL(call("baseline update --prebuilt absent"), "absent does not exist");
  EXPECT_CANNOT_TELL(call("baseline"), "update");
  shell("rm cases/*/*");
  EXPECT_CANNOT_TELL(call("baseline update"), "no kernel");
  write("broken", "");
  EXPECT_CANNOT_TELL(call("baseline update"), "the build failed");
  configure("devices = ['cpu']");
  EXPECT_CANNOT_TELL(call("baseline update"), "what 'cpu' compiles to depends on the host");
  configure("[baseline]\nsuites = ['tests']");
  EXPECT_CANNOT_TELL(call("baseline update"), "no suite is named 'tests'");
  EXPECT_EQ(shell("git status --porcelain baselines"), "");
}

}  // namespace
}  // namespace kerf::harness
