#include "core/source/helper_library.h"

#include <algorithm>
#include <utility>

#include "core/support/error.h"
#include "core/support/names.h"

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

// Up to a blank line that is not inside a definition, which an indented line after it would show.
std::string_view take_paragraph(std::string_view& text) {
  size_t end = text.find("\n\n");
  while (end != std::string_view::npos && text.substr(end + 2).starts_with(' ')) end = text.find("\n\n", end + 2);
  end = end == std::string_view::npos ? text.size() : end + 1;
  const std::string_view paragraph = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return paragraph;
}

// The first name that stands before one of ( { = : and after any template header. Empty if there is none.
std::string_view name_defined_by(std::string_view paragraph) {
  static const std::unordered_set<std::string_view> kNoNames = identifiers_in(kKeywords);
  while (paragraph.starts_with("//") || paragraph.starts_with("template <"))
    paragraph.remove_prefix(std::min(paragraph.find('\n'), paragraph.size() - 1) + 1);
  std::string_view name;
  for_each_identifier(paragraph, [&](std::string_view word) {
    if (!name.empty() || word.starts_with("__") || kNoNames.contains(word)) return;
    const size_t next = paragraph.find_first_not_of(' ', word.data() + word.size() - paragraph.data());
    if (paragraph.find_first_of("({=:", next) == next) name = word;
  });
  return name;
}

}  // namespace

HelperLibrary::HelperLibrary() { reserve(kKeywords); }

void HelperLibrary::add(std::string_view header) {
  while (!header.empty()) {
    const std::string_view code = take_paragraph(header);
    const std::string_view name = name_defined_by(code);
    if (name.empty()) continue;
    helpers_.push_back({code, used_by(code)});
    if (!positions_.emplace(name, helpers_.size() - 1).second)
      throw InternalError(fmt::format("two paragraphs of device code define '{}'", name));
    reserved_.insert(name);
    // A helper's macros outlive it.
    bool is_macro = false;
    for_each_identifier(code, [&](std::string_view word) {
      if (std::exchange(is_macro, word == "define")) reserved_.insert(word);
    });
  }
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
    for (const size_t other : helpers_[helper].needs) needed[other] = needed[other] || needed[helper];
  }
  std::string text;
  for (size_t helper = 0; helper < needed.size(); ++helper) {
    if (needed[helper]) text.append(helpers_[helper].code).append("\n");
  }
  return text;
}

std::unordered_set<std::string_view> identifiers_in(std::string_view code) {
  std::unordered_set<std::string_view> words;
  for_each_identifier(code, [&](std::string_view word) { words.insert(word); });
  return words;
}

}  // namespace kerf
