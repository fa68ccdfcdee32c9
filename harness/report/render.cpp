// Lays a document out for a terminal and as Markdown.

#include <fmt/core.h>

#include <algorithm>

#include "harness/report/document.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

using Rows = std::vector<std::vector<std::string>>;

// Generated code can have lines of any length.
constexpr size_t kLongestLine = 400;

bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

size_t width_of(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), is_continuation);
}

std::string shortened(const std::string& line) {
  if (line.size() <= kLongestLine) return line;
  size_t end = kLongestLine;
  while (is_continuation(line[end])) --end;
  return line.substr(0, end) + " ...";
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines = split(text, '\n');
  std::transform(lines.begin(), lines.end(), lines.begin(), shortened);
  return lines;
}

bool is_numeric(const Rows& rows, size_t column) {
  return std::all_of(rows.begin() + 1, rows.end(), [&](const auto& row) {
    return row[column].find_first_not_of("0123456789,") == std::string::npos;
  });
}

class Terminal {
 public:
  explicit Terminal(bool in_colour) : in_colour_(in_colour) {}

  std::string render(const Document& document) {
    line(document.verdict.headline, 0, document.verdict.exit_status == kPass ? kBoldGreen : kBoldRed);
    const Block* previous = nullptr;
    for (const Block& block : document.blocks) {
      const bool follows_heading = previous != nullptr && previous->kind == Block::kHeading;
      const bool stands_apart =
          block.kind == Block::kHeading || block.kind == Block::kSubheading || block.kind == Block::kTable;
      if (stands_apart && !follows_heading) text_ += '\n';
      add(block, previous != nullptr && previous->kind == Block::kSubheading ? 4 : 2);
      previous = &block;
    }
    return text_;
  }

 private:
  static constexpr const char* kBold = "1";
  static constexpr const char* kFaint = "2";
  static constexpr const char* kRed = "31";
  static constexpr const char* kGreen = "32";
  static constexpr const char* kCyan = "36";
  static constexpr const char* kBoldRed = "1;31";
  static constexpr const char* kBoldGreen = "1;32";
  static constexpr const char* kUnderlined = "1;4";

  void line(const std::string& text, size_t margin, const char* style = nullptr) {
    text_.append(margin, ' ');
    text_ += in_colour_ && style != nullptr ? fmt::format("\033[{}m{}\033[0m\n", style, text) : text + '\n';
  }

  void add(const Block& block, size_t margin) {
    if (block.kind == Block::kTable) add_table(block.rows);
    for (const std::string& text : lines_of(block.text)) {
      switch (block.kind) {
        case Block::kHeading: line(text, 0, kUnderlined); break;
        case Block::kSubheading: line(text, 2, kBold); break;
        case Block::kDiff:
          line(text, 2, text[0] == '+' ? kGreen : text[0] == '-' ? kRed : text[0] == '@' ? kCyan : nullptr);
          break;
        case Block::kLog: line(text, 4); break;
        default: line(text, margin);
      }
    }
  }

  void add_table(const Rows& rows) {
    std::vector<std::string> lines(rows.size());
    for (size_t column = 0; column < rows[0].size(); ++column) {
      size_t width = 0;
      for (const auto& row : rows) width = std::max(width, width_of(row[column]));
      const bool is_right_aligned = is_numeric(rows, column);
      for (size_t i = 0; i < rows.size(); ++i) {
        const std::string padding(width - width_of(rows[i][column]), ' ');
        lines[i] += (is_right_aligned ? padding + rows[i][column] : rows[i][column] + padding) + "  ";
      }
    }
    for (size_t i = 0; i < lines.size(); ++i) {
      line(lines[i].substr(0, lines[i].find_last_not_of(' ') + 1), 2, i == 0 ? kFaint : nullptr);
    }
  }

  bool in_colour_;
  std::string text_;
};

// GitHub and GitLab find mentions, references and links after they have undone escapes.
bool would_be_linked(std::string_view before, std::string_view after) {
  if (before.empty()) return false;
  const bool starts_word = std::isalnum(static_cast<unsigned char>(after[0])) != 0;
  return (starts_word && contains("@#!", before.substr(before.size() - 1))) ||
         (before.ends_with(':') && after.starts_with("//")) || (before.ends_with("www") && after[0] == '.');
}

std::string escaped(std::string_view text) {
  std::string result;
  const auto is_alphanumeric = [&](size_t i) {
    return i < text.size() && std::isalnum(static_cast<unsigned char>(text[i])) != 0;
  };
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const bool is_inner_underscore = c == '_' && is_alphanumeric(i - 1) && is_alphanumeric(i + 1);
    if (would_be_linked(text.substr(0, i), text.substr(i))) result += "&#8288;";  // The invisible word joiner.
    if (c == '<' || c == '&') {
      result += c == '<' ? "&lt;" : "&amp;";
    } else {
      // GitLab takes a line that starts with a slash for a command.
      if ((contains("\\`*_[]|~$#@", {&c, 1}) && !is_inner_underscore) || (i == 0 && contains(">-+=/", {&c, 1})))
        result += '\\';
      result += c;
    }
  }
  return result;
}

std::string fenced(const std::string& text, std::string_view language) {
  std::string fence = "```";
  while (contains(text, fence)) fence += '`';
  return fmt::format("{}{}\n{}\n{}", fence, language, join(lines_of(text), "\n"), fence);
}

std::string markdown_table(const Rows& rows) {
  std::vector<std::string> lines;
  for (std::vector<std::string> row : rows) {
    for (std::string& cell : row) cell = escaped(shortened(cell));
    lines.push_back("| " + join(row, " | ") + " |");
  }
  std::string rule = "|";
  for (size_t column = 0; column < rows[0].size(); ++column) rule += is_numeric(rows, column) ? "--:|" : "---|";
  lines.insert(lines.begin() + 1, rule);
  return join(lines, "\n");
}

std::string markdown_of(const Block& block) {
  std::vector<std::string> lines = lines_of(block.text);
  std::transform(lines.begin(), lines.end(), lines.begin(), escaped);
  switch (block.kind) {
    case Block::kHeading: return "## " + join(lines, " ");
    case Block::kSubheading: return "**" + join(lines, "; ") + "**";
    case Block::kLines: return lines.size() == 1 ? lines[0] : "- " + join(lines, "\n- ");
    case Block::kTable: return markdown_table(block.rows);
    case Block::kLog: return fenced(block.text, "text");
    case Block::kDiff: return fenced(block.text, "diff");
  }
  return "";
}

}  // namespace

std::string render_terminal(const Document& document, bool in_colour) { return Terminal(in_colour).render(document); }

std::string render_markdown(const Document& document, size_t most_bytes) {
  constexpr std::string_view kCut = "\n... and the rest, which did not fit, in report.html\n";
  std::string text = "# " + escaped(document.verdict.headline) + "\n";
  for (const Block& block : document.blocks) {
    const std::string more = "\n" + markdown_of(block) + "\n";
    if (text.size() + more.size() + kCut.size() > most_bytes) return text.append(kCut);
    text += more;
  }
  return text;
}

}  // namespace kerf::harness
