// A chat: messages that grow by a turn at a time. The engine's cache spares it computing the earlier turns again.
#pragma once

#include "api/completion.h"
#include "text/chat/chat_format.h"

namespace ingot {

class Conversation {
 public:
  Conversation(Model& model, const std::optional<std::string>& system);

  // If this throws, the conversation is as it was. An interrupted answer is kept as far as it got.
  // The images come before the question.
  Completion ask(const std::string& question, std::span<const ImageFile> images, const CompletionOptions& options,
                 const std::function<bool()>& interrupted = {});
  // Keeps only the system message.
  void clear() { messages_.resize(opening_); }

 private:
  Model& model_;
  std::optional<ChatFormat> format_;
  std::vector<Message> messages_;
  size_t opening_ = 0;
};

}  // namespace ingot
