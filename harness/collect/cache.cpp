#include "harness/collect/cache.h"

#include "harness/system/digest.h"
#include "harness/system/error.h"

namespace kerf::harness {
namespace {

fs::path cache_root(const Environment& environment) {
  if (const std::string own = value_of(environment, "KERF_CACHE"); !own.empty()) return own;
  if (const fs::path all = value_of(environment, "XDG_CACHE_HOME"); !all.empty()) return all / "kerf";
  if (const fs::path home = value_of(environment, "HOME"); !home.empty()) return home / ".cache/kerf";
  throw Error("there is no place for the cache: set KERF_CACHE, XDG_CACHE_HOME or HOME");
}

}  // namespace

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

Cache::Cache(const Environment& environment) : root_(fs::weakly_canonical(fs::absolute(cache_root(environment)))) {
  make_ignored_folder(root_);
}

fs::path Cache::checkout(const fs::path& repository) const {
  return root_ / "checkouts" / digest(repository.native()).substr(0, 12);
}

}  // namespace kerf::harness
