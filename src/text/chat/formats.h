// How each family of models writes its reasoning and its tool calls.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

struct ReasoningFormat {
  std::string_view open;
  std::string_view close;
  std::string_view after;                        // what the model writes next
  std::string_view answer_lead;                  // and then before an answer, but not before a call
  std::vector<std::string_view> framing;         // dropped from an answer
  std::string_view field = "reasoning_content";  // of a message, where the template looks

  // Whether this is part of any of its markers.
  bool mentions(std::string_view text) const;
};

// Calls are written `section_open (open name aside name_end arguments close separator)... section_close`. White space
// in these is as models write it, and is not required of them.
struct CallFormat {
  enum class Body {
    kEnvelope,  // in place of the name and the arguments, one JSON object that holds both
    kJson,
    kTagged,  // for each argument, `key_open key key_close value value_close`, and a string has no quotes
    kBare,    // like JSON, but keys are bare, and strings lie between two of `quote`
  };

  std::vector<std::string_view> signs;  // a template that holds all of these uses the format
  std::string_view trigger;             // the first sight of a call
  bool unmarked = false;  // the trigger is ordinary text, and counts only at the start, and for a known tool
  std::string_view section_open;
  std::string_view open;
  std::optional<std::string_view> aside;  // an example of what is passed over, such as an id
  std::string_view name_end;
  Body body = Body::kJson;
  std::string_view arguments_key = "arguments";
  std::string_view key_open;
  std::string_view key_close;
  std::string_view json_key_close;  // in place of key_close, where the format says which values are not strings
  std::string_view value_close;
  bool values_on_own_lines = false;
  std::string_view quote;
  std::string_view close;
  std::string_view separator;
  std::string_view section_close;

  // What goes before and after the arguments of a lone call.
  std::string header(std::string_view name) const;
  std::string footer() const;
  bool mentions(std::string_view text) const;
};

// From a template's source; null if it shows none.
const ReasoningFormat* find_reasoning_format(std::string_view source);
const CallFormat* find_call_format(std::string_view source);

// For a template that shows none.
const ReasoningFormat& usual_reasoning_format();
const CallFormat& usual_call_format();

}  // namespace ingot
