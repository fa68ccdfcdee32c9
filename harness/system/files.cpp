#include "harness/system/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "harness/system/error.h"

namespace kerf::harness {
namespace {

[[noreturn]] void fail(std::string_view action, const fs::path& path) {
  throw Error("cannot {} {}: {}", action, path.string(), std::strerror(errno));
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  if (!folder.empty()) fs::create_directories(folder, error);
  if (error) throw Error("cannot make the folder {}: {}", folder.string(), error.message());
}

int create_file(const fs::path& path) {
  make_folder(path.parent_path());
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (file < 0) fail("write", path);
  return file;
}

// Returns the number of bytes read. The buffer only grows.
size_t read_into(std::string& buffer, const fs::path& path, size_t offset) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail("read", path);
  const size_t expected = std::max<size_t>(status.st_size, offset) - offset;
  if (buffer.size() <= expected) buffer.resize(expected + 1);
  size_t size = 0;
  while (const ssize_t count = pread(file.get(), buffer.data() + size, buffer.size() - size, offset + size)) {
    if (count < 0) fail("read", path);
    size += count;
    if (size == buffer.size()) buffer.resize(2 * size);
  }
  return size;
}

}  // namespace

std::string read_file(const fs::path& path, size_t offset) {
  std::string content;
  content.resize(read_into(content, path, offset));
  return content;
}

void scan_file(const fs::path& path, const std::function<void(std::string_view)>& use) {
  thread_local std::string spare;
  std::string buffer = std::move(spare);  // `use` may scan another file.
  const size_t size = read_into(buffer, path, 0);
  use({buffer.data(), size});
  spare = std::move(buffer);
}

void write_file(const fs::path& path, std::string_view content) {
  // Containers that share a folder have the same thread ids.
  static const auto kProcess = std::random_device()();
  const fs::path draft = path.parent_path() / fmt::format(".kerf-draft-{}-{}", kProcess, gettid());
  {
    const FileDescriptor file(create_file(draft));
    while (!content.empty()) {
      const ssize_t count = write(file.get(), content.data(), content.size());
      if (count < 0) break;
      content.remove_prefix(count);
    }
  }
  if (content.empty() && rename(draft.c_str(), path.c_str()) == 0) return;
  const int cause = errno;
  unlink(draft.c_str());
  errno = cause;
  fail("write", path);
}

std::string file_stamp(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return "absent";
  return fmt::format("{} {}.{}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

std::optional<fs::path> path_within(const fs::path& folder, const fs::path& path) {
  fs::path relative = path.lexically_relative(folder);
  if (relative.empty() || *relative.begin() == "..") return std::nullopt;
  return relative;
}

void make_ignored_folder(const fs::path& folder) {
  if (fs::exists(folder) && !fs::is_directory(folder)) throw Error("{} is not a folder", folder.string());
  make_folder(folder);
  if (fs::is_empty(folder)) write_file(folder / ".gitignore", "*\n");
}

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) close(number_);
}

FileLock::FileLock(const fs::path& path, const std::function<void()>& waiting, Kind kind) : file_(create_file(path)) {
  while (flock(file_.get(), (kind == kShared ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) fail("lock", path);
    waiting();
    usleep(100'000);
  }
}

}  // namespace kerf::harness
