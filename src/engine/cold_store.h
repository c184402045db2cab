// Blocks of a cache that have left their device, by key: in memory, and in a folder that outlives the process. Each
// tier has a budget, within which the least recently used make way. A block that is lost or damaged is only a miss.
#pragma once

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

namespace ingot {

class ColdStore {
 public:
  using Key = std::string;  // 64 hexadecimal digits
  using Block = std::shared_ptr<const std::string>;
  using Time = std::filesystem::file_time_type;

  struct Options {
    int64_t memory_bytes = 0;
    std::optional<std::filesystem::path> folder;
    int64_t disk_bytes = 0;
    int64_t queue_bytes = 0;                             // that may wait to be written
    std::function<void(const std::string&)> on_failure;  // of the first write that fails; called on another thread
  };

  // Throws if the folder cannot be made, or is another user's.
  explicit ColdStore(Options options);
  ColdStore(const ColdStore&) = delete;
  // Waits for its writes.
  ~ColdStore();

  bool has_folder() const { return options_.folder.has_value(); }
  bool has(const Key& key);
  // Null for a miss.
  Block get(const Key& key, int64_t size);
  // Marks it as used at `time`, on disk and perhaps in memory. `make` is called if either lacks it.
  void keep(const Key& key, Time time, bool in_memory, const std::function<Block()>& make);

 private:
  struct Entry {
    Key key;
    Time time;
    Block block;
  };

  std::filesystem::path path_of(const Key& key) const { return *options_.folder / (key + ".block"); }
  Block find_in_memory(const Key& key);
  void remember(const Entry& entry);
  void write_queued();
  void attempt(const std::function<void()>& work);  // on the writer, whose failures are only misses
  void write(const Entry& entry);
  void trim_folder() const;

  Options options_;
  std::map<Key, Entry> remembered_;
  std::set<std::pair<Time, Key>> by_time_;
  int64_t remembered_bytes_ = 0;
  int64_t untrimmed_bytes_ = 0;  // the writer's alone

  std::mutex mutex_;  // guards the next three
  std::deque<Entry> queue_;
  int64_t queued_bytes_ = 0;
  bool closing_ = false;
  std::condition_variable changed_;
  std::jthread writer_;
};

}  // namespace ingot
