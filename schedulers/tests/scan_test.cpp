#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

std::string scan_text(int axis, std::string_view type = "f32", std::string_view op = "cumsum") {
  return fmt::format("input x: {}[M, N]\ny = {}(x, {})\noutput y", type, op, axis);
}

// The factors stay near 1, and the extremes keep changing.
std::string every_scan(int axis, std::string_view type) {
  return fmt::format(
      "input x: {1}[M, N]\ntrend = cast(unsqueeze(iota(M), 1) + iota(N), {1})\ns = cumsum(x, {0})\n"
      "p = cumprod(where(x > 0, 1, -1), {0})\nhigh = cummax(x + trend, {0})\nlow = cummin(x - trend, {0})\n"
      "output s, p, high, low",
      axis, type);
}

TEST(Scans, OfEveryKindAndType) {
  for (const int axis : {0, 1}) {
    for (const char* type : {"f64", "f32", "f16", "i32"}) check(every_scan(axis, type), sizes(37, 44));
    check(fmt::format("input x: bool[M, N]\nn = cumsum(x, {0})\nseen = cummax(x, {0})\noutput n, seen", axis),
          sizes(9, 70));
  }
}

TEST(Scans, RowsOfAnyLength) {
  Fusion fusion(scan_text(1));
  for (const int length : {0, 1, 2, 3, 8, 31, 33, 128, 1000, 4097, 20004}) fusion.check(sizes(3, length));
  fusion.check("M=3 N=5000 x.offset=1");
  fusion.check("M=40 N=50 x.strides=1,40");
  fusion.check("M=40 N=50 x.strides=1,0");
}

TEST(Scans, ColumnsOfAnyWidth) {
  Fusion fusion(scan_text(0));
  for (const int width : {2, 3, 16, 70, 516}) fusion.check(sizes(300, width));
  fusion.check(sizes(2, 2000));
}

TEST(Scans, NanAndInfinityPassOn) {
  for (const char* op : {"cumsum", "cumprod", "cummax", "cummin"}) {
    check("# values: x = where(position == 700, nan, where(position % 3000 == 1500, -inf, 1 + normal / 999))\n" +
              scan_text(1, "f32", op),
          sizes(2, 3000));
  }
}

// One f32 accumulator would be off by over a thousandth.
TEST(Scans, ALongSumStaysAccurate) {
  for (const int axis : {0, 1})
    check("# values: x = 0.1\n" + scan_text(axis), axis == 0 ? "M=200000 N=2" : "M=1 N=400000");
}

TEST(Scans, FuseOnBothSides) {
  for (const char* formula :
       {"cumsum(softmax(x, 1), 1) - x * w", "cumsum(x * w, 1) / sum(abs(x), 1, true)", "softmax(cumsum(x, 1), 1)",
        "cumsum(cummax(x, 1) - x, 1) + cumsum(x, 1)", "flip(cumsum(flip(x * w, 1), 1), 1) * x", "x * cumsum(w, 0)",
        "slice(cumsum(x, 1), 1, 0, 7)", "argmax(cumsum(abs(x), 1) > 20, 1)"}) {
    Fusion fusion(fmt::format("input x: f32[M, N]\ninput w: f32[N]\ny = {}\noutput y", formula));
    for (const int length : {40, 1500}) EXPECT_EQ(fusion.check(sizes(5, length)).schedulers(), "scan") << formula;
  }
}

TEST(Scans, AreCutWhereTheirOrdersDiffer) {
  for (const char* formula : {"cumsum(cumsum(x, 0), 1)", "cumsum(x, 1) + flip(cumsum(flip(x, 1), 1), 1)",
                              "pad(cumsum(x, 1), 1, 1, -1)", "sum(cumsum(x, 1), 0)"}) {
    EXPECT_GT(check(fmt::format("input x: f32[M, N]\ny = {}\noutput y", formula), sizes(9, 40)).kernel_count(), 1)
        << formula;
  }
}

TEST(Scans, KeepTheOrderOfAnAxisThatIsSeveralInMemory) {
  check("input x: f32[M, N]\ny = cumsum(reshape(permute(x, [1, 0]), [-1]), 0)\noutput y", sizes(13, 24));
  check("input x: f32[M, N]\ny = cumsum(reshape(slice(x, 1, 0, 5), [-1]), 0)\noutput y", sizes(13, 24));
}

TEST(Scans, UpdateInPlace) {
  EXPECT_EQ(check("input x: f32[M, N]\nupdate x = cumsum(x, 1) + x", sizes(3, 9000)).kernel_count(), 1);
}

TEST(Scan, ManyRowsAreWalkedAndFewAreShared) {
  EXPECT_EQ(plan(scan_text(1), sizes(20000, 65536)).decision("carry"), "loop");
  EXPECT_EQ(plan(scan_text(1), sizes(2, 1 << 24)).decision("carry"), "look_back");
  EXPECT_EQ(plan(scan_text(0), sizes(4096, 65536)).decision("carry"), "loop");
  EXPECT_EQ(plan(scan_text(0), sizes(1 << 22, 4)).decision("carry"), "look_back");
}

// Tiles of one warp make a tree of three levels. Each call finds the messages of the one before.
TEST(Scan, ALookBackServesCallAfterCall) {
  Fusion fusion("input x: f32[M, N]\nscalar s: f32\ny = cumsum(x + s, 1)\nz = cumsum(x > s, 1)\noutput y, z",
                "carry=look_back,threads=32,unroll=1,vector_width=1");
  for (const char* shift : {"0", "1", "-2"}) fusion.check(fmt::format("M=2 N=33900 s={}", shift));
}

TEST(Scan, TheLastBlockFinishesAReductionOfALookBack) {
  check("input x: f32[M, N]\nc = cumsum(x > 0, 1)\ny = sum(c, 1)\noutput y", sizes(2, 9000),
        "carry=look_back,threads=64");
}

TEST(Scan, ColumnsLookBackToo) {
  check(every_scan(0, "f32"), sizes(3000, 24), "carry=look_back,column_threads=4,threads=16,unroll=2");
}

TEST(Scan, ARowIsHeldOrReadAgain) {
  const std::string text = "input x: f32[M, N]\nc = cumsum(abs(x), 1)\ny = c / max(c, 1, true)\noutput y";
  EXPECT_EQ(check(text, sizes(3, 5000)).decision("placement"), "register");
  EXPECT_EQ(plan(text, sizes(2000, 40000)).decision("placement"), "reload");
  check(text, sizes(2, 9000), "placement=reload");
  EXPECT_TRUE(check(text, sizes(1, 40000)).kernel().launch.cooperative);
}

TEST(Scan, FewLongRowsPartFromTheirReductions) {
  const std::string text = "input x: f32[M, N]\ny = cumsum(x / sum(x, 1, true), 1)\noutput y";
  EXPECT_EQ(plan(text, sizes(1, 1 << 24)).schedulers(), "reduction scan");
}

TEST(Scan, TheVerifierNamesWhatBreaksTheOrder) {
  const auto error = [](const char* digits) {
    return error_of([&] {
      Fusion("input x: f32[N]\ny = cumsum(x, 0)\noutput y", by_hand(fmt::format("tile i[$0] = {}\nsweep i", digits)))
          .plan("N=4096");
    });
  };
  EXPECT_THAT(error("serial(*) unroll(2) warp(2) thread(32)"), HasSubstr("then warp unroll thread vector"));
  EXPECT_THAT(error("serial(*) thread(64)"), HasSubstr("must lie within a warp"));
}

}  // namespace
}  // namespace kerf::test
