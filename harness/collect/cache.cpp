#include "harness/collect/cache.h"

#include "harness/system/digest.h"
#include "harness/system/error.h"
#include "harness/system/interrupt.h"

namespace kerf::harness {
namespace {

fs::path named_root(const Environment& environment) {
  if (const std::string own = value_of(environment, "KERF_CACHE"); !own.empty()) return own;
  if (const fs::path all = value_of(environment, "XDG_CACHE_HOME"); !all.empty()) return all / "kerf";
  if (const fs::path home = value_of(environment, "HOME"); !home.empty()) return home / ".cache/kerf";
  throw Error("there is no place for the cache: set KERF_CACHE, XDG_CACHE_HOME or HOME");
}

fs::path made(const fs::path& folder) {
  make_ignored_folder(folder);
  return folder;
}

}  // namespace

fs::path cache_root(const Environment& environment) {
  return fs::weakly_canonical(fs::absolute(named_root(environment)));
}

Source SourceStore::add(std::string_view text, Language language) const {
  Source source = locate(digest(text), language);
  std::error_code absent;
  if (fs::file_size(source.path, absent) != text.size()) write_file(source.path, text);
  return source;
}

Source SourceStore::locate(const std::string& hash, Language language) const {
  const char* extension = language == Language::kCuda ? "cu" : language == Language::kPtx ? "ptx" : "cpp";
  return {hash, fmt::format("{}/{}.{}", folder_.native(), hash, extension), language};
}

Cache::Cache(const Environment& environment)
    : root_(made(cache_root(environment))), in_use_(cache_lock(root_), throw_if_interrupted, FileLock::kShared) {}

fs::path Cache::checkout(const fs::path& repository) const {
  return root_ / "checkouts" / digest(repository.native()).substr(0, 12);
}

}  // namespace kerf::harness
