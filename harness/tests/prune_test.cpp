#include "harness/collect/prune.h"

#include "harness/system/error.h"
#include "harness/tests/fake_compiler.h"

namespace kerf::harness {
namespace {

class Prune : public FakeCompiler {
 protected:
  // 256 KiB that no file system can compress.
  void add_file(const std::string& path, int days_old) const {
    shell("f='../cache/" + path + "'; mkdir -p \"${f%/*}\"; head -c 256K /dev/urandom >\"$f\"; touch -d '" +
          std::to_string(days_old) + " days ago' \"$f\"");
  }
  std::string entries() const { return shell("cd ../cache; find . -mindepth 2 ! -type d | cut -c3- | LC_ALL=C sort"); }
};

TEST_F(Prune, RemovesWhatWasUsedLongestAgo) {
  add_file("kernels/aaaaaaaaaaaa", 9);
  add_file("kernels/bbbbbbbbbbbb.so", 8);
  add_file("ptxas/cccccccccccc.log", 7);
  add_file("runs/dddddddddddd.json", 1);
  shell("touch -a ../cache/kernels/aaaaaaaaaaaa");
  EXPECT_CONTAINS(call("prune").output, "Removed 0 bytes");
  EXPECT_EQ(call("prune --limit 600K").exit_status, 0);
  EXPECT_EQ(entries(), "kernels/aaaaaaaaaaaa\nruns/dddddddddddd.json\n");
}

TEST_F(Prune, TouchesNothingButItsOwn) {
  const std::string others =
      "cuda-13.0/bin/ptxas\nkernels/aaaaaaaaaaaa.123.partial\npython/lint/bin/python\nsources/thesis.tex\n";
  for (const std::string& path : split(others, '\n')) add_file(path, 0);
  add_file("kernels/bbbbbbbbbbbb.123.partial", 2);
  add_file("checkouts/cccccccccccc/head/build/program", 0);
  write("dddddddddddd", "the user's");
  shell(R"(cd ../cache; ln -s "$TOP/repo" checkouts/cccccccccccc/link; ln -s "$TOP/repo" checkouts/eeeeeeeeeeee
    ln -s "$TOP/repo" runs; "$KERF" prune --limit 0; rm -f checkouts/eeeeeeeeeeee)");
  EXPECT_EQ(entries(), others);
  EXPECT_EQ(shell("cat dddddddddddd"), "the user's");
}

TEST_F(Prune, AComparisonKeepsTheLimitAndSurvivesALossOfAnyPart) {
  start({{"a", ""}});
  write("cases/a", "value=2");
  add_file("kernels/aaaaaaaaaaaa", 1);
  const std::string summary = kerf("compare").summary;
  EXPECT_CONTAINS(entries(), "kernels/aaaaaaaaaaaa");
  shell("rm -r ../cache/sources");
  EXPECT_EQ(run("KERF_CACHE_LIMIT=0 \"$KERF\" compare -o ../out").summary, summary);
  EXPECT_EQ(entries(), "");
  EXPECT_EQ(kerf("compare").summary, summary);
  EXPECT_CANNOT_TELL(run("KERF_CACHE_LIMIT=lots \"$KERF\" compare"), "KERF_CACHE_LIMIT is 'lots', which is no size");
}

TEST_F(Prune, NothingIsTakenFromAComparisonThatIsRunning) {
  start({{"a", ""}});
  shell("git clone -q . ../second; echo value=3 >../second/cases/a");
  // The head's kernels are stored by the time that it is profiled. There it waits.
  write("cases/a", R"(value=2; [ $KERF_MODE != profile ] || { touch "$TOP/paused"; flock "$TOP/hold" true; })");
  const Result result = run(R"(export KERF_CACHE_LIMIT=0; exec 8>../hold; flock 8
    "$KERF" compare -o ../out 8>&- & first=$!
    until [ -e ../paused ] || ! kill -0 $first; do sleep 0.02; done
    (cd ../second; "$KERF" compare -o ../other; echo "second: $?")
    "$KERF" prune 2>../prune.log 8>&- & pruning=$!
    until grep -qs waiting ../prune.log || ! kill -0 $pruning; do sleep 0.02; done
    ls ../cache/checkouts | wc -l | sed 's/^/checkouts: /'; exec 8>&-; wait $pruning; wait $first)");
  EXPECT_EQ(result.exit_status, 1) << result.errors;
  EXPECT_EQ(result.statuses, (Statuses{{"a", "changed"}}));
  EXPECT_CONTAINS(result.output, "second: 1\ncheckouts: 2\n");
  EXPECT_EQ(entries(), "");
}

TEST(Sizes, AreReadAsPeopleWriteThem) {
  for (const char* text : {"1536K", "1.5M", "1.5 MiB", " 1.5mb ", "1572864", "1572864B"})
    EXPECT_EQ(parse_size(text, "it"), 1'572'864) << text;
  for (const char* text : {"", "G", "-1", "1,5G", "5 gigs", "nan", "inf", "1e30"})
    EXPECT_THROW(parse_size(text, "it"), Error) << text;
  EXPECT_EQ(size_text(1'572'864), "1.5 MiB");
}

}  // namespace
}  // namespace kerf::harness
