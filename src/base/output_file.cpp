#include "base/output_file.h"

#include <atomic>
#include <cerrno>
#include <system_error>

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"

namespace ingot {

OutputFile::OutputFile(const std::filesystem::path& path, unsigned permissions) : path_(path) {
  static std::atomic<int> drafts = 0;
  if (!exists(path) || is_regular_file(path)) {
    path_ = weakly_canonical(path);
    draft_ = formatted("{}.{}-{}.partial", path_.string(), getpid(), drafts++);
    // A file with no name leaves nothing behind, even if the process is killed. Naming it later needs /proc.
    if (std::filesystem::exists("/proc/self/fd")) {
      descriptor_ = open(absolute(path_).parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, permissions);
    }
    nameless_ = descriptor_ >= 0;
    if (nameless_) return;
  }
  descriptor_ = open((draft_.empty() ? path_ : draft_).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, permissions);
  if (descriptor_ < 0) fail_to_write();
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void OutputFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to_write();
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void OutputFile::flush() {
  if (!draft_.empty() && fdatasync(descriptor_) != 0) fail_to_write();
}

void OutputFile::commit() {
  if (draft_.empty()) return;
  flush();
  const std::string self = formatted("/proc/self/fd/{}", descriptor_);
  if (nameless_ && linkat(AT_FDCWD, self.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) != 0) fail_to_write();
  if (rename(draft_.c_str(), path_.c_str()) != 0) fail_to_write();
  draft_.clear();
}

void OutputFile::fail_to_write() const {
  fail(Error::Kind::kSystem, "cannot write {}: {}", path_.string(), std::generic_category().message(errno));
}

}  // namespace ingot
