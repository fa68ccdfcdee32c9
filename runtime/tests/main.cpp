// Tells the harness where each test begins and ends, so that it knows whose kernels it is given, and keeps tests off
// the devices that they are not for.
#include <set>
#include <utility>

#include "runtime/capture.h"
#include "runtime/environment.h"
#include "runtime/tests/fixture.h"

namespace {

// These expect the decisions of a GPU's schedulers. Suites whose names start with "Cpu" expect a CPU's.
bool is_for_gpu(const testing::TestInfo& test) {
  static const std::set<std::string_view> kSuites = {
      "Controls",        "InnerOuterPersistent", "InnerPersistent", "Kerfc",     "LargeIndex", "MachineCode",
      "OuterPersistent", "PersistentBuffers",    "Pointwise",       "Reduction", "Transpose"};
  static const std::set<std::string_view> kTests = {"AlignedHalvesStayVectors", "AnOverrideReachesNoBranch",
                                                    "OtherSizesReuseAKernel", "SaysWhyItCuts",
                                                    "StatisticsAreFinishedWhereTheyAreReduced"};
  return kSuites.contains(test.test_suite_name()) || kTests.contains(test.name());
}

class DeviceMatcher : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& test) override {
    const std::string_view suite = test.test_suite_name();
    const std::string device = kerf::environment::device();
    const bool is_cpu = device.starts_with("cpu");
    if (suite.starts_with("Cpu") && device == "auto") {
      set_aside_ = std::exchange(kerf::test::device(), kerf::Device::open("cpu"));
    } else if (is_cpu ? is_for_gpu(test) : suite.starts_with("Cpu")) {
      GTEST_SKIP() << "it is not for " << device;
    }
  }

  void OnTestEnd(const testing::TestInfo&) override {
    if (set_aside_ != nullptr) kerf::test::device() = std::move(set_aside_);
  }

  std::shared_ptr<kerf::Device> set_aside_;
};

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
  testing::UnitTest::GetInstance()->listeners().Append(new DeviceMatcher);
  return RUN_ALL_TESTS();
}
