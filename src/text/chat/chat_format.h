// Fits any conversation to what one model's template can take, and says how to read the reply.
#pragma once

#include "text/chat/chat_template.h"
#include "text/chat/output_parser.h"

namespace ingot {

struct ChatPrompt {
  MarkedText text;
  OutputSyntax syntax;
};

class ChatFormat {
 public:
  explicit ChatFormat(ChatTemplate chat_template);

  // Safe on many threads.
  ChatPrompt prompt(const Chat& chat) const;

  bool reasons() const { return reasoning_ != nullptr; }

 private:
  const CallFormat& call_format() const { return calls_ != nullptr ? *calls_ : usual_call_format(); }
  const ReasoningFormat& reasoning_format() const { return reasons() ? *reasoning_ : usual_reasoning_format(); }

  std::vector<Message> fitted(std::vector<Message> messages, std::span<const Tool> tools) const;
  Json message_json(const Message& message) const;
  Json variables(const Chat& chat) const;
  void open_reply(const Chat& chat, ChatPrompt& prompt) const;

  ChatTemplate template_;
  const ReasoningFormat* reasoning_;  // these two are null if the template shows none
  const CallFormat* calls_;
  bool lists_tools_;
  bool wants_short_ids_;
  bool takes_first_system_;
  bool takes_later_system_;
};

}  // namespace ingot
