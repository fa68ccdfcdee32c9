#include "core/helper_library.h"

#include <algorithm>

#include "core/names.h"

namespace kerf {
namespace {

constexpr std::string_view kKeywords = R"(
  alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl concept
  const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default delete do double
  dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
  noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires return short
  signed sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef typeid
  typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
  linux unix t
)";

template <class Visit>
void for_each_identifier(std::string_view code, Visit visit) {
  for (size_t begin = 0, end = 0; begin < code.size(); begin = end + 1) {
    for (end = begin; end < code.size() && is_identifier_char(code[end]);) ++end;
    if (end > begin) visit(code.substr(begin, end - begin));
    if (code.substr(end, 2) == "//") end = std::min(code.find('\n', end), code.size());
  }
}

}  // namespace

HelperLibrary::HelperLibrary(const std::vector<std::span<const Helper>>& parts) {
  for (const std::span<const Helper> part : parts) helpers_.insert(helpers_.end(), part.begin(), part.end());
  for (const Helper& helper : helpers_) {
    needs_.push_back(used_by(helper.code));
    positions_.emplace(helper.name, needs_.size() - 1);
    reserved_.insert(helper.name);
  }
  reserve(kKeywords);
}

void HelperLibrary::reserve(std::string_view text) {
  for_each_identifier(text, [&](std::string_view word) { reserved_.insert(word); });
}

std::vector<size_t> HelperLibrary::used_by(std::string_view code) const {
  std::vector<size_t> used;
  for_each_identifier(code, [&](std::string_view word) {
    if (const auto helper = positions_.find(word); helper != positions_.end()) used.push_back(helper->second);
  });
  return used;
}

std::string HelperLibrary::needed_by(std::string_view code) const {
  std::vector<bool> needed(helpers_.size());
  for (const size_t helper : used_by(code)) needed[helper] = true;
  for (size_t helper = needed.size(); helper-- > 0;) {
    for (const size_t other : needs_[helper]) needed[other] = needed[other] || needed[helper];
  }
  std::string text;
  for (size_t helper = 0; helper < needed.size(); ++helper) {
    if (needed[helper]) text.append(helpers_[helper].code.substr(1)).append("\n");
  }
  return text;
}

std::unordered_set<std::string_view> identifiers_in(std::string_view code) {
  std::unordered_set<std::string_view> words;
  for_each_identifier(code, [&](std::string_view word) { words.insert(word); });
  return words;
}

}  // namespace kerf
