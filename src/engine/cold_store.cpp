#include "engine/cold_store.h"

#include <algorithm>
#include <utility>

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/output_file.h"
#include "base/sha256.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

constexpr size_t kKeyDigits = 64;

// A file is this, and then the block.
std::string header_of(const ColdStore::Key& key, std::string_view block) {
  return formatted("ingot cache block 1\n{}\n{}\n", key, sha256(block));
}

// The blocks have a folder of their own, so that the one that the user named keeps its permissions and its files.
fs::path make_private_folder(const fs::path& parent) {
  const fs::path folder = fs::absolute(parent) / formatted("blocks-{}", getuid());
  std::error_code error;
  fs::create_directories(parent, error);
  if (!error && mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) error.assign(errno, std::generic_category());
  if (error) fail(Error::Kind::kSystem, "cannot make the cache folder {}: {}", folder.string(), error.message());
  struct stat status{};
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != getuid() ||
      chmod(folder.c_str(), 0700) != 0) {
    fail("{} must be a folder of this user's, since it will hold what prompts said", folder.string());
  }
  return folder;
}

}  // namespace

ColdStore::ColdStore(Options options) : options_(std::move(options)) {
  if (!options_.folder) return;
  options_.folder = make_private_folder(*options_.folder);
  trim_folder();
  writer_ = std::jthread([this] { write_queued(); });
}

ColdStore::~ColdStore() {
  const std::scoped_lock lock(mutex_);
  closing_ = true;
  changed_.notify_all();
}

ColdStore::Block ColdStore::find_in_memory(const Key& key) {
  if (const auto found = remembered_.find(key); found != remembered_.end()) return found->second.block;
  const std::scoped_lock lock(mutex_);
  const auto queued = std::ranges::find(queue_, key, &Entry::key);
  return queued == queue_.end() ? nullptr : queued->block;
}

bool ColdStore::has(const Key& key) {
  std::error_code unreadable;
  return find_in_memory(key) || (has_folder() && fs::is_regular_file(path_of(key), unreadable));
}

ColdStore::Block ColdStore::get(const Key& key, int64_t size) {
  if (Block block = find_in_memory(key); block || !has_folder()) return block;
  try {
    const File file(path_of(key));
    std::string header = header_of(key, ""), block(size, '\0');
    file.read(0, std::as_writable_bytes(std::span(header)));
    file.read(header.size(), std::as_writable_bytes(std::span(block)));
    if (header == header_of(key, block)) return std::make_shared<const std::string>(std::move(block));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): as for one that reads wrong
  }
  std::error_code ignored;
  fs::remove(path_of(key), ignored);
  return nullptr;
}

void ColdStore::keep(const Key& key, Time time, bool in_memory, const std::function<Block()>& make) {
  Entry entry{key, time, find_in_memory(key)};
  std::error_code missing;
  std::unique_lock lock(mutex_);
  if (has_folder() && std::ranges::count(queue_, key, &Entry::key) == 0)
    fs::last_write_time(path_of(key), time, missing);
  lock.unlock();
  in_memory = in_memory && options_.memory_bytes > 0;
  if (!entry.block && (in_memory || missing)) entry.block = make();
  if (in_memory) remember(entry);
  if (!missing || entry.block->size() > options_.disk_bytes) return;
  lock.lock();
  changed_.wait(lock, [&] { return queue_.empty() || queued_bytes_ + entry.block->size() <= options_.queue_bytes; });
  queued_bytes_ += queue_.emplace_back(std::move(entry)).block->size();
  changed_.notify_all();
}

void ColdStore::remember(const Entry& entry) {
  const auto forget = [&](const Key& key) {
    const auto held = remembered_.extract(key);
    if (!held) return;
    remembered_bytes_ -= held.mapped().block->size();
    by_time_.erase({held.mapped().time, std::move(held.key())});
  };
  forget(entry.key);
  decltype(by_time_) place = {{entry.time, entry.key}};  // made first, so that a failure leaves the two in step
  remembered_.emplace(entry.key, entry);
  by_time_.merge(place);
  remembered_bytes_ += entry.block->size();
  while (remembered_bytes_ > options_.memory_bytes) forget(by_time_.begin()->second);
}

// An entry leaves the queue only once it is in the folder, so that it can always be found.
void ColdStore::write_queued() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || !queue_.empty(); });
    if (queue_.empty()) return attempt([&] { trim_folder(); });
    const Entry& entry = queue_.front();
    lock.unlock();
    attempt([&] { write(entry); });
    lock.lock();
    queued_bytes_ -= entry.block->size();
    queue_.pop_front();
    changed_.notify_all();
  }
}

void ColdStore::attempt(const std::function<void()>& work) try { work(); } catch (const std::exception& error) {
  try {
    if (const auto tell = std::exchange(options_.on_failure, nullptr))
      tell(formatted("The cache will miss: {}", error.what()));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): there is no memory even to say so
  }
}

void ColdStore::write(const Entry& entry) {
  make_private_folder(options_.folder->parent_path());  // the user may have deleted it
  const std::string header = header_of(entry.key, *entry.block);
  OutputFile file(path_of(entry.key), 0600);
  file.write(std::as_bytes(std::span(header)));
  file.write(std::as_bytes(std::span(*entry.block)));
  file.commit();
  std::error_code ignored;
  fs::last_write_time(path_of(entry.key), entry.time, ignored);
  untrimmed_bytes_ += entry.block->size();
  if (untrimmed_bytes_ < options_.disk_bytes / 16) return;
  untrimmed_bytes_ = 0;
  trim_folder();
}

// The folder is its own index, so that processes can share it. What a killed one left half written ages like the rest.
void ColdStore::trim_folder() const {
  std::vector<std::tuple<Time, int64_t, fs::path>> files;
  int64_t total = 0;
  std::error_code gone;
  for (const fs::path& file : list_folder(*options_.folder, gone)) {
    if (file.filename().string().find(".block") != kKeyDigits) continue;
    const int64_t size = fs::file_size(file, gone);
    if (gone) continue;
    files.emplace_back(fs::last_write_time(file, gone), size, file);
    total += size;
  }
  std::ranges::sort(files);
  for (const auto& [time, size, path] : files) {
    if (total <= options_.disk_bytes) break;
    fs::remove(path, gone);
    total -= size;
  }
}

}  // namespace ingot
