#include "harness/collect/checkout.h"

#include <algorithm>

#include "harness/system/digest.h"
#include "harness/system/error.h"
#include "harness/system/interrupt.h"
#include "harness/system/text.h"

namespace kerf::harness {
namespace {

// There while the folders are in a state that a build tool understands: the setup, then the tree's paths.
constexpr const char* kContentsFile = "contents";
// There while the last build is complete: its inputs.
constexpr const char* kBuiltFile = "built";
constexpr size_t kBuildLogLines = 30;

std::string read_if_present(const fs::path& file) { return fs::exists(file) ? read_file(file) : ""; }

bool is_in_place(const fs::path& path, const TreeFile& file) {
  const fs::file_status status = fs::symlink_status(path);
  if (file.mode == TreeFile::kLink)
    return fs::is_symlink(status) && blob_id(fs::read_symlink(path).native()) == file.blob;
  const bool is_executable = (status.permissions() & fs::perms::owner_exec) != fs::perms::none;
  return fs::is_regular_file(status) && is_executable == (file.mode == TreeFile::kExecutable) &&
         blob_id(read_file(path)) == file.blob;
}

}  // namespace

Checkout::Checkout(fs::path folder, const Config& config)
    : folder_(std::move(folder)),
      source_(folder_ / "source"),
      build_(config.build_folder.empty() ? folder_ / "build" : source_ / config.build_folder) {}

// Build tools leave behind what they made of a file that is now gone, and it would hide that removal.
bool Checkout::can_build_on(const Build& wanted) const {
  const std::vector<std::string> contents = split(read_if_present(folder_ / kContentsFile), '\0');
  return !contents.empty() && contents[0] == wanted.setup && fs::exists(build_) &&
         std::all_of(contents.begin() + 1, contents.end(),
                     [&](auto& path) { return wanted.tree.files.contains(path); });
}

bool Checkout::write_tree(const Repository& repository, const Tree& tree) const {
  bool wrote = false;
  for (const auto& [name, file] : tree.files) {
    const fs::path path = source_ / name;
    if (is_in_place(path, file)) continue;
    wrote = true;
    fs::remove_all(path);
    if (file.mode == TreeFile::kLink) {
      fs::create_directories(path.parent_path());
      fs::create_symlink(repository.read(file), path);
    } else {
      write_file(path, repository.read(file));
      if (file.mode == TreeFile::kExecutable) fs::permissions(path, fs::perms::owner_exec, fs::perm_options::add);
    }
  }
  return wrote;
}

bool Checkout::build(const Repository& repository, const Build& wanted, const std::string& side, Step& step) const {
  const bool is_incremental = can_build_on(wanted);
  const bool was_built = is_incremental && read_if_present(folder_ / kBuiltFile) == wanted.inputs;
  // If Kerf is killed from here on, any file may be half written, and the next build starts afresh.
  fs::remove(folder_ / kContentsFile);
  fs::remove(folder_ / kBuiltFile);
  if (!is_incremental) fs::remove_all(folder_);
  fs::create_directories(source_);
  fs::create_directories(build_);
  const bool is_needed = write_tree(repository, wanted.tree) || !was_built;

  std::string contents = wanted.setup;
  for (const auto& [name, file] : wanted.tree.files) contents.append(1, '\0').append(name);
  const fs::path log = folder_ / "build.log";
  Exit exit{.succeeded = true};
  try {
    if (is_needed && !wanted.command.empty()) exit = run_build(wanted.command, source_, wanted.environment, log, step);
  } catch (const Error&) {
    if (interrupted()) write_file(folder_ / kContentsFile, contents);  // The build tool had time to clean up.
    throw;
  }
  write_file(folder_ / kContentsFile, contents);
  if (!exit.succeeded) {
    throw Error("the build of the {} failed: it {}. The end of {}:{}", side, exit.description, log.string(),
                log_tail(log, kBuildLogLines));
  }
  write_file(folder_ / kBuiltFile, wanted.inputs);
  return is_needed;
}

}  // namespace kerf::harness
