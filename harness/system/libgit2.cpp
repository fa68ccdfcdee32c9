#include "harness/system/libgit2.h"

#include "harness/system/text.h"

namespace kerf::harness {
namespace {

struct Remedy {
  std::string_view symptom;  // A part of libgit2's message.
  std::string_view advice;
};

constexpr std::string_view kSha256Advice = "libgit2 cannot read a SHA-256 repository";

constexpr Remedy kRemedies[] = {
    {"extension: 'link'",
     "libgit2 cannot read a split index. Run `git config core.splitIndex false && git update-index --no-split-index`"},
    {"extension: 'sdir'", "libgit2 cannot read a sparse index. Run `git sparse-checkout reapply --no-sparse-index`"},
    {"index - calculated checksum",
     "Before version 1.8, libgit2 cannot read an index without a checksum, as feature.manyFiles writes it. Run `git "
     "config "
     "index.skipHash false && git update-index --force-write-index`"},
    {"extensions.refstorage", "libgit2 cannot read a reftable. Run `git refs migrate --ref-format=files`"},
    {"extensions.objectformat", kSha256Advice},
    {"object format 'sha256'", kSha256Advice},
    {"object not found", "Kerf fetches nothing. In a partial clone, run `git fetch --refetch --no-filter`"},
};

}  // namespace

void check_git(int result, std::string_view action) {
  if (result >= 0) return;
  const git_error* error = git_error_last();
  const std::string_view reason = error != nullptr ? error->message : "libgit2 gives no reason";
  for (const Remedy& remedy : kRemedies) {
    if (contains(reason, remedy.symptom)) throw Error("cannot {}: {}. {}", action, reason, remedy.advice);
  }
  throw Error("cannot {}: {}", action, reason);
}

}  // namespace kerf::harness
