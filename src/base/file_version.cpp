#include "base/file_version.h"

#include <algorithm>
#include <vector>

#include <dlfcn.h>
#include <sys/stat.h>

#include "base/folder.h"
#include "base/format.h"
#include "base/sha256.h"

namespace ingot {

namespace fs = std::filesystem;

FileVersion file_version(const fs::path& path) {
  std::error_code not_a_folder;
  std::vector<fs::path> files = list_folder(path, not_a_folder);
  if (not_a_folder) files = {path};
  FileVersion version;
  Hasher hasher;
  for (const fs::path& file : files) {
    struct stat status{};
    if (::stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    // A copy can keep a file's time of modification, but not that of its last change.
    hasher.add(formatted("{} {} {} {} {} {}\n", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                         status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec));
    version.modified = std::max<int64_t>(version.modified, status.st_mtim.tv_sec);
  }
  version.digest = hasher.finish();
  return version;
}

std::string program_version() {
  static const int kHere = 0;
  Dl_info found{};
  const bool is_library =
      dladdr(&kHere, &found) != 0 && std::string_view(found.dli_fname).find(".so") != std::string::npos;
  return file_version(is_library ? found.dli_fname : "/proc/self/exe").digest;
}

}  // namespace ingot
