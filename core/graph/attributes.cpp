#include "core/graph/attributes.h"

#include <algorithm>

#include "core/support/hash.h"
#include "core/symbolic/identity.h"

namespace kerf {
namespace {

template <class... Cases>
struct Match : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Match(Cases...) -> Match<Cases...>;

bool are_axes(std::vector<int> axes, int rank) {
  std::ranges::sort(axes);
  return axes.empty() || (axes.front() >= 0 && axes.back() < rank && std::ranges::adjacent_find(axes) == axes.end());
}

}  // namespace

bool attributes_suit(const Attributes& attributes, Op op, int rank) {
  using namespace attr;
  const OpKind kind = info(op).kind;
  return std::visit(
      Match{
          [&](None) {
            return kind == OpKind::kSource || kind == OpKind::kPointwise || kind == OpKind::kMatmul ||
                   (kind == OpKind::kView && op != Op::kPermute && op != Op::kSlice && op != Op::kFlip);
          },
          [&](Position a) { return (op == Op::kInput || op == Op::kScalar) && a.position >= 0; },
          [&](Literal) { return op == Op::kLiteral; },
          [&](const Extent&) { return op == Op::kSize; },
          [&](Clamp) { return op == Op::kMaximum || op == Op::kMinimum; },
          [&](Mirrored) { return is_commutative(op); },
          [&](const Reduced& a) {
            return is_reduction(op) && std::ranges::is_sorted(a.axes) && are_axes(a.axes, rank);
          },
          [&](const Permutation& a) {
            return op == Op::kPermute && std::ssize(a.axes) == rank && are_axes(a.axes, rank);
          },
          [&](Axis a) {
            return (op == Op::kConcat || op == Op::kFlip || is_lookup(op) || is_scan(op) || is_scatter(op)) &&
                   are_axes({a.axis}, rank);
          },
          [&](Order a) { return is_sort(op) && are_axes({a.axis}, rank); },
          [&](const Slice& a) { return op == Op::kSlice && are_axes({a.axis}, rank); },
          [&](const Pad& a) { return op == Op::kPad && are_axes({a.axis}, rank); },
      },
      attributes);
}

Attributes map_sizes(Attributes attributes, const std::function<Size(const Size&)>& replacement) {
  const auto replace = [&](auto&... sizes) { ((sizes = replacement(sizes)), ...); };
  if (auto* extent = std::get_if<attr::Extent>(&attributes)) replace(extent->value);
  if (auto* slice = std::get_if<attr::Slice>(&attributes)) replace(slice->start, slice->step, slice->stop);
  if (auto* pad = std::get_if<attr::Pad>(&attributes)) replace(pad->before, pad->after);
  return attributes;
}

uint64_t hash_attributes(const Attributes& attributes) {
  using namespace attr;
  const uint64_t fields = std::visit(
      Match{
          [](None) { return hash_parts(0); },
          [](Position a) { return hash_parts(a.position); },
          [](Literal a) { return std::bit_cast<uint64_t>(a.value); },
          [](const Extent& a) { return hash_size(a.value); },
          [](Clamp) { return hash_parts(0); },
          [](Mirrored) { return hash_parts(0); },
          [](const Reduced& a) { return hash_each(a.axes, std::identity()); },
          [](const Permutation& a) { return hash_each(a.axes, std::identity()); },
          [](Axis a) { return hash_parts(a.axis); },
          [](Order a) { return hash_parts(a.axis, a.descending); },
          [](const Slice& a) { return hash_parts(a.axis, hash_size(a.start), hash_size(a.step), hash_size(a.stop)); },
          [](const Pad& a) { return hash_parts(a.axis, hash_size(a.before), hash_size(a.after)); },
      },
      attributes);
  return hash_parts(attributes.index(), fields);
}

}  // namespace kerf
