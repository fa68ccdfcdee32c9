#pragma once

// Reads the user's git repository. Nothing here writes to it: no file, index, ref or object.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/system/files.h"

struct git_repository;

namespace kerf::harness {

struct TreeFile {
  enum Mode { kPlain, kExecutable, kLink };

  Mode mode = kPlain;
  std::string blob;
  // Held from the moment it was hashed if git does not have it, because the user may go on editing.
  std::optional<std::string> content;
};

struct Tree {
  std::map<std::string, TreeFile> files;

  // Equal for equal files, whether committed or not.
  std::string id() const;
  // Whether there is a file or a folder at `path`.
  bool holds(const std::string& path) const;
};

struct Commit {
  std::string id;
  std::string subject;

  std::string label() const { return id.substr(0, 8) + " " + subject; }
};

// The name that git gives to a file with this content.
std::string blob_id(std::string_view content);

class Repository {
 public:
  // The repository that `folder` lies in.
  explicit Repository(const fs::path& folder);

  const fs::path& root() const { return root_; }

  std::optional<Commit> find(const std::string& revision) const;
  Commit resolve(const std::string& revision) const;
  std::optional<Commit> merge_base(const Commit& a, const Commit& b) const;
  bool is_shallow() const;

  // In both trees, a submodule is a folder like any other. One whose files are not in this clone is an error.
  Tree tree_of(const Commit& commit) const;
  // Tracked files as they are now, and untracked ones that are neither ignored nor at or under a path in `left_out`.
  Tree working_tree(const std::vector<fs::path>& left_out) const;
  std::string read(const TreeFile& file) const;

 private:
  void add_stored_files(const std::string& commit_or_tree, const std::string& prefix, Tree& into) const;
  void add_stored_submodule(const std::string& path, const std::string& commit, Tree& into) const;
  // `top` is this repository, or the outermost one that it is a submodule of, at `prefix`.
  void add_working_files(const Repository& top, const std::string& prefix, const std::vector<fs::path>& left_out,
                         Tree& tree) const;
  // Nothing unless it is checked out. From then on, `read` finds its files.
  std::optional<Repository> open_submodule(const std::string& path) const;
  std::optional<TreeFile> snapshot(const std::string& path) const;
  std::vector<std::string> untracked_paths() const;
  std::vector<std::string> ancestors(const Commit& commit) const;

  std::shared_ptr<git_repository> repository_;
  fs::path root_;
};

}  // namespace kerf::harness
