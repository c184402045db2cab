#include "checkpoint/hub/cache.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/json.h"
#include "base/output_file.h"
#include "checkpoint/hub/settings.h"

namespace ingot::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "models--";

void write_file(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  OutputFile file(path);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
}

// Links to files count as files.
std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  if (!fs::exists(folder)) return files;
  for (const fs::path& path : list_folder(folder)) {
    if (is_regular_file(path)) files.push_back(path);
    if (is_directory(symlink_status(path))) std::ranges::move(files_under(path), std::back_inserter(files));
  }
  return files;
}

Listing parse_listing(const std::string& commit, const Json& tree) {
  if (tree.at("format_version") != 1) fail("the listing has another format");
  Listing listing{.commit = commit};
  for (const auto& [name, entry] : tree.at("files").get_ref<const Json::object_t&>()) {
    listing.add(name, {.size = json_integer(entry.at("size"), "size"),
                       .git_id = entry.at("blob_id"),
                       .sha256 = entry.value("lfs_sha256", "")});
  }
  return listing;
}

}  // namespace

CachedRepository::CachedRepository(std::string name) : name_(std::move(name)) {
  folder_ =
      cache_root() / (std::string(kFolderPrefix) + name_).replace(kFolderPrefix.size() + name_.find('/'), 1, "--");
}

std::vector<CachedRepository> CachedRepository::all() {
  std::vector<CachedRepository> repositories;
  if (!fs::exists(cache_root())) return repositories;
  for (const fs::path& folder : list_folder(cache_root())) {
    std::string name = folder.filename().string();
    if (!name.starts_with(kFolderPrefix)) continue;
    const size_t separator = name.erase(0, kFolderPrefix.size()).find("--");
    if (separator != std::string::npos) repositories.emplace_back(name.replace(separator, 2, "/"));
  }
  std::ranges::sort(repositories, {}, &CachedRepository::name);
  return repositories;
}

fs::path CachedRepository::lock(const RemoteFile& file) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / (file.digest() + ".lock");
}

std::optional<std::string> CachedRepository::commit() const {
  const fs::path reference = folder_ / "refs" / "main";
  if (!fs::exists(reference)) return std::nullopt;
  const std::string text = read_text_file(reference);
  return is_git_id(text) ? std::optional(text) : std::nullopt;
}

void CachedRepository::set_commit(const std::string& commit) const { write_file(folder_ / "refs" / "main", commit); }

std::optional<Listing> CachedRepository::listing(const std::string& commit) const {
  try {
    return parse_listing(commit, read_json_file(folder_ / "trees" / (commit + ".json")));
  } catch (const std::exception&) {
    return std::nullopt;  // absent or damaged: the hub has it still
  }
}

void CachedRepository::keep(const Listing& listing) const {
  Json::object_t files;
  files.reserve(listing.files.size());
  for (const auto& [name, file] : listing.files) {
    Json entry = {{"size", file.size}, {"blob_id", file.git_id}};
    if (!file.sha256.empty()) entry.update({{"lfs_sha256", file.sha256}, {"lfs_size", file.size}});
    if (!file.xet_id.empty()) entry["xet_hash"] = file.xet_id;
    files.emplace_back(name, std::move(entry));
  }
  write_file(folder_ / "trees" / (listing.commit + ".json"), json_text({{"format_version", 1}, {"files", files}}));
}

Listing CachedRepository::files_present(const std::string& commit) const {
  Listing listing{.commit = commit};
  for (const fs::path& file : files_under(snapshot(commit))) {
    listing.files[file.lexically_relative(snapshot(commit))].size = fs::file_size(file);
  }
  return listing;
}

void CachedRepository::link(const std::string& commit, const std::string& name, const RemoteFile& file) const {
  const fs::path path = snapshot(commit) / name;
  fs::create_directories(path.parent_path());
  fs::remove(path);  // a link whose blob was deleted
  std::error_code no_links;
  fs::create_symlink(blob(file).lexically_relative(path.parent_path()), path, no_links);
  // On a file system without links, huggingface_hub moves the blob too.
  if (no_links && !fs::exists(path)) fs::rename(blob(file), path);
}

int64_t CachedRepository::bytes() const {
  std::set<fs::path> counted;
  int64_t bytes = 0;
  for (const fs::path& file : files_under(folder_)) {
    if (counted.insert(fs::canonical(file)).second) bytes += fs::file_size(file);
  }
  return bytes;
}

bool CachedRepository::holds_files() const {
  return !files_under(folder_ / "blobs").empty() || !files_under(folder_ / "snapshots").empty();
}

void CachedRepository::remove() const { fs::remove_all(folder_); }

void CachedRepository::remove_files(const std::vector<std::string>& names) const {
  std::set<fs::path> unused;
  for (const fs::path& revision : list_folder(folder_ / "snapshots")) {
    for (const std::string& name : names) {
      const fs::path path = revision / name;
      if (fs::is_symlink(path)) unused.insert(fs::read_symlink(path).filename());
      fs::remove(path);
    }
  }
  for (const fs::path& file : files_under(folder_ / "snapshots")) {
    if (fs::is_symlink(file)) unused.erase(fs::read_symlink(file).filename());
  }
  for (const fs::path& digest : unused) fs::remove(folder_ / "blobs" / digest);
}

}  // namespace ingot::hub
