#include "api/conversation.h"

namespace ingot {

Conversation::Conversation(Model& model, const std::optional<std::string>& system) : model_(model) {
  if (system) messages_.push_back({"system", *system});
  opening_ = messages_.size();
}

Completion Conversation::ask(const std::string& question, const CompletionOptions& options,
                             const std::function<bool()>& interrupted) {
  if (!format_) format_.emplace(model_.chat_template());
  Chat chat{.messages = messages_};
  chat.messages.push_back({"user", question});
  const ChatPrompt prompt = format_->prompt(chat);
  Completion answer = complete(model_, {model_.tokenizer().encode(prompt.text), prompt.syntax}, options, interrupted);
  messages_ = std::move(chat.messages);
  messages_.push_back({"assistant", answer.reply.text, answer.reply.reasoning});
  return answer;
}

}  // namespace ingot
