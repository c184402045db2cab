// Splits what a model writes into reasoning, text and tool calls as it comes. The parts do not depend on how the text
// was cut into pieces.
#pragma once

#include <memory>

#include "text/chat/chat.h"
#include "text/chat/formats.h"
#include "text/stop_strings.h"

namespace ingot {

// What may follow a prompt. By default, plain text.
struct OutputSyntax {
  enum class Part {
    kOpening,  // nothing yet shows which part comes next
    kReasoning,
    kText,
    kCalls,
  };

  Part start = Part::kText;
  const ReasoningFormat* reasoning = nullptr;
  bool may_reason = false;            // the template lets the model begin reasoning of its own accord
  const CallFormat* calls = nullptr;  // null if it may call nothing
  std::shared_ptr<const std::vector<Tool>> tools;
  bool must_call = false;
  bool one_call = false;
  bool guided = false;  // a grammar decides all that follows the reasoning, so its text is passed on untouched

  // Whether a control token with this spelling means something here.
  bool mentions(std::string_view text) const {
    return (reasoning != nullptr && reasoning->mentions(text)) || (calls != nullptr && calls->mentions(text));
  }
};

// Stop strings apply to the text alone. Calls come whole, from finish; one that is malformed or cut short is text.
class OutputParser {
 public:
  using Part = OutputSyntax::Part;

  OutputParser(OutputSyntax syntax, std::vector<std::string> stops);

  // Takes whole UTF-8 characters, and returns what is now certain.
  Reply push(std::string_view text);
  Reply finish();

  Part part() const { return part_; }
  // In kCalls, all that has been written of them.
  std::string_view calls_so_far() const;
  const std::optional<std::string>& stop() const { return stops_.found(); }

 private:
  // Each returns whether another could make progress.
  bool advance();
  bool read_opening();
  bool read_reasoning();
  bool read_text();

  std::vector<std::string_view> text_markers() const;
  bool is_verbatim() const { return syntax_.guided && part_ == Part::kText; }
  std::string take(size_t length);
  void finish_calls();

  OutputSyntax syntax_;
  StopStrings stops_;
  Part part_;
  std::string held_;
  Reply piece_;
  bool ended_ = false;
  size_t to_skip_ = 0;
  bool after_marker_;  // so white space is layout, and not the model's words
};

}  // namespace ingot
