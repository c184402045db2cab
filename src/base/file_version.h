// Telling whether files have changed, without reading them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace ingot {

struct FileVersion {
  std::string digest;    // another once any of the files is written or replaced
  int64_t modified = 0;  // the latest, in seconds since 1970
};

// Of a file, or of those directly in a folder.
FileVersion file_version(const std::filesystem::path& path);

// The digest of the program or library that holds this code.
std::string program_version();

}  // namespace ingot
