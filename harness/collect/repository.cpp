#include "harness/collect/repository.h"

#include <algorithm>
#include <set>

#include "harness/system/digest.h"
#include "harness/system/libgit2.h"

namespace kerf::harness {
namespace {

git_oid parse_id(const std::string& id) {
  git_oid parsed;
  check_git(git_oid_fromstr(&parsed, id.c_str()), "read an object id");
  return parsed;
}

TreeFile stored_file(unsigned mode, const git_oid* id) {
  return {mode == GIT_FILEMODE_LINK              ? TreeFile::kLink
          : mode == GIT_FILEMODE_BLOB_EXECUTABLE ? TreeFile::kExecutable
                                                 : TreeFile::kPlain,
          git_oid_tostr_s(id)};
}

// Lets `repository` read the objects in this folder too. Only this process knows of that.
void borrow_objects(git_repository* repository, const fs::path& git_folder) {
  const auto database = git_make("open the repository's objects", git_odb_free, git_repository_odb, repository);
  check_git(git_odb_add_disk_alternate(database.get(), (git_folder / "objects").c_str()), "read a submodule");
}

// Git keeps a submodule's repository in modules/NAME even after it is gone from the checkout. A name may hold slashes.
void borrow_modules(git_repository* repository, const fs::path& folder) {
  if (fs::is_regular_file(folder / "HEAD") && fs::is_directory(folder / "objects")) {
    borrow_objects(repository, folder);
    return borrow_modules(repository, folder / "modules");
  }
  if (!fs::is_directory(folder)) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.is_symlink()) borrow_modules(repository, entry.path());
  }
}

}  // namespace

std::string Tree::id() const {
  Digest all;
  for (const auto& [path, file] : files) all.add(path).add(std::to_string(file.mode)).add(file.blob);
  return all.finish();
}

bool Tree::holds(const std::string& path) const {
  const auto inside = files.lower_bound(path + "/");
  return files.contains(path) || (inside != files.end() && inside->first.starts_with(path + "/"));
}

std::string blob_id(std::string_view content) {
  start_libgit2();
  git_oid id;
  check_git(git_odb_hash(&id, content.data(), content.size(), GIT_OBJECT_BLOB), "hash a file");
  return git_oid_tostr_s(&id);
}

Repository::Repository(const fs::path& folder)
    : repository_(git_make("open a git repository here", git_repository_free, git_repository_open_ext, folder.c_str(),
                           GIT_REPOSITORY_OPEN_CROSS_FS, nullptr)) {
  const char* root = git_repository_workdir(repository_.get());
  if (root == nullptr) throw Error("{} is a bare repository; run Kerf in a checkout", folder.string());
  root_ = fs::canonical(root);
}

std::optional<Commit> Repository::find(const std::string& revision) const {
  try {
    return resolve(revision);
  } catch (const Error&) {
    return std::nullopt;
  }
}

Commit Repository::resolve(const std::string& revision) const {
  const std::string action =
      fmt::format("find the revision '{}'{}", revision, is_shallow() ? " in this shallow clone" : "");
  const auto named = git_make(action, git_object_free, git_revparse_single, repository_.get(), revision.c_str());
  const auto commit = git_make(action, git_object_free, git_object_peel, named.get(), GIT_OBJECT_COMMIT);
  const char* subject = git_commit_summary(reinterpret_cast<git_commit*>(commit.get()));
  return {git_oid_tostr_s(git_object_id(commit.get())), subject != nullptr ? subject : ""};
}

bool Repository::is_shallow() const { return git_repository_is_shallow(repository_.get()) == 1; }

// Those that this clone has, nearest first.
std::vector<std::string> Repository::ancestors(const Commit& commit) const {
  std::vector<std::string> found = {commit.id};
  std::set<std::string> seen;
  for (size_t next = 0; next < found.size(); ++next) {
    for (int number = 1; const auto parent = find(fmt::format("{}^{}", found[next], number)); ++number) {
      if (seen.insert(parent->id).second) found.push_back(parent->id);
    }
  }
  return found;
}

std::optional<Commit> Repository::merge_base(const Commit& a, const Commit& b) const {
  const git_oid first = parse_id(a.id);
  const git_oid second = parse_id(b.id);
  git_oid base;
  if (git_merge_base(&base, repository_.get(), &first, &second) == 0) return resolve(git_oid_tostr_s(&base));
  if (!is_shallow()) return std::nullopt;
  // Before version 1.7, libgit2 gives up where a shallow history ends.
  const std::vector<std::string> of_a = ancestors(a);
  const std::vector<std::string> of_b = ancestors(b);
  const auto shared = std::find_first_of(of_a.begin(), of_a.end(), of_b.begin(), of_b.end());
  return shared == of_a.end() ? std::nullopt : find(*shared);
}

Tree Repository::tree_of(const Commit& commit) const {
  Tree tree;
  add_stored_files(commit.id, "", tree);
  return tree;
}

void Repository::add_stored_files(const std::string& commit_or_tree, const std::string& prefix, Tree& into) const {
  const git_oid id = parse_id(commit_or_tree);
  const std::string action = "read the files in /" + prefix;
  const auto object = git_make(action, git_object_free, git_object_lookup, repository_.get(), &id, GIT_OBJECT_ANY);
  const auto peeled = git_make(action, git_object_free, git_object_peel, object.get(), GIT_OBJECT_TREE);
  const auto* tree = reinterpret_cast<const git_tree*>(peeled.get());
  for (size_t i = 0; i < git_tree_entrycount(tree); ++i) {
    const git_tree_entry* entry = git_tree_entry_byindex(tree, i);
    const std::string path = prefix + git_tree_entry_name(entry);
    const TreeFile file = stored_file(git_tree_entry_filemode(entry), git_tree_entry_id(entry));
    if (git_tree_entry_type(entry) == GIT_OBJECT_TREE) {
      add_stored_files(file.blob, path + "/", into);
    } else if (git_tree_entry_type(entry) == GIT_OBJECT_COMMIT) {
      add_stored_submodule(path, file.blob, into);
    } else {
      into.files[path] = file;
    }
  }
}

std::optional<Repository> Repository::open_submodule(const std::string& path) const {
  if (!fs::exists(root_ / path / ".git")) return std::nullopt;
  Repository submodule(root_ / path);
  if (submodule.root_ == root_) return std::nullopt;
  borrow_objects(repository_.get(), git_repository_commondir(submodule.repository_.get()));
  return submodule;
}

void Repository::add_stored_submodule(const std::string& path, const std::string& commit, Tree& into) const {
  if (!find(commit)) {
    open_submodule(path);
    borrow_modules(repository_.get(), fs::path(git_repository_path(repository_.get())) / "modules");
    borrow_modules(repository_.get(), fs::path(git_repository_commondir(repository_.get())) / "modules");
  }
  if (!find(commit)) {
    throw Error(
        "{} is a submodule whose commit {:.8} is not in this clone, and Kerf fetches nothing. Run `git "
        "submodule update --init --recursive` with the revision that needs it checked out",
        path, commit);
  }
  add_stored_files(commit, path + "/", into);
}

std::vector<std::string> Repository::untracked_paths() const {
  git_diff_options options;
  git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
  options.flags = GIT_DIFF_INCLUDE_UNTRACKED | GIT_DIFF_RECURSE_UNTRACKED_DIRS | GIT_DIFF_IGNORE_SUBMODULES;
  const auto diff =
      git_make("list untracked files", git_diff_free, git_diff_index_to_workdir, repository_.get(), nullptr, &options);
  std::vector<std::string> paths;
  for (size_t i = 0; i < git_diff_num_deltas(diff.get()); ++i) {
    const git_diff_delta* delta = git_diff_get_delta(diff.get(), i);
    if (delta->status == GIT_DELTA_UNTRACKED) paths.emplace_back(delta->new_file.path);
  }
  return paths;
}

std::optional<TreeFile> Repository::snapshot(const std::string& path) const {
  const fs::path location = root_ / path;
  const fs::file_status status = fs::symlink_status(location);
  TreeFile file;
  if (fs::is_symlink(status)) {
    file = {.mode = TreeFile::kLink, .content = fs::read_symlink(location)};
  } else if (fs::is_regular_file(status)) {
    const bool is_executable = (status.permissions() & fs::perms::owner_exec) != fs::perms::none;
    file = {.mode = is_executable ? TreeFile::kExecutable : TreeFile::kPlain, .content = read_file(location)};
  } else {
    return std::nullopt;
  }
  file.blob = blob_id(*file.content);
  return file;
}

Tree Repository::working_tree(const std::vector<fs::path>& left_out) const {
  Tree tree;
  add_working_files(*this, "", left_out, tree);
  return tree;
}

void Repository::add_working_files(const Repository& top, const std::string& prefix,
                                   const std::vector<fs::path>& left_out, Tree& tree) const {
  const auto index = git_make("read the index", git_index_free, git_repository_index, repository_.get());
  for (size_t i = 0; i < git_index_entrycount(index.get()); ++i) {
    const git_index_entry* entry = git_index_get_byindex(index.get(), i);
    const std::string path = prefix + entry->path;
    const TreeFile staged = stored_file(entry->mode, &entry->id);
    if (entry->mode == GIT_FILEMODE_COMMIT) {
      if (const std::optional<Repository> submodule = top.open_submodule(path)) {
        submodule->add_working_files(top, path + "/", left_out, tree);
      } else {
        top.add_stored_submodule(path, staged.blob, tree);
      }
      continue;
    }
    std::optional<TreeFile> file = snapshot(entry->path);
    if (!file) {
      const bool is_outside_sparse_checkout = (entry->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE) != 0;
      if (is_outside_sparse_checkout) tree.files[path] = staged;
      continue;
    }
    // Converted line ends are no edit. An empty file may be only an intent to add, which stores nothing.
    git_oid filtered;
    const bool is_as_staged =
        !file->content->empty() &&
        (file->blob == staged.blob ||
         (file->mode != TreeFile::kLink &&
          git_repository_hashfile(&filtered, repository_.get(), entry->path, GIT_OBJECT_BLOB, nullptr) == 0 &&
          git_oid_equal(&filtered, &entry->id) != 0));
    tree.files[path] = is_as_staged ? TreeFile{file->mode, staged.blob} : std::move(*file);
  }
  for (const std::string& path : untracked_paths()) {
    const auto covers = [&](const fs::path& output) { return path_within(output, root_ / path).has_value(); };
    if (std::any_of(left_out.begin(), left_out.end(), covers)) continue;
    if (std::optional<TreeFile> file = snapshot(path)) tree.files[prefix + path] = std::move(*file);
  }
}

std::string Repository::read(const TreeFile& file) const {
  if (file.content) return *file.content;
  const git_oid id = parse_id(file.blob);
  const auto blob = git_make("read a file from git", git_blob_free, git_blob_lookup, repository_.get(), &id);
  return {static_cast<const char*>(git_blob_rawcontent(blob.get())), static_cast<size_t>(git_blob_rawsize(blob.get()))};
}

}  // namespace kerf::harness
