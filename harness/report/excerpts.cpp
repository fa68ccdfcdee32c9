#include "harness/report/excerpts.h"

#include <algorithm>
#include <unordered_set>

#include "harness/judge/kernel_forms.h"
#include "harness/system/files.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

constexpr size_t kLongText = 32 << 10;
constexpr size_t kLeadIn = 2 << 10;

using Pieces = std::vector<std::string_view>;

// The pieces lie in `file`, in order, and start lines.
Excerpt join_pieces(std::string_view file, const Pieces& pieces) {
  Excerpt excerpt;
  const char* counted_to = file.data();
  int number = 1;
  for (std::string_view piece : pieces) {
    number += count_lines({counted_to, piece.data()});
    for (; !piece.empty(); ++number) {
      std::string line(piece.substr(0, piece.find('\n')));
      piece.remove_prefix(std::min(line.size() + 1, piece.size()));
      std::erase_if(line, [](char c) { return c == '\r' || c == '\0'; });
      // One line added to a CUDA source moves every `.loc` of its PTX.
      if (trim(line).starts_with(".loc ") || trim(line).starts_with(".loc\t")) continue;
      excerpt.text.append(line).append("\n");
      excerpt.line_numbers.push_back(number);
    }
    counted_to = piece.data();
  }
  return excerpt;
}

Pieces used_pieces(const Kernel* kernel, std::string_view file) {
  Pieces pieces;
  if (kernel == nullptr) return pieces;
  for (const auto& [offset, length] : normal_form(*kernel).spans) pieces.push_back(file.substr(offset, length));
  return pieces;
}

// A file without a kernel has an empty name, and counts as a whole.
bool mentions(std::string_view text, std::string_view name) {
  const auto is_in_word = [&](size_t i) {
    return i < text.size() && (std::isalnum(static_cast<unsigned char>(text[i])) != 0 || text[i] == '_');
  };
  for (size_t start = text.find(name); start != std::string_view::npos; start = text.find(name, start + 1)) {
    if (name.empty() || (!is_in_word(start - 1) && !is_in_word(start + name.size()))) return true;
  }
  return false;
}

size_t common_prefix(std::string_view a, std::string_view b) {
  size_t length = 0;
  while (length + kLeadIn <= std::min(a.size(), b.size()) && a.substr(length, kLeadIn) == b.substr(length, kLeadIn))
    length += kLeadIn;
  return length;
}

std::array<Excerpt, 2> excerpts_from(const KernelPair& pair, std::array<std::string_view, 2> files) {
  const std::array kernels = {pair.base, pair.head};
  const bool is_long = std::max(files[0].size(), files[1].size()) > kLongText;
  if (!is_long && !pair.either().is_dumped()) return {excerpt_of(files[0]), excerpt_of(files[1])};

  const std::array used = {used_pieces(pair.base, files[0]), used_pieces(pair.head, files[1])};
  const size_t same = common_prefix(files[0], files[1]);
  std::array<Excerpt, 2> excerpts;
  for (const int side : {0, 1}) {
    const std::string_view file = files[side];
    const std::unordered_set<std::string_view> on_other_side(used[1 - side].begin(), used[1 - side].end());
    Pieces kept;
    for (std::string_view piece : used[side]) {
      const size_t offset = piece.data() - file.data();
      const bool is_old =
          on_other_side.contains(piece) || offset + piece.size() <= same || (is_long && !pair.has_both());
      if (is_old && !mentions(piece, kernels[side]->name)) continue;
      // A file that the normaliser could not take apart is one piece.
      if (piece.size() == file.size() && same > kLongText) piece.remove_prefix(file.rfind('\n', same - kLeadIn) + 1);
      kept.push_back(piece);
    }
    excerpts[side] = join_pieces(file, kept);
  }
  return excerpts;
}

void scan_source(const Kernel* kernel, const std::function<void(std::string_view)>& use) {
  return kernel != nullptr ? scan_file(kernel->source.path, use) : use("");
}

}  // namespace

int count_lines(std::string_view text) {
  int lines = 0;
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n', end + 1)) ++lines;
  return lines;
}

Excerpt excerpt_of(std::string_view text) { return join_pieces(text, {text}); }

std::array<Excerpt, 2> excerpts_of(const KernelPair& pair) {
  std::array<Excerpt, 2> excerpts;
  scan_source(pair.base, [&](std::string_view base) {
    scan_source(pair.head, [&](std::string_view head) { excerpts = excerpts_from(pair, {base, head}); });
  });
  return excerpts;
}

}  // namespace kerf::harness
