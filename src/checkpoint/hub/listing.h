// The names of repositories and of what they hold. These come from outside and become paths, so each is checked here.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace ingot::hub {

// "owner/repo", or "owner/repo:Q4_K_M".
struct ModelName {
  std::string repository;
  std::string tag;

  // Nothing for text that could only be a path.
  static std::optional<ModelName> parse(std::string_view text);
};

struct RemoteFile {
  int64_t size = 0;
  std::string git_id;  // SHA-1
  std::string sha256;  // of large files only
  std::string xet_id;  // kept for huggingface_hub, which shares our listings

  const std::string& digest() const { return sha256.empty() ? git_id : sha256; }
};

// A repository's files at one commit.
struct Listing {
  std::string commit;
  std::map<std::string, RemoteFile, std::less<>> files;

  // Refuses a name that leaves the repository, and a malformed digest.
  void add(const std::string& name, RemoteFile file);
};

bool is_git_id(std::string_view text);

}  // namespace ingot::hub
