#include "runtime/check/sorted_ranges.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace kerf::check {

// An order statistic rises with each key, so it lies between that of the earliest ends and that of the latest.
std::vector<Range> sorted(Op op, DType type, std::span<const Range> keys, bool descending) {
  using End = std::pair<Element, int64_t>;
  const bool real = is_float(type);
  const auto is_less = [&](Element a, Element b) {
    return real ? a.real < b.real || (std::isnan(b.real) && !std::isnan(a.real)) : a.integer < b.integer;
  };
  const auto precedes = [&](const End& a, const End& b) {
    const bool is_below = is_less(a.first, b.first);
    return is_below || is_less(b.first, a.first) ? is_below != descending : a.second < b.second;
  };
  std::vector<End> lows, highs;
  for (const Range key : keys) {
    lows.emplace_back(key.low, lows.size());
    highs.emplace_back(real && is_anything(key, type) ? Element{.real = NAN} : key.high, highs.size());
  }
  std::ranges::sort(lows, precedes);
  std::ranges::sort(highs, precedes);

  std::vector<Range> results;
  const auto& [earliest, latest] = descending ? std::tie(highs, lows) : std::tie(lows, highs);
  for (size_t at = 0; at < keys.size(); ++at) {
    if (op == Op::kSort) {
      const Range range{lows[at].first, highs[at].first};
      results.push_back(real && std::isnan(range.high.real) && !std::isnan(range.low.real) ? anything(type) : range);
    } else if (at + 1 == keys.size() || precedes(latest[at], earliest[at + 1])) {
      // No key can cross here, so those since the last such place stay among themselves.
      const auto [first, last] =
          std::ranges::minmax(std::span(lows).subspan(results.size(), at + 1 - results.size()), {}, &End::second);
      results.resize(at + 1, {{.integer = first.second}, {.integer = last.second}});
    }
  }
  return results;
}

}  // namespace kerf::check
