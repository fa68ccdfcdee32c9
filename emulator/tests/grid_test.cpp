#include <gmock/gmock.h>

#include <algorithm>

#include "emulator/tests/client.h"

namespace kerf::emu::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

enum Omission { kNothing, kFence, kBarrierBefore, kBarrierAfter, kDeviceScope };

TEST(Grid, LastBlockReadsThePartialsOfAll) {
  const Context context;
  const Kernel kernel("grid", "last_block_sums");
  const Buffer<int> partials(3 * 200 * 96), out(3 * 96);
  const auto counters = zeros<unsigned>(3);
  for (const unsigned seed : {0, 1, 2}) {
    kerfEmuSetSeed(seed);
    must(cuMemsetD32(partials.address, 0, partials.count));
    must(kernel.launch({{200, 3}, {96}}, partials, counters, out, kNothing));
    EXPECT_THAT(out.read(), Each(200 * 201 / 2));
    EXPECT_THAT(counters.read(), Each(0));
  }
}

TEST(Grid, TicketWithoutFenceOrBarrierRaces) {
  for (const Omission omit : {kFence, kBarrierBefore, kDeviceScope}) {
    const Context context;
    EXPECT_NE(
        Kernel("grid", "last_block_sums").launch({{8}, {64}}, zeros<int>(512), zeros<int>(1), zeros<int>(64), omit),
        CUDA_SUCCESS);
    EXPECT_THAT(kerfEmuLastError(), AllOf(HasSubstr("data race: global read"), HasSubstr("no fence and atomic")));
  }
}

TEST(Grid, BarrierOrdersAllBlocksRoundAfterRound) {
  const Context context;
  const Kernel kernel("grid", "rotates");
  for (const bool cooperative : {true, false}) {
    kerfEmuSetSeed(cooperative ? 0 : 7);
    std::vector<int> expected = iota<int>(132 * 64);
    const Buffer values(expected);
    must(kernel.launch({{132}, {64}, 0, cooperative}, values, zeros<int>(1), 3, kNothing));
    std::rotate(expected.begin(), expected.begin() + 3 * 64, expected.end());
    EXPECT_EQ(values.read(), expected);
  }
}

TEST(Grid, BarrierWithAPartLeftOutRaces) {
  for (const Omission omit : {kFence, kBarrierBefore, kBarrierAfter, kDeviceScope}) {
    const Context context;
    EXPECT_NE(Kernel("grid", "rotates").launch({{4}, {64}, 0, true}, Buffer(iota<int>(256)), zeros<int>(1), 1, omit),
              CUDA_SUCCESS);
    EXPECT_THAT(kerfEmuLastError(), HasSubstr("data race: global"));
  }
}

TEST(Grid, CooperativeGroupsSynchronise) {
  const Context context;
  const Buffer values(iota<int>(640));
  must(Kernel("grid", "reverses_with_cooperative_groups").launch({{10}, {64}, 0, true}, values));
  const std::vector<int> got = values.read();
  EXPECT_EQ(std::vector(got.rbegin(), got.rend()), iota<int>(640));
}

TEST(Grid, TilesOfSeveralWarpsAndMemoryBarriers) {
  const Context context;
  const Buffer<int> out(256);
  must(Kernel("grid", "sums_tiles").launch({{2}, {128}}, out));
  const std::vector<int> got = out.read();
  for (int i = 0; i < 256; ++i) EXPECT_EQ(got[i], 64 * (i % 128 < 64 ? 2016 : 2016 + 64 * 64)) << i;
}

TEST(Grid, CooperativeGridMustBeResident) {
  const Context context("tiny");
  const Kernel kernel("grid", "rotates");
  const auto values = zeros<int>(9 * 1024), word = zeros<int>(1);
  EXPECT_EQ(kernel.launch({{9}, {1024}, 0, true}, values, word, 1, kNothing), CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  EXPECT_EQ(kernel.launch({{8}, {1024}, 0, true}, values, word, 1, kNothing), CUDA_SUCCESS);
}

TEST(Grid, WaitingForABlockThatCannotStartIsADeadlock) {
  const Context context("tiny");
  EXPECT_EQ(Kernel("grid", "rotates").launch({{9}, {1024}}, zeros<int>(9 * 1024), zeros<int>(1), 1, kNothing),
            CUDA_ERROR_LAUNCH_TIMEOUT);
  EXPECT_THAT(kerfEmuLastError(), AllOf(HasSubstr("deadlock: 8 resident"), HasSubstr("no room for the other 1")));
}

TEST(Grid, OrderPassesAlongAChainOfFlags) {
  const Context context;
  for (const unsigned blocks : {50, 1000}) {
    kerfEmuSetSeed(blocks == 50 ? 5 : 0);
    const Buffer<unsigned> totals(blocks);
    must(Kernel("grid", "passes_along").launch({{blocks}, {1}}, totals, zeros<int>(blocks)));
    EXPECT_EQ(totals.read().back(), blocks);
  }
}

TEST(Grid, UpdateInPlaceRacesWithANeighboursRead) {
  const Context context;
  EXPECT_NE(Kernel("grid", "shifts_in_place").launch({{4}, {1}}, Buffer(iota<int>(5))), CUDA_SUCCESS);
  EXPECT_THAT(kerfEmuLastError(), AllOf(HasSubstr("global write"), HasSubstr("read by thread (0, 0, 0) of block (0,")));
}

TEST(Grid, SeedShufflesBlocksAndWarpsReproducibly) {
  const Context context;
  const Kernel kernel("grid", "records_order");
  const auto order_for = [&](unsigned seed, Shape shape) {
    kerfEmuSetSeed(seed);
    const Buffer<int> order(16);
    must(kernel.launch(shape, order, zeros<int>(1)));
    return order.read();
  };
  for (const Shape shape : {Shape{{16}, {32}}, Shape{{1}, {512}}}) {
    EXPECT_EQ(order_for(0, shape), iota<int>(16));
    EXPECT_THAT(order_for(1, shape), testing::UnorderedElementsAreArray(iota<int>(16)));
    EXPECT_EQ(order_for(1, shape), order_for(1, shape));
    EXPECT_NE(order_for(1, shape), order_for(2, shape));
  }
}

TEST(Grid, ChosenBlocksRunOnATensorLargerThanTheHost) {
  const Context context;
  constexpr unsigned kBlocks = 0x7fffffff;
  const auto bytes = zeros<unsigned char>(kBlocks * 32ULL);
  const Kernel kernel("grid", "increments");
  const unsigned long long chosen[] = {kBlocks - 1, 1 << 27};
  must(kerfEmuSelectBlocks(chosen, 2));
  must(kernel.launch({{kBlocks}, {32}}, bytes));
  const auto around = [&](unsigned long long block) {
    std::vector<unsigned char> values(2);
    must(cuMemcpyDtoH(values.data(), bytes.address + block * 32 - 1, 2));
    return values;
  };
  EXPECT_THAT(around(chosen[0]), ElementsAre(0, 1));
  EXPECT_THAT(around(chosen[1]), ElementsAre(0, 1));

  must(kernel.launch({{2}, {32}}, bytes));
  EXPECT_THAT(around(1), ElementsAre(1, 1)) << "a selection holds for one launch";
  must(kerfEmuSelectBlocks(chosen, 2));
  EXPECT_EQ(kernel.launch({{2}, {32}}, bytes), CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace kerf::emu::test
