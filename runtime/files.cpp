#include "runtime/files.h"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <memory>

#include "core/error.h"

namespace kerf {
namespace {

struct Closer {
  void operator()(FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<FILE, Closer>;

}  // namespace

std::string read_file(const std::filesystem::path& path, size_t most_bytes) {
  const auto check_size = [&](size_t size) {
    if (size > most_bytes) fail("{} is too large: it may have at most {} MiB", path.string(), most_bytes >> 20);
  };
  std::string bytes;
  std::error_code no_size;
  if (const size_t size = std::filesystem::file_size(path, no_size); !no_size) {
    check_size(size);
    bytes.reserve(size);
  }
  const File file(std::fopen(path.c_str(), "rb"));
  std::array<char, 1 << 16> chunk;
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
    check_size(bytes.size());
  }
  if (!file || std::ferror(file.get()) != 0) fail("cannot read {}: {}", path.string(), std::strerror(errno));
  return bytes;
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::error_code error;
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), error);
  if (error) fail("cannot make the folder {}: {}", path.parent_path().string(), error.message());
  const std::string partial = fmt::format("{}.{}.partial", path.string(), gettid());
  const File file(std::fopen(partial.c_str(), "wb"));
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() || std::fflush(file.get()) != 0 ||
      std::rename(partial.c_str(), path.c_str()) != 0) {
    const std::string cause = std::strerror(errno);
    std::remove(partial.c_str());
    fail("cannot write {}: {}", path.string(), cause);
  }
}

}  // namespace kerf
