#include "base/file.h"

#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <thread>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/platform.h"

namespace ingot {
namespace {

[[noreturn]] void fail_to_read(const std::filesystem::path& path, int code) {
  fail(code == ENOENT ? Error::Kind::kNotFound : Error::Kind::kSystem, "cannot read {}: {}", path.string(),
       std::generic_category().message(code));
}

}  // namespace

File::File(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail_to_read(path_, errno);
  struct stat status{};
  if (fstat(descriptor_, &status) == 0) size_ = status.st_size;
}

File::~File() { close(descriptor_); }

void File::read(int64_t offset, std::span<std::byte> out) const {
  if (kInBrowser) std::this_thread::yield();  // there one thread reads for all, and this is when it serves the others
  while (!out.empty()) {
    const ssize_t count = pread(descriptor_, out.data(), out.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to_read(path_, errno);
    if (count == 0) fail("{} is truncated: it ends before byte {}", path_.string(), offset + out.size());
    offset += count;
    out = out.subspan(count);
  }
}

std::string File::read_to_end(int64_t limit) const {
  std::string bytes;
  std::array<char, 1 << 16> buffer;
  if (size_ <= limit) bytes.reserve(size_);
  while (size_ <= limit && bytes.size() <= limit) {
    const ssize_t count = ::read(descriptor_, buffer.data(), buffer.size());
    if (count == 0) return bytes;
    if (count < 0 && errno != EINTR) fail_to_read(path_, errno);
    if (count > 0) bytes.append(buffer.data(), count);
  }
  fail("{} is larger than the limit of {}", path_.string(), formatted_bytes(limit));
}

std::string read_text_file(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text = File(path).read_to_end(kMaxTextFileBytes);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

std::filesystem::path cache_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache != '\0') return std::filesystem::path(cache) / "ingot";
  const char* home = std::getenv("HOME");
  if (home == nullptr) fail("neither XDG_CACHE_HOME nor HOME is set, so there is no cache folder");
  return std::filesystem::path(home) / ".cache" / "ingot";
}

}  // namespace ingot
