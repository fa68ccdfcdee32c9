#include "harness/collect/config.h"

#include <toml++/toml.h>

#include <algorithm>

#include "harness/system/error.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

class ConfigReader {
 public:
  explicit ConfigReader(const std::string& origin) : origin_(origin) {}

  Config read(std::string_view text) const {
    try {
      return read_config(toml::parse(text));
    } catch (const toml::parse_error& error) {
      fail(error.source(), error.description());
    }
  }

 private:
  [[noreturn]] void fail(const toml::source_region& where, std::string_view what) const {
    throw Error("{}:{}:{}: {}", origin_, where.begin.line, where.begin.column, what);
  }

  void allow_only(const toml::table& table, std::initializer_list<std::string_view> keys) const {
    for (const auto& [key, value] : table) {
      if (is_one_of(key.str(), keys)) continue;
      fail(key.source(),
           fmt::format("unknown key '{}'; here there can be {}", key.str(), join({keys.begin(), keys.end()}, ", ")));
    }
  }

  std::string text_of(const toml::table& table, std::string_view key) const {
    const toml::node* node = table.get(key);
    if (node == nullptr) return "";
    if (!node->is_string()) fail(node->source(), fmt::format("'{}' must be a string", key));
    return std::string(trim(node->as_string()->get()));
  }

  std::vector<std::string> devices_of(const toml::table& table) const {
    const toml::node* node = table.get("devices");
    if (node == nullptr) return {};
    if (!node->is_homogeneous(toml::node_type::string) || !node->is_array()) {
      fail(node->source(), "'devices' must be a list of names, such as [\"emu:h100\"]");
    }
    std::vector<std::string> devices;
    for (const toml::node& device : *node->as_array()) devices.push_back(device.as_string()->get());
    return devices;
  }

  Suite read_suite(const toml::table& table) const {
    allow_only(table, {"name", "kind", "command", "devices"});
    for (const std::string_view key : {"name", "kind", "command"}) {
      if (text_of(table, key).empty()) fail(table.source(), fmt::format("this suite needs a '{}'", key));
    }
    const std::string kind = text_of(table, "kind");
    if (!is_one_of(kind, {"command", "gtest", "gbench"})) {
      fail(table.get("kind")->source(), fmt::format("unknown kind '{}'; it can be command, gtest or gbench", kind));
    }
    return {text_of(table, "name"),
            kind == "gtest"    ? SuiteKind::kGoogleTest
            : kind == "gbench" ? SuiteKind::kGoogleBenchmark
                               : SuiteKind::kCommand,
            text_of(table, "command"), devices_of(table)};
  }

  Config read_config(const toml::table& table) const {
    allow_only(table, {"build", "build_folder", "devices", "timeout", "repeats", "suite"});
    Config config{
        .build = text_of(table, "build"), .build_folder = text_of(table, "build_folder"), .devices = devices_of(table)};
    if (contains(config.build_folder, "/") || config.build_folder.starts_with('.')) {
      fail(table.get("build_folder")->source(), "'build_folder' must be a plain name, such as \"build\"");
    }
    if (const toml::node* node = table.get("timeout")) {
      config.timeout_seconds = node->is_number() ? node->value_or(0.0) : 0;
      if (!(config.timeout_seconds > 0)) fail(node->source(), "'timeout' must be a number of seconds above 0");
    }
    if (const toml::node* node = table.get("repeats")) {
      config.repeats = node->is_integer() ? node->value_or(-1) : -1;
      if (config.repeats < 0) fail(node->source(), "'repeats' must be a whole number, 0 or more");
    }
    const toml::node* suites = table.get("suite");
    if (suites == nullptr) return config;
    if (!suites->is_array_of_tables()) fail(suites->source(), "write each suite under [[suite]]");
    for (const toml::node& node : *suites->as_array()) {
      const Suite suite = read_suite(*node.as_table());
      if (std::any_of(config.suites.begin(), config.suites.end(),
                      [&](const Suite& s) { return s.name == suite.name; })) {
        fail(node.source(), fmt::format("two suites are named '{}'", suite.name));
      }
      config.suites.push_back(suite);
    }
    return config;
  }

  const std::string& origin_;
};

}  // namespace

Config parse_config(std::string_view text, const std::string& origin) { return ConfigReader(origin).read(text); }

}  // namespace kerf::harness
