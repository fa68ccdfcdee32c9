// kerfc as a user meets it: a process, files and an exit status.
#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "runtime/compile/nvrtc.h"
#include "runtime/environment.h"
#include "runtime/host/npy.h"
#include "tests/fixture/fixture.h"

namespace kerf::test {
namespace {

using std::filesystem::path;

class Kerfc : public testing::Test {
 protected:
  void SetUp() override {
    if (!runs_kernels()) GTEST_SKIP() << "it starts other programs, whose kernels are not this test's";
    std::string pattern = std::filesystem::temp_directory_path() / "kerfc tést XXXXXX";
    folder_ = mkdtemp(pattern.data());
    write_file(folder_ / "f.fusion",
               "input x: f32[M, N]\nscalar k: f64\ny = softmax(x * k)\ns = sum(x, [1])\noutput y, s\n");
  }

  void TearDown() override {
    if (!folder_.empty()) std::filesystem::remove_all(folder_);
  }

  int kerfc(const std::string& arguments, const std::string& variables = "") {
    const path program = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "kerfc";
    const int status =
        std::system(fmt::format("cd '{}' && env -u KERF_RECORD -u KERF_SET KERF_CACHE=cache {} '{}' {} >out 2>err",
                                folder_.string(), variables, program.string(), arguments)
                        .c_str());
    out_ = read_file(folder_ / "out");
    err_ = read_file(folder_ / "err");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  path folder_;
  std::string out_;
  std::string err_;
};

TEST_F(Kerfc, RunsCallsFromFilesToFiles) {
  write_file(folder_ / "x.npy", to_npy({DType::kF32, {1, 2}, {{.real = 1}, {.real = 2.5}}}));
  ASSERT_EQ(kerfc("run f.fusion --check --input x=x.npy --input k=0 --out a --then --size M=9,N=40 --then --size M=10 "
                  "--size N=40 --json"),
            0)
      << err_;
  EXPECT_EQ(parse_npy(read_file(folder_ / "a/s.npy"), "").values.at(0).real, 3.5);
  EXPECT_EQ(parse_npy(read_file(folder_ / "a/y.npy"), "").values.at(1).real, 0.5);
  const auto report = nlohmann::json::parse(out_);
  EXPECT_EQ(report["device"], device()->name());
  EXPECT_EQ(report["calls"][1]["kernels"][0]["scheduler"], "inner_persistent");
  EXPECT_EQ(report["calls"][1]["compiled"], 1);
  EXPECT_EQ(report["calls"][2]["compiled"], 0);
}

TEST_F(Kerfc, AnOldDriverGetsSmallTablesOfParameters) {
  std::string text;
  for (int at = 0; at < 200; ++at)
    text += fmt::format("input x{0}: f32[{1}]\ny{0} = x{0} + 1\noutput y{0}\n", at, 3 + 2 * at);
  write_file(folder_ / "many.fusion", text);
  for (const auto& [driver, launches] : {std::pair("", 1), {"KERF_EMU_DRIVER=12.0", 2}}) {
    ASSERT_EQ(kerfc("explain many.fusion --device emu:h100", driver), 0) << err_;
    EXPECT_EQ(occurrences(out_, "for kernels"), launches);
  }
}

TEST_F(Kerfc, WithoutACompilerItWarnsOnceAndInterprets) {
  ASSERT_EQ(
      kerfc("run f.fusion --device cpu --check --size M=2,N=3 --then --size M=4,N=5", "KERF_CXX=no-such-compiler"), 0)
      << err_;
  EXPECT_EQ(occurrences(err_, "op by op"), 1) << err_;
  EXPECT_THAT(err_, HasSubstr("no-such-compiler"));
}

TEST_F(Kerfc, TheInterpreterMultiplies) {
  write_file(folder_ / "products.fusion",
             "input a: f16[B, M, K]\ninput w: i8[N, K]\nh = linear(a, w)\ny = attention(h, h, a, 0.01, true)\n"
             "wrapped = linear(w, w)\noutput y, wrapped");
  EXPECT_EQ(kerfc("run products.fusion --device cpu --check --size B=2,M=5,K=7,N=3 --strides a=1,2,10 "
                  "--then --size B=1,M=1,K=300,N=1 --then --size B=2,M=3,K=1,N=2 --then --size B=2,M=3,K=0,N=2",
                  "KERF_CXX=no-such-compiler"),
            0)
      << out_ << err_;
  EXPECT_EQ(occurrences(out_, "op by op"), 4) << out_;
}

TEST_F(Kerfc, TakesTheFilesOwnCallUnlessItIsGivenOne) {
  write_file(folder_ / "own.fusion",
             "# call: N=3 k=2\n# call: N=4\ninput x: f32[N]\nscalar k: i64\ny = iota(N) * k\noutput y\n");
  ASSERT_EQ(kerfc("run own.fusion --then --size N=2 --input k=5"), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("y: i64[3] = 0 2 4\n"));
  EXPECT_THAT(out_, HasSubstr("y: i64[2] = 0 5\n"));
}

TEST_F(Kerfc, AFailedCheckIsStatus1) {
  EXPECT_EQ(kerfc("run f.fusion --size M=9,N=40 --check --tolerance 0 --then --size M=2,N=2"), 1);
  EXPECT_THAT(err_, HasSubstr("check failed in call 1: 'y' has"));
}

TEST_F(Kerfc, BadInputIsStatus2) {
  write_file(folder_ / "bad.fusion", "input x: f32[N]\ny = x +* 2\n");
  EXPECT_EQ(kerfc("run bad.fusion --size N=3"), 2);
  EXPECT_THAT(err_, StartsWith("bad.fusion:2:8: error: "));
  for (const auto& [arguments, complaint] : std::vector<std::pair<const char*, const char*>>{
           {"", "give one command"},
           {"walk f.fusion", "unknown command 'walk'"},
           {"run missing.fusion", "cannot read missing.fusion"},
           {"run f.fusion --size M=2", "no size is given for N"},
           {"run f.fusion --size M=2,N=2,K=2", "no symbol 'K'; it has M, N"},
           {"run f.fusion --size M=2,N=-1", "whole number"},
           {"run f.fusion --size M=2,N=2 --input z=1", "no input tensor 'z'"},
           {"run f.fusion --size M=2,N=2 --input k=big", "'big' is not one"},
           {"run f.fusion --size M=2,N=2 --input x=f.fusion", "not a valid .npy"},
           {"run f.fusion --size M=2,N=2 --strides x=1", "needs 2 strides"},
           {"run f.fusion --size M=2,N=2 --device tpu", "unknown device 'tpu'"},
           {"run f.fusion --size M=2,N=2 --device emu:v100", "v100"},
           {"run f.fusion --size M=9999999,N=9999999", "cannot allocate"},
           {"emit f.fusion --size M=2,N=2 --stage sass", "sass"},
       }) {
    EXPECT_EQ(kerfc(arguments), 2) << arguments;
    EXPECT_THAT(err_, HasSubstr(complaint));
    EXPECT_EQ(out_, "");
  }
}

TEST_F(Kerfc, RefusesEveryFlagThatItWouldIgnore) {
  write_file(folder_ / "x.npy", to_npy({DType::kF32, {1, 2}, {{.real = 1}, {.real = 2.5}}}));
  write_file(folder_ / "empty", "");
  const std::string call = " f.fusion --size M=1,N=2 ";
  const std::string again = " --then --size M=1,N=2 ";
  ASSERT_EQ(kerfc("emit" + call + "--stage schedule"), 0) << err_;
  write_file(folder_ / "given", out_);

  std::vector<std::pair<std::string, std::string>> cases = {
      {"run" + call + "--tolerance 1e-30", "--tolerance would be ignored without --check"},
      {"run" + call + "--device emu:a100" + again + "--device emu:h100", "both 'emu:a100' and 'emu:h100'"},
      {"run" + call + "--check --tolerance 1" + again + "--tolerance 2", "--tolerance holds for all calls"},
      {"run" + call + "--set unroll=1" + again + "--set unroll=2", "--set unroll cannot be both '1' and '2'"},
      {"run" + call + "--out a" + again + "--out ./a/", "is given to two calls"},
      {"run" + call + "--scheduler reduction --set scheduler=pointwise", "both pointwise and reduction"},
      {"run" + call + "--schedule given --set unroll=2", "--set would be ignored: --schedule"},
      {"run" + call + "--schedule given --scheduler reduction", "--scheduler would be ignored: --schedule"},
      {"run" + call + "--schedule empty", "schedule"},
      {"run f.fusion --size M=0,N=2 --scheduler reduction", "no kernel is scheduled"},
      {"explain" + call + "--set index=i64,inner_persistent.index=i32", "--set index=i64 would be ignored"},
      {"emit" + call + "--stage segments --set index=i64", "--set would be ignored: the segments"},
      {"emit" + call + "--stage segments --schedule given", "--schedule would be ignored: the segments"},
  };
  const auto add = [&](const std::string& command, std::initializer_list<std::string> flags) {
    for (const std::string& flag : flags) cases.emplace_back(command + flag, flag.substr(0, flag.find(' ')));
  };
  for (const std::string command : {"run", "check", "profile", "explain", "emit --stage source"}) {
    add(command + call, {"--set transpose.index=i64", "--device ''", "--scheduler ''", "--set ''", "--schedule ''"});
    if (command != "run") add(command + call, {"--input x=x.npy"});
  }
  for (const std::string& command : {std::string("emit f.fusion --stage graph "), "grad --wrt x --out a" + call}) {
    add(command, {"--scheduler reduction", "--set unroll=2", "--schedule given", "--strides x=1,1", "--offset x=1",
                  "--input k=2", "--input x=x.npy"});
  }
  add("emit f.fusion --stage graph ", {"--device cpu", "--size M=1,N=2", "--out ''"});
  add("explain" + call, {"--input k=2"});
  add("fuzz f.fusion ", {"--seed 2", "--count 2", "--jobs 2", "--device cpu", "--out a", "--keep-going", "--keep-all"});
  for (const auto& [arguments, complaint] : cases) {
    EXPECT_EQ(kerfc(arguments), 2) << arguments;
    EXPECT_THAT(err_, HasSubstr(complaint)) << arguments;
    EXPECT_EQ(out_, "") << arguments;
  }
  EXPECT_FALSE(exists(folder_ / "a"));

  EXPECT_EQ(kerfc("explain f.fusion --input x=x.npy --set index=i64", "KERF_SET=transpose.index=i64"), 0) << err_;
  EXPECT_EQ(
      kerfc("run f.fusion --size M=0,N=2 --device cpu --set index=i64 --tolerance 1" + again + "--device cpu --check"),
      0)
      << err_;
}

TEST_F(Kerfc, NeverOverwritesAnInput) {
  const std::string notes = "# my notes\n# call: N=2\ninput x: f32[N]\nupdate x = x + 1\ny = -x\noutput y\n";
  const std::string values = to_npy({DType::kF32, {2}, {{.real = 1}, {.real = 2}}});
  write_file(folder_ / "in/graph.fusion", notes);
  write_file(folder_ / "in/x.npy", values);
  ASSERT_EQ(kerfc("emit in/graph.fusion --stage schedule --out in", "KERF_DEBUG=debug"), 0) << err_;
  std::filesystem::create_directory_symlink("in", folder_ / "link");
  std::filesystem::create_directories(folder_ / "in/below");
  std::filesystem::create_directory_symlink("in/below", folder_ / "down");
  std::filesystem::create_symlink("in/graph.fusion", folder_ / "soft.fusion");
  std::filesystem::create_hard_link(folder_ / "in/graph.fusion", folder_ / "backward.fusion");

  for (const auto& [arguments, variables] : std::vector<std::pair<const char*, const char*>>{
           {"emit in/graph.fusion --stage graph --out in", ""},
           {"emit soft.fusion --stage graph --out link", ""},
           {"emit in/graph.fusion --stage graph --out missing/../down/..", ""},
           {"emit soft.fusion --stage schedule --schedule in/0_pointwise_y.schedule --out link", ""},
           {"run soft.fusion --input x=in/x.npy --out link", ""},
           {"run soft.fusion --out first --then --out in --then --input x=link/x.npy", ""},
           {"grad soft.fusion --wrt x --out .", ""},
           {"reduce soft.fusion --out in/graph.fusion", ""},
           {"explain debug/kerf/call1/graph.fusion --size N=2", "KERF_DEBUG=debug"},
           {"explain soft.fusion", "KERF_RECORD=backward.fusion"},
       }) {
    EXPECT_EQ(kerfc(arguments, variables), 2) << arguments;
    EXPECT_THAT(err_, HasSubstr("would be overwritten")) << arguments;
  }
  EXPECT_EQ(read_file(folder_ / "in/graph.fusion"), notes);
  EXPECT_EQ(read_file(folder_ / "in/x.npy"), values);
  for (const char* file : {"first", "missing", "forward.fusion"}) EXPECT_FALSE(exists(folder_ / file)) << file;

  ASSERT_EQ(kerfc("run soft.fusion --input x=in/x.npy --out a --then --input x=a/x.npy --out b"), 0) << err_;
  EXPECT_EQ(parse_npy(read_file(folder_ / "b/x.npy"), "").values.at(0).real, 3);
}

TEST_F(Kerfc, EveryCommandHasAnExampleAndAVersion) {
  for (const std::string command : {"run", "profile", "tune", "explain", "emit", "grad", "fuzz", "reduce"}) {
    EXPECT_EQ(kerfc(command + " --help"), 0) << err_;
    EXPECT_THAT(out_, HasSubstr("Example:\n  kerfc " + command));
    EXPECT_EQ(kerfc(command + " --version"), 0) << err_;
    EXPECT_THAT(out_, StartsWith("kerfc "));
    EXPECT_EQ(kerfc(command + " --nonsense"), 2);
    EXPECT_THAT(err_, HasSubstr("see kerfc " + command + " --help"));
  }
}

TEST_F(Kerfc, ADriverOfAnOlderReleaseThanNvrtcIsNamed) {
  EXPECT_EQ(kerfc("run f.fusion --size M=2,N=2 --device emu:h100", "KERF_EMU_DRIVER=11.8"), 2);
  EXPECT_THAT(err_, HasSubstr("the driver is for CUDA 11.8, and cannot load the kernels of NVRTC"));
}

TEST_F(Kerfc, AnNvrtcThatIsTooNewForTheDriverIsPassedOver) {
  write_file(folder_ / "toolkit/newer.cpp",
             "extern \"C\" int nvrtcVersion(int* a, int* b) { return *a = 99, *b = 0; }");
  ASSERT_EQ(std::system(fmt::format("cd '{}/toolkit' && c++ -shared -fPIC newer.cpp -Wl,--no-as-needed '{}' "
                                    "-Wl,-soname,newer -o libnvrtc.so.13",
                                    folder_.string(), nvrtc_toolkit(*device()).library)
                            .c_str()),
            0);
  std::filesystem::create_directory_symlink(".", folder_ / "toolkit/lib");
  const std::string run = "run f.fusion --size M=2,N=2 --device emu:h100";
  EXPECT_EQ(kerfc(run, "KERF_NVRTC=toolkit/libnvrtc.so.13"), 2);
  EXPECT_THAT(err_, HasSubstr("cannot load the kernels of NVRTC 99.0"));
  ASSERT_EQ(kerfc(run, "CUDA_HOME=toolkit KERF_RECORD=old"), 0) << err_;
  EXPECT_THAT(read_file(folder_ / "old"), Not(HasSubstr("nvrtc 99.0")));
  ASSERT_EQ(kerfc(run, "CUDA_HOME=toolkit KERF_RECORD=new KERF_EMU_DRIVER=99.0"), 0) << err_;
  EXPECT_THAT(read_file(folder_ / "new"), HasSubstr("nvrtc 99.0"));
}

TEST_F(Kerfc, AutoSaysWhyTheGpuDidNotOpen) {
  write_file(folder_ / "turing.toml", R"(name = "Turing"
    compute_capability = 75
    multiprocessors = 40
    clock_mhz = 1000
    memory_bytes = 1000000
    memory_clock_mhz = 1000
    memory_bus_bits = 64
    l2_bytes = 65536
    threads_per_multiprocessor = 1024
    registers_per_multiprocessor = 65536
    shared_bytes_per_multiprocessor = 65536
    shared_bytes_per_block = 65536
    model = {dram_efficiency = 1, memory_latency_ns = 400, launch_us = 1.5})");
  const std::string driver =
      fmt::format("LD_LIBRARY_PATH='{}' ", environment::emulator_library().parent_path().string());
  const std::string run = "run f.fusion --size M=2,N=2 --device auto";
  EXPECT_EQ(kerfc(run, driver + "KERF_EMU_DEVICE=turing.toml"), 0);
  EXPECT_THAT(err_, testing::MatchesRegex("kerf: the device auto is emu:h100, because .* compute capability 7.5.*"));
  EXPECT_EQ(kerfc(run, driver), 0);
  EXPECT_EQ(err_, "");
}

TEST_F(Kerfc, NvrtcFindsItsBuiltinsInAToolkitThatTheLoaderDoesNotKnow) {
  const path library = nvrtc_toolkit(*device()).library;
  std::filesystem::create_directory_symlink(library.parent_path(), folder_ / "private");
  ASSERT_EQ(kerfc("run f.fusion --size M=2,N=2", "LD_DEBUG=libs KERF_NVRTC=private/" + library.filename().string()), 0)
      << err_;
  EXPECT_THAT(err_, testing::ContainsRegex("calling init: [^\n]*/private/libnvrtc-builtins"));
}

TEST_F(Kerfc, ProfilesWithALabelledTime) {
  ASSERT_EQ(kerfc("profile f.fusion --size M=8192,N=1024 --json"), 0) << err_;
  const auto call = nlohmann::json::parse(out_)["calls"][0];
  EXPECT_EQ(call["ideal_bytes"], (2 * 1024 + 1) * 8192 * 4);
  EXPECT_EQ(call["time_source"], device()->is_emulated() ? "estimated" : "measured");
  EXPECT_GT(call["kernels"][0]["registers"], 0);
  if (!device()->is_emulated()) return;
  EXPECT_EQ(call["kernels"][0]["global_load_sectors"], 8192 * 1024 * 4 / 32);
  ASSERT_EQ(kerfc("profile f.fusion --size M=8192,N=1024"), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("us estimated, bound by"));
}

TEST_F(Kerfc, AProfileSamplesTheBlocksThatEndATicketLikeTheOthers) {
  if (!device()->is_emulated()) GTEST_SKIP() << "only the emulator samples";
  write_file(folder_ / "sum.fusion", "input x: f32[M, N]\ny = sum(x, [1])\noutput y");
  // Every second block has no elements, and every second gets a last ticket.
  ASSERT_EQ(kerfc("profile sum.fusion --size M=8192,N=4096 --set blocks_per_row=2,threads=256,unroll=4 --json"), 0)
      << err_;
  const double sectors = nlohmann::json::parse(out_)["calls"][0]["kernels"][0]["global_load_sectors"];
  EXPECT_NEAR(sectors / (8192.0 * 4096 * 4 / 32), 1, 0.05);
}

TEST_F(Kerfc, WritesATrainingStep) {
  const std::string grad = "grad f.fusion --size M=64,N=40 --wrt x,k --out step ";
  ASSERT_EQ(kerfc(grad + "--device emu:h100"), 0) << err_;
  EXPECT_THAT(out_, testing::ContainsRegex("saved_max +max +f32.M, 1. +256 +saved +a reduction is not recomputed"));
  ASSERT_EQ(kerfc("run step/forward.fusion --size M=3,N=5 --check"), 0) << err_;
  ASSERT_EQ(kerfc("grad f.fusion --size M=64,N=40 --wrt x --out step --device cpu:avx2"), 0) << err_;
  EXPECT_THAT(out_, testing::ContainsRegex("saved_exp +exp +f32.M, N. +10240 +saved"));
  ASSERT_EQ(kerfc(grad + "--budget 0KiB --ban rand,tanh"), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("saves 0 bytes"));
  ASSERT_EQ(kerfc("run step/backward.fusion --size M=3,N=5 --check --out gradients"), 0) << err_;
  EXPECT_THAT(parse_npy(read_file(folder_ / "gradients/grad_x.npy"), "").shape, testing::ElementsAre(3, 5));

  for (const char* flags : {"--policy save-all --budget 1", "--policy best", "--budget -1", "--budget much"})
    EXPECT_EQ(kerfc(grad + flags), 2) << flags;
  EXPECT_EQ(kerfc("grad step/forward.fusion --size M=3,N=5 --wrt x --out step"), 2);
  EXPECT_THAT(err_, HasSubstr("would be overwritten"));
}

TEST_F(Kerfc, PrintsEveryStage) {
  for (const auto& [stage, sample] :
       std::vector<std::pair<std::string, std::string>>{{"graph", "output y"},
                                                        {"segments", "store s: f32[M]"},
                                                        {"kernel", "axis $1 < N = 64"},
                                                        {"schedule", "sweep col"},
                                                        {"loops", "warp_merge"},
                                                        {"source", "__global__"},
                                                        {"ptx", ".entry inner_persistent_y"}}) {
    EXPECT_EQ(kerfc("emit f.fusion --stage " + stage + (stage == "graph" ? "" : " --size M=8,N=64")), 0) << err_;
    EXPECT_THAT(out_, HasSubstr(sample));
  }
  EXPECT_EQ(kerfc("emit f.fusion --size M=8,N=64 --stage source --out code"), 0);
  EXPECT_THAT(read_file(folder_ / "code/0_inner_persistent_y.cu"), HasSubstr("__global__"));
  EXPECT_EQ(kerfc("emit f.fusion --size M=8,N=64 --stage loops --after fuse"), 2);
  EXPECT_THAT(err_, HasSubstr("no pass 'fuse'; there are lower, pipeline_loops, place_barriers"));
  EXPECT_EQ(kerfc("emit f.fusion --size M=8,N=64 --stage source --after lower"), 2);
  EXPECT_THAT(err_, HasSubstr("--after would be ignored"));
  EXPECT_EQ(kerfc("explain f.fusion --size M=8,N=64"), 0);
  EXPECT_THAT(out_,
              testing::AllOf(HasSubstr("vector width = 4"), HasSubstr("not pointwise: the kernel has a reduction")));
}

TEST_F(Kerfc, ReplaysWhatTheDebugFolderHolds) {
  ASSERT_EQ(kerfc("run f.fusion --size M=8,N=64", "KERF_DEBUG=debug KERF_SET=placement=shared,scheduler=transpose"), 0)
      << err_;
  EXPECT_THAT(read_file(folder_ / "debug/kerf/call1/decisions.txt"), HasSubstr("overridden"));
  EXPECT_EQ(kerfc("emit debug/kerf/call1/graph.fusion --size M=8,N=64 --schedule debug/kerf/call1/kernels.schedule "
                  "--stage source"),
            0)
      << err_;
  EXPECT_THAT(out_, HasSubstr("_kept"));
}

TEST_F(Kerfc, AKernelIsRecordedForEachUseWhateverTheCachesHold) {
  for (const std::string file : {"cold", "warm"})
    ASSERT_EQ(kerfc("run f.fusion --size M=9,N=40 --then --size M=9,N=40", "KERF_RECORD=" + file), 0) << err_;
  ASSERT_EQ(kerfc("run f.fusion --size M=9,N=40", "KERF_RECORD=once"), 0) << err_;
  const auto kernels = [&](const char* file) { return occurrences(read_file(folder_ / file), R"("event":"kernel")"); };
  EXPECT_GT(kernels("once"), 0);
  EXPECT_EQ(kernels("cold"), 2 * kernels("once"));
  EXPECT_EQ(kernels("warm"), kernels("cold"));
}

TEST_F(Kerfc, TheDiskCacheIsKeyedByOptionsAndSurvivesDamage) {
  const std::string call = "run f.fusion --size M=8,N=64 --check";
  const auto entries = [&] {
    std::vector<path> files(std::filesystem::recursive_directory_iterator(folder_ / "cache/kernels"), {});
    std::erase_if(files, [](const path& file) { return is_directory(file); });
    return files;
  };
  ASSERT_EQ(kerfc(call), 0);
  const path entry = entries().at(0);
  const auto written = std::filesystem::last_write_time(entry);
  ASSERT_EQ(kerfc(call), 0);
  EXPECT_TRUE(std::filesystem::last_write_time(entry) == written);
  std::filesystem::resize_file(entry, 100);
  EXPECT_EQ(kerfc(call), 0);
  EXPECT_GT(std::filesystem::file_size(entry), 100);
  EXPECT_EQ(kerfc(call, "KERF_NVRTC_OPTIONS=--ftz=true"), 0);
  EXPECT_EQ(entries().size(), 2);
  EXPECT_EQ(kerfc(call, "KERF_CACHE=f.fusion"), 0) << err_;
}

}  // namespace
}  // namespace kerf::test
