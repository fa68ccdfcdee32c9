// The tensor cores in the time model. No measured time stands behind these tests: they hold the model to the published
// peaks, and to the direction of a change.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "emulator/tests/client.h"

namespace kerf::emu::test {
namespace {

// Each trip of the loop runs `before`, `products` times the instruction of that form, and `after`.
nlohmann::json report_of_products(const std::string& form, int products, Shape shape, const std::string& before = "",
                                  const std::string& after = "", int trips = 256) {
  std::string body;
  for (int i = 0; i < products; ++i) {
    body += fmt::format(
        "mma.sync.aligned.row.col.{0} {{d{1}, e{1}, f{1}, g{1}}}, {{a, a, a, a}}, {{a, a}}, "
        "{{d{1}, e{1}, f{1}, g{1}}};\n",
        form, i % 4);
  }
  const std::string ptx = fmt::format(R"(.version 8.7
    .target sm_80
    .address_size 64
    .shared .align 16 .b8 tile[2048];
    .entry k(.param .u64 address, .param .u32 trips) {{
      .reg .b64 at; .reg .b32 left, to, a, d<4>, e<4>, f<4>, g<4>; .reg .pred p;
      ld.param.u64 at, [address];
      ld.param.u32 left, [trips];
      mov.b32 a, %tid.x;
      mov.u32 to, tile;
      mad.lo.u32 to, a, 16, to;
      mad.wide.u32 at, a, 16, at;
    LOOP:
      .pragma "nounroll";
      {}{}{}
      add.u64 at, at, 2048;
      sub.s32 left, left, 1;
      setp.gt.s32 p, left, 0;
      @p bra LOOP;
      st.global.v4.b32 [at], {{d0, d1, d2, d3}};
      ret;
    }})",
                                      before, body, after);
  const Buffer<char> memory(size_t{2048} * (trips + 2));
  must(kerfEmuBeginProfile());
  must(Kernel::from_text(ptx, "k").launch(shape, memory, trips));
  return nlohmann::json::parse(kerfEmuEndProfile()).at(0);
}

TEST(TensorModel, ProductsAloneRunNearThePublishedPeak) {
  const Context context("a100");
  for (const auto& [form, k, teraflops] : {std::tuple{"m16n8k16.f32.bf16.bf16.f32", 16, 312.0},
                                           {"m16n8k8.f32.tf32.tf32.f32", 8, 156.0},
                                           {"m16n8k32.s32.s8.s8.s32", 32, 624.0}}) {
    const nlohmann::json report = report_of_products(form, 8, {{108 * 16}, {128}});
    const double multiply_adds = report["tensor_multiply_adds"];
    EXPECT_EQ(multiply_adds, 108.0 * 16 * 4 * 256 * 8 * 16 * 8 * k);
    EXPECT_THAT(2e-6 * multiply_adds / report["time_us"].get<double>() / teraflops, testing::DoubleNear(0.95, 0.05))
        << form;
    EXPECT_EQ(report["bound"], "tensor");
    EXPECT_GT(report["tensor_utilization"], 0.9);
    EXPECT_EQ(report["unvalidated"], "tensor");
  }
  const nlohmann::json without = report_of_products("", 0, {{1}, {32}});
  EXPECT_EQ(without["tensor_utilization"], 0);
  EXPECT_FALSE(without.contains("unvalidated"));
}

TEST(TensorModel, ADeeperPipelineHidesMoreOfTheLatency) {
  const Context context("a100");
  const auto time_with = [](int groups_left) -> double {
    const std::string copy = fmt::format(
        "cp.async.cg.shared.global [to], [at], 16;\ncp.async.commit_group;\ncp.async.wait_group {};\nbar.sync 0;\n"
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {{a}}, [to];\n",
        groups_left);
    return report_of_products("m16n8k16.f32.f16.f16.f32", 8, {{1}, {128}}, copy, "bar.sync 0;\n")["time_us"];
  };
  const double serial = time_with(0), doubled = time_with(1), deep = time_with(3);
  EXPECT_LT(doubled, 0.6 * serial);
  EXPECT_LT(deep, 0.9 * doubled);
}

TEST(TensorModel, APipelineNeedsNoTensorCores) {
  const Context context("a100");
  const auto time_with = [](int groups_left) -> double {
    const std::string trip = fmt::format(
        "cp.async.cg.shared.global [to], [at], 16;\ncp.async.commit_group;\ncp.async.wait_group {};\nbar.sync 0;\n"
        "ld.shared.b32 a, [to];\nadd.u32 d0, d0, a;\nbar.sync 0;\n",
        groups_left);
    return report_of_products("", 0, {{1}, {128}}, trip)["time_us"];
  };
  EXPECT_LT(time_with(3), 0.5 * time_with(0));
}

TEST(TensorModel, AShortPipelineStillWaitsForAWholeTrip) {
  const Context context("a100");
  const std::string trip =
      "cp.async.cg.shared.global [to], [at], 16;\ncp.async.commit_group;\ncp.async.wait_group 7;\nbar.sync 0;\n"
      "ld.shared.b32 a, [to];\nadd.u32 d0, d0, a;\nbar.sync 0;\n";
  EXPECT_EQ(report_of_products("", 0, {{1}, {128}}, trip, "", 2)["path_l2_waits"], 1);
}

TEST(TensorModel, BulkCopiesFillTheSharedMemoryOnEachTrip) {
  const Context context;
  const Kernel kernel = Kernel::from_text(R"(.version 8.7
    .target sm_90
    .address_size 64
    .extern .shared .align 128 .b8 tile[];
    .entry k(.param .u64 address) {
      .reg .b64 at; .reg .b32 trip, parity; .reg .pred p;
      ld.param.u64 at, [address];
      mov.u32 trip, 0;
      mbarrier.init.shared.b64 [tile + 2048], 1;
      fence.proxy.async;
    LOOP:
      mbarrier.arrive.expect_tx.shared.b64 _, [tile + 2048], 2048;
      cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [at], 2048, [tile + 2048];
      and.b32 parity, trip, 1;
    WAIT:
      mbarrier.try_wait.parity.shared.b64 p, [tile + 2048], parity;
      @!p bra WAIT;
      add.u64 at, at, 2048;
      add.u32 trip, trip, 1;
      setp.lt.u32 p, trip, 64;
      @p bra LOOP;
    })",
                                          "k");
  const auto waits_with = [&](unsigned shared_bytes) -> double {
    const Buffer<char> memory(1 << 20);
    must(kerfEmuBeginProfile());
    must(kernel.launch({{1}, {1}, shared_bytes}, memory));
    return nlohmann::json::parse(kerfEmuEndProfile()).at(0)["path_l2_waits"];
  };
  EXPECT_NEAR(waits_with(2048 + 8), 64, 1);
  EXPECT_NEAR(waits_with(4 * 2048), 16, 1);
}

TEST(TensorModel, AWmmaIsNoUnrolledLoop) {
  const Context context("a100");
  const auto instructions_for = [](int trips) -> double {
    const Buffer<char> memory(1 << 20);
    must(kerfEmuBeginProfile());
    must(Kernel("wmma", "sums_products").launch({{1}, {32}}, memory, memory, trips));
    return nlohmann::json::parse(kerfEmuEndProfile()).at(0)["warp_instructions"];
  };
  // Each trip has eight loads and two products, and a little arithmetic for their addresses.
  EXPECT_THAT((instructions_for(200) - instructions_for(100)) / 100, testing::AllOf(testing::Ge(10), testing::Le(40)));
}

}  // namespace
}  // namespace kerf::emu::test
