// Where a call's outputs go: to memory that the executor keeps, or to the caller's.
#include "runtime/tests/calls.h"

namespace kerf::test {
namespace {

constexpr const char* kTransposed = "input x: f32[M, N]\ny = permute(x, [1, 0]) * 2\noutput y";

class Outputs : public BothForms {
 protected:
  KeptOutputs call(const Tensor& x) { return executor_.call(std::array{x.view()}, {}); }
  void call(const Tensor& x, const Tensor& y) { executor_.call(std::array{x.view()}, {}, std::array{y.view()}); }
  int allocations() const { return executor_.last_call().allocations; }

  Executor executor_ = executor_for(kTransposed, GetParam());
};

TEST_P(Outputs, KeptOnesFollowAChangeOfShape) {
  const DevicePointer first = call(counting(Layout::dense({40, 40})))->at(0).address();
  for (const Layout& layout : {Layout::dense({40, 24}), Layout::dense({0, 1}), Layout{{6, 40}, {1, 8}}}) {
    const Tensor x = counting(layout);
    const KeptOutputs y = call(x);
    EXPECT_EQ(y->at(0).address(), first);
    EXPECT_EQ(y->at(0).strides, Layout::dense({layout.shape[1], layout.shape[0]}).strides);
    EXPECT_EQ(mismatch(executor_, download(x), y->at(0)), "");
  }
  call(counting(Layout::dense({41, 40})));
  EXPECT_EQ(allocations(), 1);
}

TEST_P(Outputs, NoneThatIsHeldIsOverwritten) {
  std::vector<Tensor> inputs;
  std::vector<KeptOutputs> sets;
  std::vector<Tensor> singles;
  for (int at = 0; at < 5; ++at) {
    inputs.push_back(counting(Layout::dense({8, 8}), 0, DType::kF32, at));
    sets.push_back(call(inputs.back()));
    singles.push_back(call(inputs.back())->at(0));
  }
  for (size_t at = 0; at < inputs.size(); ++at) {
    EXPECT_EQ(mismatch(executor_, download(inputs[at]), sets[at]->at(0)), "");
    EXPECT_EQ(mismatch(executor_, download(inputs[at]), singles[at]), "");
  }
}

TEST_P(Outputs, FeedingOneBackSettlesOnTwoBuffers) {
  KeptOutputs y = call(counting(Layout::dense({8, 8})));
  for (int turn = 0; turn < 5; ++turn) {
    y = call(y->at(0));
    EXPECT_EQ(allocations(), turn == 0 ? 1 : 0);
  }
  EXPECT_EQ(download(y->at(0)).values[1].real, 64);
}

TEST_P(Outputs, TheCallersMayHaveAnyLayout) {
  const Tensor x = counting(Layout::dense({8, 12}));
  const std::vector<std::pair<Layout, int>> placements = {
      {Layout::dense({12, 8}), 0}, {Layout::dense({12, 8}), 1}, {{{12, 8}, {1, 12}}, 0}, {{{12, 8}, {-20, 2}}, 0}};
  for (const auto& [layout, offset] : placements) {
    const Tensor y = counting(layout, offset);
    call(x, y);
    EXPECT_EQ(mismatch(executor_, download(x), y), "");
    call(x, y);
    EXPECT_EQ(allocations(), 0);
  }
}

TEST_P(Outputs, TheCallersMayOverlapAnInput) {
  const Tensor x = counting(Layout::dense({96, 96}));
  const HostTensor before = download(x);
  // The same layouts, apart: only the addresses tell the two calls apart.
  call(x, counting(Layout::dense({96, 96})));
  call(x, x);
  EXPECT_EQ(mismatch(executor_, before, x), "");
}

TEST_P(Outputs, WrongOnesAreRefusedBeforeAnythingIsWritten) {
  Executor executor = executor_for("input x: f32[N]\ny = x + 1\nz = x + 2\nupdate x = x * 2\noutput y, z", GetParam());
  const auto fresh = [] { return counting(Layout::dense({8})); };
  const Tensor x = fresh();
  const Tensor y = fresh();
  const auto error = [&](const Tensor& z) {
    return error_of([&] { executor.call(std::array{x.view()}, {}, std::array{y.view(), z.view()}); });
  };
  EXPECT_THAT(error(y), HasSubstr("output 'z' must not overlap output 'y'"));
  EXPECT_THAT(error(x), HasSubstr("input 'x' is updated, so it must not overlap output 'z'"));
  EXPECT_THAT(error(counting(Layout::dense({9}))), HasSubstr("output 'z' has shape [8] in this call"));
  EXPECT_THAT(error(counting({{8}, {0}})), HasSubstr("the elements of output 'z' must not overlap"));
  EXPECT_THAT(error(counting(Layout::dense({8}), 0, DType::kI32)), HasSubstr("is declared f32, not i32"));
  EXPECT_THAT(error_of([&] { executor.call(std::array{x.view()}, {}, {}); }), HasSubstr("has 2 outputs, not 0"));
  EXPECT_EQ(download(x).values[3].real, 3);
  EXPECT_EQ(download(y).values[3].real, 3);
  EXPECT_EQ(error(fresh()), "(no error)");
  EXPECT_EQ(download(x).values[3].real, 6);
  EXPECT_EQ(download(y).values[3].real, 4);
}

KERF_IN_BOTH_FORMS(Outputs);

}  // namespace
}  // namespace kerf::test
