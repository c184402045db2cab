// Reading files: by range, for weights, and whole, for text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace ingot {

// One retained descriptor, so that a file that is replaced or deleted while in use still reads as it was. Reads are
// copies, not mappings: they leave no pages in the process, and a file that shrinks is an error and not a signal.
class File {
 public:
  explicit File(std::filesystem::path path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const { return size_; }

  // Fills `out`, or throws. Safe on many threads.
  void read(int64_t offset, std::span<std::byte> out) const;

  // Everything from the descriptor's position on. Unlike read, this serves pipes too.
  std::string read_to_end(int64_t limit) const;

 private:
  std::filesystem::path path_;
  int descriptor_;
  int64_t size_ = 0;
};

constexpr int64_t kMaxTextFileBytes = int64_t{1} << 29;

// The file's bytes, less a UTF-8 byte-order mark.
std::string read_text_file(const std::filesystem::path& path);

// Where Ingot keeps what it can make again: $XDG_CACHE_HOME/ingot, or ~/.cache/ingot.
std::filesystem::path cache_folder();

}  // namespace ingot
