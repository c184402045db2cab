// Turns a conversation into a model's prompt.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "text/marked_text.h"

namespace ingot {

struct Checkpoint;
namespace jinja {
class Template;
}

// The texts of a checkpoint's templates, by name: "default", "tool_use".
std::map<std::string, std::string> chat_template_sources(const Checkpoint& checkpoint);

class ChatTemplate {
 public:
  // Nothing if the checkpoint has none, as a base model may not.
  static std::optional<ChatTemplate> from_checkpoint(const Checkpoint& checkpoint);
  // The checkpoint, if there is one, gives the special tokens.
  static ChatTemplate from_file(const std::filesystem::path& path, const Checkpoint* checkpoint = nullptr);
  // Errors begin with `origin`.
  static ChatTemplate from_source(std::string_view source, std::string origin);

  // `variables` is an object: `messages`, `tools`, `add_generation_prompt` and whatever else the template reads. All of
  // its text is marked untrusted, except a standard `role` of a message, and special tokens such as `bos_token`, which
  // replace the checkpoint's. Safe on many threads.
  MarkedText render(const Json& variables) const;

  // The template's text; of the one for tools, if there are two.
  const std::string& source() const { return source_; }

 private:
  std::string origin_;
  std::string source_;
  std::shared_ptr<const jinja::Template> default_;
  std::shared_ptr<const jinja::Template> for_tools_;  // may be null
  std::map<std::string, std::string> special_tokens_;
};

}  // namespace ingot
