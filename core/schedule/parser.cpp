#include <algorithm>
#include <array>

#include "core/schedule/flat.h"
#include "core/schedule/text.h"
#include "core/text/lexer.h"

namespace kerf {
namespace {

using enum Binding;

// Far more than any kernel can use. They keep the verifier's searches short.
constexpr size_t kMaxDigits = 16;
constexpr size_t kMaxGroups = 64;
constexpr size_t kMaxLayouts = 256;

class ScheduleParser {
 public:
  ScheduleParser(std::string_view text, const std::string& file) : lexer_(text, file) {}

  ScheduleText parse() {
    do {
      // Files that were joined have the line several times.
      while (lexer_.accept("format")) format_line();
      lexer_.expect("scheduler");
      text_.schedules.push_back({.scheduler = name("the scheduler's name")});
      while (lexer_.expect(Token::Kind::kNewline, "the end of the line"), !at_end_of_schedule())
        statement(text_.schedules.back());
    } while (lexer_.peek().kind != Token::Kind::kEnd);
    return std::move(text_);
  }

 private:
  void format_line() {
    const Location at = lexer_.peek().location;
    const int format = number(1);
    if (format > kScheduleFormat) {
      lexer_.fail_at(at, fmt::format("format {} needs a newer Kerf; this one reads schedules up to format {}", format,
                                     kScheduleFormat));
    }
    if (!text_.schedules.empty() && format != text_.format)
      lexer_.fail_at(at, fmt::format("the schedules above have format {}, and a file has only one", text_.format));
    text_.format = format;
    lexer_.expect(Token::Kind::kNewline, "the end of the line");
  }

  bool is_older() const { return text_.format < kScheduleFormat; }

  void needs_this_format(Location at, std::string_view what) const {
    if (is_older()) lexer_.fail_at(at, fmt::format("{} needs 'format {}' as the first line", what, kScheduleFormat));
  }

  // For a word that older formats lack.
  bool accept_new(std::string_view word) {
    if (lexer_.peek().text == word) needs_this_format(lexer_.peek().location, fmt::format("'{}'", word));
    return lexer_.accept(word);
  }

  bool at_end_of_schedule() const {
    return lexer_.peek().kind == Token::Kind::kEnd || lexer_.peek().text == "scheduler" ||
           lexer_.peek().text == "format";
  }
  std::string name(std::string_view what) { return std::string(lexer_.expect(Token::Kind::kName, what).text); }

  int number(int least, int most = 1 << 20) {
    const Location at = lexer_.peek().location;
    const int64_t value = lexer_.expect_integer("a number");
    if (value < least || value > most) lexer_.fail_at(at, fmt::format("expected a number from {} to {}", least, most));
    return static_cast<int>(value);
  }

  ScalarId value() {
    lexer_.expect("%");
    return number(0);
  }

  // Whether it is the second.
  bool either(std::string_view first, std::string_view second) {
    if (lexer_.accept(first)) return false;
    if (!lexer_.accept(second)) lexer_.fail_expecting(fmt::format("{} or {}", first, second));
    return true;
  }

  template <class Enum>
  Enum one_of(std::initializer_list<Enum> old, std::initializer_list<Enum> added) {
    std::vector<std::string_view> words;
    for (const Enum choice : old) {
      if (lexer_.accept(words.emplace_back(name_of(choice)))) return choice;
    }
    for (const Enum choice : added) {
      if (accept_new(words.emplace_back(name_of(choice)))) return choice;
    }
    lexer_.fail_expecting(fmt::to_string(fmt::join(words, " or ")));
  }

  template <class Named>
  int declared(const std::vector<Named>& all, std::string_view what) {
    const auto found = std::ranges::find(all, lexer_.peek().text, &Named::name);
    if (found == all.end()) lexer_.fail_expecting(fmt::format("the name of {} above", what));
    lexer_.next();
    return static_cast<int>(found - all.begin());
  }

  template <class T>
  T& add(std::vector<T>& all, size_t most, std::string_view what) {
    if (all.size() == most)
      lexer_.fail_at(lexer_.peek().location, fmt::format("there may be at most {} {}", most, what));
    return all.emplace_back();
  }

  void statement(Schedule& schedule) {
    if (lexer_.accept("index")) {
      schedule.wide_index = either("i32", "i64");
    } else if (lexer_.accept("statistics")) {
      schedule.online = either("two_pass", "online");
    } else if (lexer_.accept("blocks_per_sm")) {
      schedule.blocks_per_sm = number(1);
    } else if (lexer_.accept("tile")) {
      group(schedule.tiling);
    } else if (accept_new("peel")) {
      Group& peeled = schedule.tiling[declared(schedule.tiling, "a group tiled")];
      peeled.is_peeled = true;
      if (lexer_.accept("at")) peeled.anchor = lexer_.accept("store") ? Anchor{number(0), true} : Anchor{value()};
    } else if (lexer_.accept("sweep")) {
      if (schedule.swept >= 0 && !is_older())
        lexer_.fail_at(lexer_.peek().location, "one 'sweep' is enough: the other reduced groups are swept with it");
      schedule.swept = declared(schedule.tiling, "a group tiled");
    } else if (schedule.swept >= 0 && lexer_.accept("shortest")) {
      schedule.tiling[schedule.swept].shortest = number(1, INT32_MAX);
    } else if (accept_new("layout")) {
      layout(schedule);
    } else if (accept_new("finish")) {
      lexer_.expect("by");
      schedule.finish = declared(schedule.layouts, "a layout");
    } else if (lexer_.accept("keep")) {
      schedule.keeps.push_back({value(), placement(schedule)});
    } else if (accept_new("store")) {
      schedule.tiled_stores.push_back({number(0), placement(schedule)});
    } else if (accept_new("multiply")) {
      schedule.instruction = one_of({Instruction::kFma, Instruction::kMma, Instruction::kWgmma}, {});
    } else if (accept_new("stages")) {
      schedule.stages = number(1);
    } else if (accept_new("band")) {
      schedule.band = number(1);
    } else if (accept_new("copies")) {
      schedule.has_tensor_copies = either("thread", "tensor");
    } else if (accept_new("split")) {
      schedule.splits.push_back(value());
    } else if (lexer_.accept("stores")) {
      schedule.streams = either("cached", "streaming");
    } else if (lexer_.accept("prefetch")) {
      schedule.prefetch = number(0);
    } else if (is_older() && lexer_.accept("retile")) {
      schedule.layouts.resize(1);
      group(schedule.layouts[0].tiling);
    } else if (is_older() && lexer_.accept("stage")) {
      schedule.tiled_stores.push_back({number(0), {Space::kShared}});
    } else {
      lexer_.fail_expecting(
          "index, statistics, blocks_per_sm, tile, peel, sweep and then shortest, layout, finish, keep, store, "
          "multiply, stages, band, copies, split, "
          "stores, prefetch or scheduler");
    }
  }

  void group(Tiling& tiling) {
    Group& group = add(tiling, kMaxGroups, "groups");
    group.name = name("the group's name");
    lexer_.expect("[");
    while (!lexer_.accept("]")) {
      if (!group.axes.empty()) lexer_.expect(",");
      lexer_.expect("$");
      group.axes.push_back(number(0));
    }
    digits(group);
  }

  void digits(Group& group) {
    lexer_.expect("=");
    // Older formats have each binding once, in this order.
    constexpr std::array kOrder = {kSerial, kBlock, kUnroll, kThread, kVector};
    for (auto next = kOrder.begin(); lexer_.peek().kind == Token::Kind::kName;) {
      const Location at = lexer_.peek().location;
      Digit digit{one_of({kSerial, kBlock, kUnroll, kThread, kVector}, {kCluster, kWarp, kTask, kStrip})};
      lexer_.expect("(");
      digit.extent = digit.is_outer() && digit.binding != kCluster && lexer_.accept("*") ? kOpen : number(1);
      lexer_.expect(")");
      next = std::find(next, kOrder.end(), digit.binding);
      if (next == kOrder.end() || (digit.binding == kSerial && digit.extent != kOpen)) {
        needs_this_format(at, "a digit outside the order serial(*) block unroll thread vector");
      } else {
        ++next;
      }
      if (digit.extent != 1) add(group.digits, kMaxDigits, "digits in a group") = digit;
    }
  }

  void layout(Schedule& schedule) {
    if (std::ranges::count(schedule.layouts, lexer_.peek().text, &ThreadLayout::name) > 0)
      lexer_.fail_expecting("a name that no layout has yet");
    ThreadLayout& layout = add(schedule.layouts, kMaxLayouts, "layouts");
    layout.name = name("the layout's name");
    lexer_.expect(":");
    if (lexer_.accept(kFlat)) return digits(layout.tiling.emplace_back(flat_group(schedule.tiling)));
    do {
      const Group& tiled = schedule.tiling[declared(schedule.tiling, "a group tiled")];
      digits(add(layout.tiling, kMaxGroups, "groups") = {tiled.name, tiled.axes});
    } while (lexer_.accept(","));
  }

  Placement placement(const Schedule& schedule) {
    Placement placement{one_of({Space::kRegister, Space::kShared, Space::kRecompute}, {Space::kStack})};
    SharedLayout& shared = placement.shared;
    if (accept_new("[")) {
      do {
        add(shared.order, kMaxGroups, "groups") = schedule.tiling[declared(schedule.tiling, "a group tiled")].name;
      } while (lexer_.accept(","));
      lexer_.expect("]");
    }
    if (accept_new("pad")) {
      lexer_.expect("(");
      shared.pad = number(1);
      if (lexer_.accept(",")) shared.period = number(1, INT32_MAX);
      lexer_.expect(")");
    }
    if (accept_new("skew")) {
      lexer_.expect("(");
      shared.skew = number(1);
      lexer_.expect(")");
    }
    if (accept_new("swizzle")) {
      lexer_.expect("(");
      shared.swizzle = number(1);
      lexer_.expect(")");
    }
    if (accept_new("by")) placement.layout = declared(schedule.layouts, "a layout");
    return placement;
  }

  Lexer lexer_;
  ScheduleText text_;
};

}  // namespace

ScheduleText parse_schedules(std::string_view text, const std::string& file) {
  return ScheduleParser(text, file).parse();
}

}  // namespace kerf
