#include "checkpoint/hub/listing.h"

#include <algorithm>

#include "base/error.h"

namespace ingot::hub {
namespace {

bool is_made_of(std::string_view text, std::string_view alphabet) {
  return text.find_first_not_of(alphabet) == std::string_view::npos;
}

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool is_digest(std::string_view text, size_t digits) {
  return text.size() == digits && is_made_of(text, "0123456789abcdef");
}

// The hub's rule for the name of an owner or a repository.
bool is_hub_name(std::string_view text) {
  constexpr std::string_view kAlphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
  return !text.empty() && text.size() <= 96 && is_made_of(text, kAlphabet) && !has(text, "--") && !has(text, "..") &&
         text.front() != '.' && text.front() != '-' && text.back() != '.' && text.back() != '-';
}

}  // namespace

std::optional<ModelName> ModelName::parse(std::string_view text) {
  const std::string_view repository = text.substr(0, text.find(':'));
  const size_t slash = repository.find('/');
  if (slash == std::string_view::npos || text.ends_with(':')) return std::nullopt;
  if (!is_hub_name(repository.substr(0, slash)) || !is_hub_name(repository.substr(slash + 1))) return std::nullopt;
  if (repository != text) return ModelName{std::string(repository), std::string(text.substr(repository.size() + 1))};
  for (const std::string_view ending : {".gguf", ".safetensors", ".jinja", ".json"}) {
    if (text.ends_with(ending)) return std::nullopt;
  }
  return ModelName{.repository = std::string(repository)};
}

void Listing::add(const std::string& name, RemoteFile file) {
  const std::string parts = "/" + name + "/";
  if (has(parts, "//") || has(parts, "/./") || has(parts, "/../") ||
      std::ranges::any_of(name, [](unsigned char c) { return c < ' '; })) {
    fail("the repository lists a file with the unsafe name \"{:.200}\"", name);
  }
  if (file.size < 0 || !is_git_id(file.git_id) || (!file.sha256.empty() && !is_digest(file.sha256, 64))) {
    fail("the repository lists {} with a malformed size or digest", name);
  }
  files[name] = std::move(file);
}

bool is_git_id(std::string_view text) { return is_digest(text, 40); }

}  // namespace ingot::hub
