#include "harness/report/reproduction.h"

#include <algorithm>

#include "harness/collect/variables.h"
#include "harness/system/process.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

constexpr size_t kCommitDigits = 12;

bool is_shell_name(std::string_view name) {
  return !name.empty() &&
         std::all_of(name.begin(), name.end(), [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

std::string setting_word(const std::string& setting) {
  const std::string name = setting.substr(0, setting.find('='));
  if (is_allowed_variable(name)) return shell_quote(setting);
  return shell_quote(name + "=") + (is_shell_name(name) ? "\"$" + name + "\"" : "");
}

std::string exact_pattern(const std::string& name) {
  std::string pattern = "^";
  for (const char& c : name) pattern.append(contains("\\^$.|?*+()[]{}", {&c, 1}) ? "\\" : "").append(1, c);
  return pattern + "$";
}

}  // namespace

std::string reproducing_command(const Invocation& invocation, const CaseResult& result) {
  if (invocation.subcommand == "diff")
    return "kerf diff " + shell_quote(invocation.base) + " " + shell_quote(invocation.head) +
           (invocation.compile ? " --compile" : "");
  if (invocation.subcommand != "compare") return "";
  std::string line = "kerf compare --base " + invocation.base.substr(0, kCommitDigits);
  if (!invocation.head.empty()) line += " --head " + invocation.head.substr(0, kCommitDigits);
  for (const std::string& setting : invocation.base_settings) line += " --base-env " + setting_word(setting);
  for (const std::string& setting : invocation.head_settings) line += " --head-env " + setting_word(setting);
  if (!result.key.device.empty()) line += " --device " + shell_quote(result.key.device);
  line += " --filter " + shell_quote(exact_pattern(result.key.name));
  // A test with unchanged kernels is executed only on request.
  if (result.was_executed && result.base != nullptr && result.pairs.empty()) line += " --run-all";
  if (!invocation.command.empty()) line += " --";
  for (const std::string& part : invocation.command) line += " " + shell_quote(part);
  return line;
}

}  // namespace kerf::harness
