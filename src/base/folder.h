// What a folder holds. std::filesystem's iterators allocate where they may not throw, so that a lack of memory would
// end the process.
#pragma once

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <system_error>
#include <vector>

#include <dirent.h>

#include "base/error.h"

namespace ingot {

// In order of name. It is empty, and sets `error`, if the folder cannot be opened.
inline std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder, std::error_code& error) {
  const std::unique_ptr<DIR, int (*)(DIR*)> open(opendir(folder.c_str()), closedir);
  error.assign(open ? 0 : errno, std::generic_category());
  if (error == std::errc::not_enough_memory) throw std::bad_alloc();
  std::vector<std::filesystem::path> paths;
  while (const dirent* entry = open ? readdir(open.get()) : nullptr) {
    if (const std::string_view name = entry->d_name; name != "." && name != "..") paths.push_back(folder / name);
  }
  std::ranges::sort(paths);
  return paths;
}

inline std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::vector<std::filesystem::path> paths = list_folder(folder, error);
  if (error) fail(Error::Kind::kSystem, "cannot read {}: {}", folder.string(), error.message());
  return paths;
}

}  // namespace ingot
