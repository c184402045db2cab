#include "api/conversation.h"

#include "base/json.h"

namespace ingot {

Conversation::Conversation(Model& model, const std::optional<std::string>& system) : model_(model) {
  if (system) messages_.push_back({"system", *system});
  opening_ = messages_.size();
}

Completion Conversation::ask(const std::string& question, const CompletionOptions& options) {
  Json messages = Json::array();
  for (const auto& [role, content] : messages_) messages.push_back({{"role", role}, {"content", content}});
  messages.push_back({{"role", "user"}, {"content", question}});
  const MarkedText prompt = model_.chat_template().render({{"messages", messages}, {"add_generation_prompt", true}});
  Completion answer = complete(model_, model_.tokenizer().encode(prompt), options);
  messages_.push_back({"user", question});
  messages_.push_back({"assistant", answer.text});
  return answer;
}

}  // namespace ingot
