// The functions and types that generated code may use. It includes no header, and carries only those that it needs.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace kerf {

struct Helper {
  std::string_view name;
  std::string_view code;  // starts with a newline
};

class HelperLibrary {
 public:
  // A helper comes after those that it uses. The text must outlive the library.
  explicit HelperLibrary(const std::vector<std::span<const Helper>>& parts);

  // The definitions that `code` needs, directly or through each other, in an order that compiles.
  std::string needed_by(std::string_view code) const;

  // Keywords and the helpers' names are reserved, and so are the identifiers in any text that is given here.
  void reserve(std::string_view text);
  bool is_reserved(std::string_view name) const { return reserved_.contains(name); }

 private:
  std::vector<size_t> used_by(std::string_view code) const;

  std::vector<Helper> helpers_;
  std::vector<std::vector<size_t>> needs_;
  std::unordered_map<std::string_view, size_t> positions_;
  std::unordered_set<std::string_view> reserved_;
};

// Outside comments.
std::unordered_set<std::string_view> identifiers_in(std::string_view code);

}  // namespace kerf
