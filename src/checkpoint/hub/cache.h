// The Hugging Face cache, laid out as huggingface_hub lays it out, so that each uses what the other has downloaded:
//
//   models--owner--repo/refs/main                the commit in use
//                      /trees/COMMIT.json        its listing
//                      /blobs/DIGEST             a file's bytes
//                      /snapshots/COMMIT/NAME    a link to them
//   .locks/models--owner--repo/DIGEST.lock       held while a blob is downloaded
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/hub/listing.h"

namespace ingot::hub {

class CachedRepository {
 public:
  explicit CachedRepository(std::string name);
  static std::vector<CachedRepository> all();

  const std::string& name() const { return name_; }
  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  std::filesystem::path blob(const RemoteFile& file) const { return folder_ / "blobs" / file.digest(); }
  std::filesystem::path lock(const RemoteFile& file) const;

  std::optional<std::string> commit() const;
  void set_commit(const std::string& commit) const;

  // Older versions of huggingface_hub keep none.
  std::optional<Listing> listing(const std::string& commit) const;
  void keep(const Listing& listing) const;

  // The files that are there, with sizes and no digests.
  Listing files_present(const std::string& commit) const;
  void link(const std::string& commit, const std::string& name, const RemoteFile& file) const;

  int64_t bytes() const;  // of every revision, unfinished downloads included
  bool holds_files() const;
  void remove() const;
  // From every revision, with the blobs that no other name uses.
  void remove_files(const std::vector<std::string>& names) const;

 private:
  std::string name_;
  std::filesystem::path folder_;
};

}  // namespace ingot::hub
