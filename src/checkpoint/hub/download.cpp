#include "checkpoint/hub/download.h"

#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/sha256.h"
#include "checkpoint/hub/remote.h"

namespace ingot::hub {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// Failures are std::system_error, which is not retried as a failure of the network is.
class GrowingFile {
 public:
  explicit GrowingFile(const fs::path& path) : path_(path) {
    fs::create_directories(path.parent_path());
    descriptor_ = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    check(descriptor_ >= 0);
  }
  GrowingFile(const GrowingFile&) = delete;
  GrowingFile& operator=(const GrowingFile&) = delete;
  ~GrowingFile() { close(descriptor_); }

  // A file system that has no locks counts as granting them; the hash then catches a clash.
  bool try_lock() const { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }
  void clear() const { check(ftruncate(descriptor_, 0) == 0); }
  void flush() const { check(fdatasync(descriptor_) == 0); }

  void append(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
      check(count >= 0 || errno == EINTR);
      if (count > 0) bytes.remove_prefix(count);
    }
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) throw std::system_error(errno, std::generic_category(), "cannot write " + path_.string());
  }

  fs::path path_;
  int descriptor_;
};

// A blob on its way to the disk, and the hash of what has arrived.
class PartialBlob {
 public:
  PartialBlob(const fs::path& path, const RemoteFile& file) : path_(path), file_(file), output_(path) { reset_hash(); }

  int64_t size() const { return size_; }
  bool is_intact() { return hasher_.finish() == file_.digest(); }

  // Takes in what an earlier process wrote.
  void resume(const std::function<void()>& on_step) {
    const File earlier(path_);
    if (earlier.size() > file_.size) return restart();
    for (std::string bytes; size_ < earlier.size(); size_ += bytes.size()) {
      bytes.resize(std::min<int64_t>(1 << 20, earlier.size() - size_));
      earlier.read(size_, std::as_writable_bytes(std::span(bytes)));
      hasher_.add(bytes);
      on_step();
    }
  }

  void restart() {
    output_.clear();
    size_ = 0;
    reset_hash();
  }

  void append(std::string_view bytes) {
    if (bytes.size() > file_.size - size_) fail("the server sent more than the {} bytes that it listed", file_.size);
    output_.append(bytes);
    hasher_.add(bytes);
    size_ += bytes.size();
  }

  void move_to(const fs::path& blob) const {
    output_.flush();
    fs::rename(path_, blob);
  }

 private:
  void reset_hash() {
    hasher_ = Hasher(file_.sha256.empty() ? Hasher::Algorithm::kSha1 : Hasher::Algorithm::kSha256);
    if (file_.sha256.empty()) hasher_.add(formatted("blob {}{}", file_.size, '\0'));
  }

  fs::path path_;
  const RemoteFile& file_;
  GrowingFile output_;
  Hasher hasher_;
  int64_t size_ = 0;
};

struct Download {
  const CachedRepository& cache;
  const std::string& commit;
  const std::string& name;
  const RemoteFile& file;
  const OnProgress& on_progress;

  void report(std::string_view doing, int64_t done) const {
    if (on_progress) on_progress({.task = formatted("{} {}", doing, name), .done = done, .total = file.size});
  }

  void request_rest(PartialBlob& blob) const {
    Remote(cache.name()).read_file(commit, name, blob.size(), [&](const Response& response) {
      if (response.status == 200) {
        blob.restart();
      } else if (!response.header("Content-Range").starts_with(formatted("bytes {}-", blob.size()))) {
        fail("the server sent the range \"{:.60}\", not the one from {}", response.header("Content-Range"),
             blob.size());
      }
      for (std::string_view piece; !(piece = response.read()).empty();) {
        blob.append(piece);
        report("Downloading", blob.size());
      }
    });
    if (blob.size() < file.size) fail(Error::Kind::kSystem, "only {} of {} bytes arrived", blob.size(), file.size);
  }

  // Tries again for as long as that gets further.
  void finish(PartialBlob& blob) const {
    constexpr int kFruitlessTries = 3;
    int64_t furthest = blob.size();
    for (int failures = 0; blob.size() < file.size;) {
      try {
        request_rest(blob);
      } catch (const Error& error) {
        failures = blob.size() > furthest ? 0 : failures + 1;
        furthest = std::max(furthest, blob.size());
        if (error.kind() != Error::Kind::kSystem || failures == kFruitlessTries) throw;
        std::this_thread::sleep_for(failures * 400ms);
      }
    }
  }

  void fetch_blob() const {
    const fs::path path = cache.blob(file).string() + ".incomplete";
    PartialBlob blob(path, file);
    blob.resume([&] { report("Checking", blob.size()); });
    const int64_t free = fs::space(path).available;
    if (free < file.size - blob.size()) {
      fail(Error::Kind::kSystem, "it needs {} more, and {} has {} free", formatted_bytes(file.size - blob.size()),
           cache.folder().parent_path().string(), formatted_bytes(free));
    }
    // If the hash is wrong, what the earlier process left may be to blame.
    for (int tries = blob.size() > 0 ? 2 : 1; tries > 0; --tries) {
      finish(blob);
      if (blob.is_intact()) return blob.move_to(cache.blob(file));
      blob.restart();
    }
    fs::remove(path);
    fail(Error::Kind::kSystem, "what arrived does not have the hash {}, and was discarded", file.digest());
  }
};

bool is_whole(const fs::path& path, const RemoteFile& file) {
  std::error_code absent;
  return fs::file_size(path, absent) == file.size;
}

}  // namespace

void download(const CachedRepository& cache, const Listing& listing, const std::string& name,
              const OnProgress& on_progress) {
  const RemoteFile& file = listing.files.at(name);
  const fs::path path = cache.snapshot(listing.commit) / name;
  if (fs::exists(path)) return;
  within(formatted("cannot download {} of {}", name, cache.name()), [&] {
    const Download job{
        .cache = cache, .commit = listing.commit, .name = name, .file = file, .on_progress = on_progress};
    const GrowingFile lock(cache.lock(file));
    while (!lock.try_lock()) {
      job.report("Waiting for another download of", 0);
      std::this_thread::sleep_for(100ms);
    }
    if (fs::exists(path)) return;  // the other process brought it
    if (!is_whole(cache.blob(file), file)) job.fetch_blob();
    cache.link(listing.commit, name, file);
  });
}

}  // namespace ingot::hub
