#include "core/cuda_helpers.h"

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/cuda_library.h"
#include "core/names.h"
#include "core/op.h"

namespace kerf {
namespace {

constexpr std::string_view kKeywords = R"(
  alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl concept
  const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default delete do double
  dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
  noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires return short
  signed sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef typeid
  typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
  threadIdx blockIdx blockDim gridDim warpSize NULL assert offsetof va_arg va_copy va_end va_start linux unix t
)";

template <class Visit>
void for_each_identifier(std::string_view code, Visit visit) {
  for (size_t begin = 0, end = 0; begin < code.size(); begin = end + 1) {
    for (end = begin; end < code.size() && is_identifier_char(code[end]);) ++end;
    if (end > begin) visit(code.substr(begin, end - begin));
  }
}

struct Library {
  std::unordered_map<std::string_view, size_t> positions;
  std::vector<std::vector<size_t>> needs;
  std::unordered_set<std::string_view> reserved;

  Library() {
    for (const CudaHelper& helper : cuda_library()) {
      needs.push_back(used_by(helper.code));
      positions.emplace(helper.name, needs.size() - 1);
      reserved.insert(helper.name);
    }
    const auto reserve = [&](std::string_view word) { reserved.insert(word); };
    for_each_identifier(kKeywords, reserve);
    for (const OpInfo& op : all_ops()) for_each_identifier(op.cuda_real, reserve);
  }

  std::vector<size_t> used_by(std::string_view code) const {
    std::vector<size_t> used;
    for_each_identifier(code, [&](std::string_view word) {
      if (const auto helper = positions.find(word); helper != positions.end()) used.push_back(helper->second);
    });
    return used;
  }
};

const Library& library() {
  static const Library kLibrary;
  return kLibrary;
}

}  // namespace

std::string cuda_helpers_for(std::string_view code) {
  std::vector<bool> needed(cuda_library().size());
  for (const size_t helper : library().used_by(code)) needed[helper] = true;
  for (size_t helper = needed.size(); helper-- > 0;) {
    for (const size_t other : library().needs[helper]) needed[other] = needed[other] || needed[helper];
  }
  std::string text;
  for (size_t helper = 0; helper < needed.size(); ++helper) {
    if (needed[helper]) text.append(cuda_library()[helper].code.substr(1)).append("\n");
  }
  return text;
}

bool is_reserved_in_cuda(std::string_view name) { return library().reserved.contains(name); }

}  // namespace kerf
