#include "api/conversation.h"

#include "api/prompts.h"
#include "text/utf8.h"

namespace ingot {

Conversation::Conversation(Model& model, const std::optional<std::string>& system) : model_(model) {
  if (system) require_utf8(*system);
  if (system) messages_.push_back({"system", *system});
  opening_ = messages_.size();
}

Completion Conversation::ask(const std::string& question, std::span<const ImageFile> images,
                             const CompletionOptions& options, const std::function<bool()>& interrupted) {
  require_utf8(question);  // here, so that the offset in the error is one in the user's text
  if (!format_) format_.emplace(model_.chat_template());
  Chat chat{.messages = messages_};
  chat.messages.push_back({"user", question});
  for (const ImageFile& image : images) chat.messages.back().images.push_back({0, image});
  Completion answer = complete(model_, chat_prompt(model_, *format_, chat), options, interrupted);
  messages_ = std::move(chat.messages);
  messages_.push_back({"assistant", answer.reply.text, answer.reply.reasoning});
  return answer;
}

}  // namespace ingot
