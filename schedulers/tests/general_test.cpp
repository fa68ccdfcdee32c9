// General kernels: compiled once, ahead of any call, for every size, stride and alignment.
#include <set>

#include "runtime/check/values.h"
#include "runtime/tests/calls.h"

namespace kerf::test {
namespace {

class General : public testing::Test {
 protected:
  // Checks the values of each call, and that it was fused into at most `kernels` that are known ahead.
  void check_calls(const std::string& text, size_t kernels, const std::vector<std::string>& calls) {
    Executor executor = executor_for(text, 0);
    const Graph& graph = executor.graph();
    std::set<std::string> ahead;
    for (const PlannedKernel& kernel : all_general_kernels(graph, target())) ahead.insert(kernel.source.key);
    for (const std::string& words : calls) {
      SCOPED_TRACE(words);
      const CallSpec spec = parse_call_words(graph, words);
      const HostCall call = call_from_host(executor, spec);
      EXPECT_THAT(kerf::check::against_reference(graph, call, std::nullopt), testing::IsEmpty());
      EXPECT_LE(call.plan->kernels.size(), kernels);
      for (const PlannedKernel& kernel : call.plan->kernels) {
        EXPECT_TRUE(ahead.contains(kernel.source.key)) << kernel.source.text;
        tilings_.insert(kernel.scheduled.decisions[0].value);
      }
    }
  }

  std::set<std::string> tilings_;
};

TEST_F(General, EveryTilingOfASort) {
  check_calls("input x: f32[M, N]\ny = sort(x * 2)\nat = argsort(x * 2)\noutput y, at", 1,
              {"M=1 N=1", "M=0 N=7", "M=3 N=0", "M=9 N=256 x.offset=1", "M=7 N=300 x.strides=1,7", "M=1 N=9001"});
  EXPECT_EQ(tilings_.size(), target().cpu ? 1 : 3);
  check_calls("input x: f32[N]\ny = cumsum(sort(x), 0) + argsort(x, 0, true)\nbest = topk(x, 2)\noutput y, best", 5,
              {"N=40"});
}

TEST_F(General, EveryTilingOfANormalisation) {
  check_calls("input x: f32[M, N]\ny = softmax(x)\noutput y", 1,
              {"M=1 N=1", "M=0 N=7", "M=300 N=3", "M=600 N=33 x.offset=1", "M=3 N=100", "M=1 N=100001",
               "M=9 N=50 x.strides=0,-2", "M=100 N=40 x.strides=1,100", "M=5 N=64", "M=9 N=12000 x.strides=1,9"});
  EXPECT_EQ(tilings_.size(), target().cpu ? 4 : 6);
}

TEST_F(General, PointwiseOnAnyStrides) {
  check_calls("input x: f16[M, N]\ninput b: f16[N]\ny = relu(x + b)\noutput y", 1,
              {"M=1 N=1", "M=5 N=0", "M=33 N=33", "M=70 N=19 x.strides=1,70 b.strides=3", "M=4 N=9 x.strides=-9,1",
               "M=21 N=1", "M=21 N=3 x.strides=5,1"});
  EXPECT_EQ(tilings_.size(), target().cpu ? 3 : 2);
}

TEST_F(General, AnAxisMayBeEmpty) {
  check_calls(
      "input x: f32[M, N]\ninput w: f32[M]\ny = x * unsqueeze(w, 1)\nz = w + 1\ns = sum(x, [1])\noutput y, z, s", 2,
      {"M=3 N=0", "M=0 N=3", "M=2 N=2"});
  check_calls("input past: f32[H, P]\ninput new: f32[H, 1]\ny = concat([past, new], 1)\noutput y", 1,
              {"H=3 P=0", "H=3 P=1", "H=1 P=20"});
  check_calls("input x: f32[M, N]\ninput w: f32[M]\nd = exp(tanh(erf(w)))\ny = x * unsqueeze(d, 1)\noutput y, d", 2,
              {"M=3 N=0", "M=3 N=2"});
  check_calls("input x: bool[M, N]\nsome = any(x, [1])\nevery = all(x, [1])\noutput some, every", 1,
              {"M=3 N=0", "M=40 N=2"});
}

TEST_F(General, AReshapeOfNothingSaysNothingOfItsExtents) {
  check_calls("input x: f32[M, N]\ninput y: f32[M, K]\ns = sum(reshape(x, [M, K]) + y, [0])\noutput s", 1,
              {"M=0 N=3 K=5", "M=2 N=3 K=3"});
}

TEST_F(General, WhatOnlyHoldsForLargeSizesIsNotAssumed) {
  check_calls("input x: f32[N]\ny = slice(pad(x, 0, 0, 8, 7), 0, 0, 6)\noutput y", 1, {"N=0", "N=2", "N=100"});
}

TEST_F(General, GroupsThatDivideTheChannelsSplitTheirAxis) {
  check_calls("input x: f32[B, C, L]\ninput w: f32[C]\ny = group_norm(x, 4, w)\noutput y", 1,
              {"B=1 C=4 L=1", "B=2 C=12 L=20"});
}

}  // namespace
}  // namespace kerf::test
