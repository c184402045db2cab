// A conversation, and a model's reply to it, in no protocol's spelling.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace ingot {

struct Tool {
  std::string name;
  std::string description;
  Json parameters;      // a JSON Schema
  bool strict = false;  // its arguments are held to the schema even when the model chose to call it
};

struct ToolCall {
  std::string name;
  std::string arguments;  // a JSON object
  std::string id;         // the parser leaves it empty

  bool operator==(const ToolCall&) const = default;
};

// All of a reply, or a piece of one. Its parts come in this order.
struct Reply {
  std::string reasoning;
  std::string text;
  std::vector<ToolCall> calls;

  bool empty() const { return reasoning.empty() && text.empty() && calls.empty(); }
  void append(const Reply& piece) {
    reasoning += piece.reasoning;
    text += piece.text;
    calls.insert(calls.end(), piece.calls.begin(), piece.calls.end());
  }
  bool operator==(const Reply&) const = default;
};

struct ImageFile {
  std::string name;  // for errors
  std::shared_ptr<const std::string> bytes;
  bool low_detail = false;  // the model may see it small
};

struct Message {
  struct Image {
    size_t at = 0;  // in the content
    ImageFile file;
  };

  std::string role;  // system, user, assistant or tool
  std::string content;
  std::string reasoning;
  std::vector<ToolCall> calls;
  std::string call_id;  // that a tool's message answers
  std::string name;     // of the speaker, or the tool
  std::vector<Image> images;

  void add_image(ImageFile file) { images.push_back({content.size(), std::move(file)}); }
};

struct Chat {
  enum class ToolChoice { kAuto, kNone, kRequired };
  enum class Ending { kNewReply, kContinueLast, kNothing };

  std::vector<Message> messages;
  std::vector<Tool> tools;
  ToolChoice tool_choice = ToolChoice::kAuto;
  std::optional<std::string> required_tool;  // with kRequired, the only one that will do
  bool parallel_calls = true;
  std::optional<bool> thinking;
  std::optional<std::string> effort;
  Json variables = Json::object();  // more for the template
  Ending ending = Ending::kNewReply;
  bool trusted = false;  // its text may spell control tokens, as it does in Transformers
};

}  // namespace ingot
