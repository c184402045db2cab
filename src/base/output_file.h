// A file that appears whole or not at all, and never harms the one that it replaces until then.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace ingot {

class OutputFile {
 public:
  // The process's umask narrows `permissions`.
  explicit OutputFile(const std::filesystem::path& path, unsigned permissions = 0666);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  // Waits until the disk has it all, so that files which belong together can fail before any is committed.
  void flush();
  // Puts the file in its place. Without this, nothing is left.
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  std::filesystem::path draft_;  // empty for a pipe or a device, which is written directly
  int descriptor_ = -1;
  bool nameless_ = false;  // it becomes draft_ only as it is committed
};

}  // namespace ingot
