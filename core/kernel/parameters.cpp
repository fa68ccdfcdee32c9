#include "core/kernel/parameters.h"

#include <set>

namespace kerf {
namespace {

constexpr int64_t kWordBytes = 8;
// Counts of blocks, counters, the fault word and the bounds of loops.
constexpr int64_t kScheduleBytes = 512;

class SizeParameters {
 public:
  void add(const Size& size) {
    if (!size.is_constant()) plain_.insert(size.text());
  }

  void add(const Index& index) {
    add(index.offset());
    for (const Index::Term& term : index.terms()) {
      add(term.coefficient);
      if (term.atom->variable) continue;
      add(term.atom->dividend);
      for (const Size& divisor : {term.atom->divisor, term.atom->modulus.value_or(1)}) {
        if (!divisor.is_constant()) divisors_.insert(divisor.text());
      }
    }
  }

  void add(const Index& index, const Mask& mask) {
    add(index);
    for (const Condition& condition : mask) {
      add(condition.index);
      add(condition.bound);
    }
  }

  int64_t bytes() const { return std::ssize(plain_) * kWordBytes + std::ssize(divisors_) * kDivisorBytes; }

 private:
  std::set<std::string> plain_;
  std::set<std::string> divisors_;
};

}  // namespace

int64_t parameter_bytes_bound(const Kernel& kernel) {
  SizeParameters sizes;
  int64_t words = std::ssize(kernel.buffers);
  for (const Scalar& scalar : kernel.scalars) {
    // A reduction may have partial results, and a place in shared memory.
    words += scalar.op == Op::kScalar ? 1 : spans_rows(scalar.op) ? 2 : 0;
    // A sort may have eight arrays in the workspace.
    words += is_sort(scalar.op) ? 8 : 0;
    sizes.add(scalar.index, scalar.mask);
  }
  for (const Store& store : kernel.stores) sizes.add(store.offset, store.mask);
  // Flattening divides by an axis, and by all that lie within it.
  return words * kWordBytes + sizes.bytes() + 2 * std::ssize(kernel.axes) * kDivisorBytes + kScheduleBytes;
}

}  // namespace kerf
