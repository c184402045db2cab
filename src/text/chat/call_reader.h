// Reads tool calls out of a model's finished text.
#pragma once

#include <span>

#include "text/chat/chat.h"
#include "text/chat/formats.h"

namespace ingot {

constexpr std::string_view kWhiteSpace = " \t\r\n";

// Whether every format can spell this as a tool's name.
bool is_tool_name(std::string_view name);

// The well-formed calls with which `text` begins. It is moved past them, and left alone if there are none.
std::vector<ToolCall> read_calls(std::string_view& text, const CallFormat& format, std::span<const Tool> tools);

}  // namespace ingot
