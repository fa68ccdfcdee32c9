// Tells the harness where each test begins and ends, so that it knows whose kernels it is given.
#include "runtime/capture.h"
#include "runtime/tests/fixture.h"

namespace {

class CaseRecorder : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& test) override {
    kerf::begin_case(std::string(test.test_suite_name()) + "." + test.name());
  }

  void OnTestEnd(const testing::TestInfo& test) override {
    const testing::TestResult& result = *test.result();
    // A kernel's fault stays with its context, and must not fail the tests that follow.
    if (result.Failed()) kerf::test::device().reset();
    std::string message;
    for (int part = 0; part < result.total_part_count() && message.empty(); ++part)
      message = result.GetTestPartResult(part).summary();
    kerf::end_case(result.Failed()    ? kerf::Outcome::kFailed
                   : result.Skipped() ? kerf::Outcome::kSkipped
                                      : kerf::Outcome::kPassed,
                   message);
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new CaseRecorder);
  return RUN_ALL_TESTS();
}
