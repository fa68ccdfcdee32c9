// Vectors for accesses that go backward or are interleaved.
#include "tests/fixture/fixture.h"

namespace kerf::test {
namespace {

// The values are right, and on a GPU none of `x`, `y` and `z` is accessed element by element.
void expect_vectors(const std::string& text, const std::string& call) {
  const Outcome outcome = Fusion(text).check(call);
  if (target().cpu) return;
  const std::string& source = outcome.kernel().source.text;
  const std::string body = source.substr(source.find("__global__"));
  EXPECT_THAT(body, testing::AllOf(HasSubstr("load<"), HasSubstr("store<")));
  EXPECT_THAT(body, Not(testing::ContainsRegex("[ (][xyz]\\[")));
}

TEST(Reorder, FlippedLoadsOfEveryWidth) {
  for (const char* type : {"bool", "u8", "bf16", "f32", "i64"})
    expect_vectors(fmt::format("input x: {}[M, N]\ny = flip(x, 1)\noutput y", type), "M=16 N=512");
}

TEST(Reorder, FlippedStores) {
  expect_vectors("input x: f16[M, N]\ny = x * 2\nz = flip(y + 1, 1)\noutput y, z", "M=16 N=512");
}

TEST(Reorder, AFlippedRowIsHeld) {
  for (const char* type : {"u8", "f16", "f64"}) {
    expect_vectors(fmt::format("input x: {}[M, N]\ny = softmax(flip(x, 1) / 4)\noutput y", type), "M=4 N=4096");
  }
}

TEST(Reorder, MasksGoBackwardToo) {
  expect_vectors("input x: f32[M, N]\ny = flip(pad(x, 1, 4, 124, 7), 1)\noutput y", "M=16 N=896");
  expect_vectors("input x: f32[M, N]\ny = concat([flip(x, 1), x], 1)\noutput y", "M=16 N=512");
}

TEST(Reorder, OddAndMisalignedFlips) {
  Fusion fusion("input x: i16[M, N]\ny = flip(pad(x, 1, 1, 2), 1)\nz = flip(y, 1) * 3\noutput y, z");
  for (const char* call : {"M=3 N=301", "M=3 N=256 x.offset=1", "M=7 N=1", "M=2 N=64 x.strides=64,-1"})
    fusion.check(call);
}

TEST(Reorder, InterleavedChannels) {
  expect_vectors("input x: u8[B, P, 3]\ny = cast(permute(flip(x, 2), [0, 2, 1]), f16)\noutput y", "B=2 P=1024");
  expect_vectors("input x: u8[H, W, 4]\ny = permute(flip(x, 1), [2, 0, 1])\noutput y", "H=4 W=512");
  expect_vectors("input x: f16[B, 3, P]\ny = cast(permute(x, [0, 2, 1]) * 99, u8)\noutput y", "B=2 P=1024");
}

}  // namespace
}  // namespace kerf::test
