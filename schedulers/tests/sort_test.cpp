#include "schedulers/tests/fusions.h"

namespace kerf::test {
namespace {

constexpr const char* kTies = "# values: x = where(position % 41 == 7, nan, round(normal * 3))\n";

std::string sort_text(int axis, std::string_view type = "f32", bool descending = false) {
  return fmt::format("input x: {0}[M, N]\ny = sort(x, {1}, {2})\nat = argsort(x, {1}, {2})\noutput y, at", type, axis,
                     descending);
}

std::string top_text(int k, int axis = 1, std::string_view type = "f32") {
  return fmt::format("input x: {0}[M, N]\ny = topk(x, {1}, {2})\nat = argtopk(x, {1}, {2})\noutput y, at", type, k,
                     axis);
}

void expect_method(const Outcome& outcome, std::string_view method) {
  EXPECT_EQ(outcome.schedulers(), "sort");
  EXPECT_EQ(outcome.decision("method"), target().cpu ? "" : method);
}

TEST(Sorts, TiesKeepTheirOrder) {
  for (const bool descending : {false, true}) {
    Fusion fusion(kTies + sort_text(1, "f32", descending));
    expect_method(fusion.check(sizes(5, 333)), "network");
    expect_method(fusion.check(sizes(2, 5003)), "radix");
  }
  Fusion fusion(kTies + top_text(12));
  expect_method(fusion.check(sizes(9, 100)), "network");
  expect_method(fusion.check(sizes(2, 9001)), "selection");
}

TEST(Sorts, RowsOfAnyLength) {
  Fusion fusion(sort_text(1));
  for (const int length : {0, 1, 2, 7, 64, 161, 2048, 2049, 20000}) fusion.check(sizes(3, length));
  fusion.check(sizes(0, 7));
  fusion.check(sizes(3000, 12));
  fusion.check("M=3 N=3001 x.offset=1");
  fusion.check("M=3 N=3001 x.strides=3001,-1");
  fusion.check("M=40 N=50 x.strides=1,0");
}

TEST(Sorts, AlongAnyAxis) {
  for (const char* call : {"M=9 N=70", "M=700 N=9", "M=2100 N=3"}) {
    check(sort_text(0), call);
    check(top_text(3, 0), call);
  }
  check("input x: f32[A, N, B]\ny = argsort(x, 1)\noutput y", "A=3 N=20 B=5");
  check("input x: f32[A, N, B]\ny = sort(reshape(permute(x, [1, 2, 0]), [N, -1]))\noutput y", "A=6 N=4 B=5");
}

// The values fill the type, so that every byte of a key counts.
TEST(Sorts, OfEveryType) {
  for (const std::string type : {"f64", "f16", "bf16", "i64", "i32", "i16", "i8", "u8", "bool"}) {
    const std::string values =
        type == "bool" ? ""
        : type.find('f') != std::string::npos
            ? "# values: x = where(position % 97 == 5, nan, normal * 2.0 ** (position % 40 - 22))\n"
            : "# values: x = position % 1500 * 7046029254386353131\n";
    SCOPED_TRACE(type);
    check(values + sort_text(1, type), sizes(3, 100));
    check(values + sort_text(1, type, /*descending=*/true), sizes(1, 2500));
    check(values + top_text(21, 1, type), sizes(1, 2500));
  }
}

// A reciprocal shows the sign.
TEST(Sorts, ZerosTieAndKeepTheirSigns) {
  for (const char* formula : {"sort(x)", "sort(x, 1, true)", "topk(x, 9)"}) {
    Fusion fusion(fmt::format("# values: x = normal * 0\ninput x: f32[M, N]\ny = 1 / {}\noutput y", formula));
    for (const int length : {50, 3000}) fusion.check(sizes(2, length));
  }
}

TEST(Sorts, SelectFromRowsThatDefeatAThreshold) {
  for (const char* values :
       {"position", "-position", "0", "-inf", "nan", "position % 512", "position // 4 % 256 == 9"}) {
    for (const int k : {1, 50})
      expect_method(check(fmt::format("# values: x = {}\n{}", values, top_text(k)), sizes(1, 20000)), "selection");
  }
}

// A thread with many elements first selects by the leading bits alone.
TEST(Sorts, SelectAmongKeysThatDifferOnlyInTheirLastBits) {
  for (const char* values : {"1 + round(uniform * 300) * 2.0 ** -23", "round(normal * 4) / 4", "round(normal * 4) / 3",
                             "where(position % 50 == 3, nan, normal * 2.0 ** -145)"}) {
    Fusion fusion(fmt::format("# values: x = {}\n{}", values, top_text(4)), target().cpu ? "" : "threads=4");
    for (const int length : {128, 77}) fusion.check(sizes(70, length));
  }
}

TEST(Sorts, WindowsOfAnyWidth) {
  Fusion fusion("input x: f32[M, N]\ninput like: f32[K]\ny = topk(x, K) * like\noutput y");
  for (const int k : {0, 1, 5, 40, 299, 300})
    EXPECT_LE(fusion.check(fmt::format("M=3 N=300 K={}", k)).kernel_count(), 1);
  expect_method(fusion.check("M=1 N=9000 K=512"), "selection");
  expect_method(fusion.check("M=1 N=9000 K=513"), "radix");
}

TEST(Sorts, FuseOnBothSides) {
  for (const char* formula :
       {"sort(x * w + 1) - x", "softmax(sort(x))", "topk(softmax(x), 8) / sum(topk(softmax(x), 8), 1, true)",
        "gather(x * w, 1, argtopk(x, 3))", "sum(topk(x, 5) * topk(x, 5), 1)", "argmin(abs(topk(x, 6) - 2), 1)",
        "prod(slice(sort(x), 1, 0, 3), 1) + max(x, 1)", "slice(sort(x), 1, N // 2, N // 2 + 1)",
        "max(pad(topk(x - 9, 4), 1, 0, N - 4), 1)"}) {
    SCOPED_TRACE(formula);
    Fusion fusion(fmt::format("input x: f32[M, N]\ninput w: f32[N]\ny = {}\noutput y", formula));
    for (const int length : {72, 4500}) {
      const size_t kernels = fusion.check(sizes(3, length)).kernel_count();
      EXPECT_LE(kernels, std::string_view(formula).starts_with("max(pad") ? 2 : 1);
    }
  }
}

TEST(Sorts, ShortOnesShareAKernelWithScansAndEachOther) {
  for (const char* formula : {"cumsum(softmax(sort(x, 1, true)), 1)", "argsort(argsort(x))"}) {
    Fusion fusion(fmt::format("input x: f32[M, N]\ny = {}\noutput y", formula));
    EXPECT_EQ(fusion.check(sizes(3, 700)).kernel_count(), 1);
    EXPECT_EQ(fusion.check(sizes(2, 3000)).kernel_count(), target().cpu ? 1 : 2);
  }
}

TEST(Sorts, WhatReadsAnotherPositionGetsItsOwnKernel) {
  for (const char* formula : {"sort(x, 1) + sort(x, 0)", "sort(x, 1) - flip(sort(x, 1), 1)", "sum(topk(x, 3), 0)",
                              "sort(x, 1) + flip(sort(flip(x, 1), 1), 1)", "cumsum(topk(x, 3), 1)"})
    check(fmt::format("input x: f32[M, N]\ny = {}\noutput y", formula), sizes(20, 30));
}

TEST(Sorts, InPlace) {
  Fusion fusion("input x: i32[M, N]\nat = argsort(x)\nupdate x = sort(x)\noutput at");
  for (const int length : {90, 9000}) EXPECT_EQ(fusion.check(sizes(2, length)).kernel_count(), 1);
}

TEST(Sorts, ManyRowsTakeABlockEachAndFewShareTheDevice) {
  if (target().cpu) GTEST_SKIP() << "a CPU's tasks have whole rows";
  for (const std::string& text : {sort_text(1), top_text(50)}) {
    EXPECT_EQ(plan(text, sizes(5000, 50000)).decision("blocks per row"), "1");
    EXPECT_TRUE(plan(text, sizes(1, 50000)).kernel().launch.cooperative);
    check(text, sizes(2, 20000), "blocks_per_row=1");
  }
  // More blocks than have a share, and more than add their counts together.
  if (target().multiprocessors >= 40) check(sort_text(1), sizes(1, 2100), "blocks_per_row=40");
}

TEST(Sorts, SchedulesByHand) {
  if (target().cpu) GTEST_SKIP() << "these are a GPU's";
  for (const std::string& text : {sort_text(1), top_text(5)}) {
    for (const char* schedule : {"tile row[$0] = serial(*) block(2) unroll(2) thread(2)\ntile col[$1] = thread(32) "
                                 "unroll(3) vector(2)\nsweep col",
                                 "blocks_per_sm 1\ntile row[$0] = serial(*) block(2)\ntile col[$1] = serial(*) "
                                 "block(2) thread(256)\nsweep col"})
      Fusion(text, by_hand(schedule)).check(sizes(11, 150));
  }
  const auto error = [](const char* schedule) {
    return error_of([&] { Fusion(sort_text(1), by_hand(schedule)).plan(sizes(11, 150)); });
  };
  EXPECT_THAT(error("tile row[$0] = block(*)\ntile col[$1] = unroll(2) thread(96)\nsweep col"),
              HasSubstr("a power of two of threads"));
  EXPECT_THAT(error("tile row[$0] = block(*)\ntile col[$1] = serial(*) thread(64)\nsweep col"),
              HasSubstr("a radix sort needs 256 threads"));
}

TEST(Sorts, OtherSchedulersAreNotForThem) {
  EXPECT_THAT(error_of([] { plan(sort_text(1), sizes(3, 9), "scheduler=pointwise"); }),
              HasSubstr("another kind of kernel"));
}

TEST(Sorts, ARowWhosePositionsOverflowIsAnError) {
  EXPECT_THAT(error_of([] { plan(sort_text(1), sizes(1, int64_t{1} << 31)); }), HasSubstr("under 2^31 elements"));
}

}  // namespace
}  // namespace kerf::test
