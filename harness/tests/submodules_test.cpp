#include "harness/tests/sandbox.h"

namespace kerf::harness {
namespace {

// The suite dumps kernels/, where lib is a submodule, and lib/inner one of that.
class Submodules : public Sandbox {
 protected:
  void SetUp() override {
    Sandbox::SetUp();
    write("../inner/k.cpp", "int k() { return 1; }");
    write("../lib/k.cpp", "int k() { return 2; }");
    write("kerf.toml", "[[suite]]\nname = 'dump'\nkind = 'command'\ncommand = 'cp -r kernels/* \"$KERF_DUMP\"'\n");
    shell(R"(git config --global protocol.file.allow always
      for folder in inner lib repo; do git init -q -b main "../$folder"; done
      cd ../inner; git add -A; git commit -qm One
      cd ../lib; git submodule -q add ../inner inner; git add -A; git commit -qm One
      cd ../repo; git submodule -q add ../lib kernels/lib; git submodule -q update --init --recursive)");
    commit();
  }

  Statuses compare(const std::string& arguments) const { return kerf("compare", arguments).statuses; }
};

TEST_F(Submodules, EachSideGetsItsOwnCommitAndTheHeadItsEdits) {
  write("kernels/lib/inner/k.cpp", "int k() { return 3; }");
  write("kernels/lib/new/k.cpp", "int k() { return 4; }");
  const Statuses edited = {{"lib", "identical"}, {"lib/inner", "changed"}, {"lib/new", "added"}};
  const std::string state = "find . -type f -printf '%p %s %T@\\n' | sort";
  const std::string before = shell(state);
  EXPECT_EQ(compare("--base HEAD"), edited);
  EXPECT_EQ(shell(state), before);

  shell("for folder in kernels/lib/inner kernels/lib .; do git -C $folder add -A; git -C $folder commit -qm Two; done");
  EXPECT_EQ(compare(""), edited);
  // Git keeps the objects of a submodule that is not checked out.
  shell("git submodule -q deinit --force kernels/lib; rm -r ../cache");
  EXPECT_EQ(compare(""), edited);
}

TEST_F(Submodules, OneThatWasNeverFetchedIsRefusedByName) {
  shell("git clone -q ../repo ../clone");
  const std::string in_clone = R"(cd ../clone; "$KERF" compare --base HEAD)";
  EXPECT_CANNOT_TELL(run(in_clone), "kernels/lib is a submodule");
  shell("git -C ../clone submodule -q update --init");
  EXPECT_CANNOT_TELL(run(in_clone), "kernels/lib/inner is a submodule");
}

}  // namespace
}  // namespace kerf::harness
