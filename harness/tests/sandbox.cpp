#include "harness/tests/sandbox.h"

#include <sys/wait.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "harness/system/process.h"

namespace kerf::harness {
namespace {

fs::path build_folder() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }

}  // namespace

void Sandbox::SetUp() {
  // The space and the accent are there to find missing quotes.
  std::string pattern = fs::temp_directory_path() / "kerf tést XXXXXX";
  ASSERT_NE(mkdtemp(pattern.data()), nullptr);
  top_ = fs::canonical(pattern);
  fs::create_directory(top_ / "repo");
}

void Sandbox::TearDown() { fs::remove_all(top_); }

void Sandbox::write(const std::string& path, const std::string& content) const {
  write_file(top_ / "repo" / path, content);
}

Result Sandbox::run(const std::string& command) const {
  const std::string script = "export TOP=" + shell_quote(top_.native()) +
                             " KERF=" + shell_quote((build_folder() / "bin/kerf").native()) + R"(
    export KERF_CACHE="$TOP/cache" HOME="$TOP" GIT_CONFIG_NOSYSTEM=1
    export GIT_AUTHOR_NAME=A GIT_AUTHOR_EMAIL=a@example.com GIT_COMMITTER_NAME=A GIT_COMMITTER_EMAIL=a@example.com
    unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE XDG_CONFIG_HOME KERF_NVRTC_OPTIONS
    cd "$TOP/repo" && exec >"$TOP/stdout" 2>"$TOP/stderr"
    )" + command;
  const int status = std::system(script.c_str());
  Result result{WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(top_ / "stdout"), read_file(top_ / "stderr")};
  if (!fs::exists(top_ / "out/summary.json")) return result;
  result.summary = read_file(top_ / "out/summary.json");
  result.markdown = read_file(top_ / "out/report.md");
  const nlohmann::json summary = nlohmann::json::parse(result.summary);
  for (const nlohmann::json& one : summary.at("cases")) {
    const std::string device = one.at("device");
    const std::string name = one.at("name").get<std::string>() + (device.empty() ? "" : "@" + device);
    result.statuses[name] = one.at("status");
    result.performances[name] = one.at("performance");
  }
  return result;
}

std::string Sandbox::shell(const std::string& command) const {
  const Result result = run("set -e; " + command);
  EXPECT_EQ(result.exit_status, 0) << command << "\n" << result.errors;
  return result.output;
}

void Sandbox::commit() const {
  shell("[ -e .git ] || git init -q -b main; git add -A; git commit -q --allow-empty -m Step");
}

Result Sandbox::kerf(const std::string& subcommand, const std::string& arguments) const {
  return run("\"$KERF\" " + subcommand + " -o \"$TOP/out\" " + arguments);
}

std::string built_file(const std::string& name) { return build_folder() / "harness/tests" / name; }

std::string kernel_source(const std::string& value, const std::string& name) {
  return "extern \"C\" __global__ void " + name + "(float* p) { p[threadIdx.x] = " + value + "; }";
}

}  // namespace kerf::harness
