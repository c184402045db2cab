#include "text/chat/formats.h"

#include <algorithm>

#include "base/format.h"

namespace ingot {
namespace {

using Body = CallFormat::Body;

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// In both tables the first that fits is taken, and the last is the usual one.
const ReasoningFormat kReasoningFormats[] = {
    // gpt-oss
    {.open = "<|channel|>analysis<|message|>",
     .close = "<|end|>",
     .after = "<|start|>assistant",
     .answer_lead = "<|channel|>final<|message|>",
     .framing = {"<|start|>assistant", "<|channel|>final", "<|channel|>commentary", "<|channel|>analysis ",
                 "<|constrain|>json", "<|message|>", "<|end|>"},
     .field = "thinking"},
    {.open = "<|channel>thought", .close = "<channel|>"},  // Gemma 4
    {.open = "[THINK]", .close = "[/THINK]"},              // Mistral
    {.open = "<seed:think>", .close = "</seed:think>"},
    {.open = "<think>", .close = "</think>", .after = "\n\n"},
};

CallFormat deepseek_markup(std::string_view sign, std::string_view section_open, std::string_view section_close) {
  return {.signs = {"｜DSML｜", sign},
          .trigger = section_open,
          .section_open = section_open,
          .open = "\n<｜DSML｜invoke name=\"",
          .name_end = "\">\n",
          .body = Body::kTagged,
          .key_open = "<｜DSML｜parameter name=\"",
          .key_close = R"(" string="true">)",
          .json_key_close = R"(" string="false">)",
          .value_close = "</｜DSML｜parameter>",
          .close = "</｜DSML｜invoke>\n",
          .section_close = section_close};
}

CallFormat deepseek_tokens(std::string_view sign, std::string_view open, std::string_view name_end,
                           std::string_view close) {
  constexpr std::string_view kBegin = "<｜tool▁calls▁begin｜>";
  return {.signs = {kBegin, sign},
          .trigger = kBegin,
          .section_open = kBegin,
          .open = open,
          .name_end = name_end,
          .close = close,
          .section_close = "<｜tool▁calls▁end｜>"};
}

const CallFormat kCallFormats[] = {
    // gpt-oss
    {.signs = {"<|channel|>commentary", "<|call|>"},
     .trigger = "to=functions.",
     .section_open = "<|channel|>commentary ",
     .open = "to=functions.",
     .aside = " <|constrain|>json",
     .name_end = "<|message|>"},
    // Gemma 4
    {.signs = {"<|tool_call>call:"},
     .trigger = "<|tool_call>",
     .open = "<|tool_call>call:",
     .body = Body::kBare,
     .quote = "<|\"|>",
     .close = "<tool_call|>"},
    // DeepSeek V3.2, V4, V3 and R1, and V3.1
    deepseek_markup("function_calls>", "<｜DSML｜function_calls>", "</｜DSML｜function_calls>"),
    deepseek_markup("tool_calls>", "<｜DSML｜tool_calls>", "</｜DSML｜tool_calls>"),
    deepseek_tokens("```json", "<｜tool▁call▁begin｜>function<｜tool▁sep｜>", "\n```json\n",
                    "\n```<｜tool▁call▁end｜>"),
    deepseek_tokens("<｜tool▁sep｜>", "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"),
    // Mistral, in three generations
    {.signs = {"[TOOL_CALLS]", "[CALL_ID]"},
     .trigger = "[TOOL_CALLS]",
     .open = "[TOOL_CALLS]",
     .aside = "[CALL_ID]a1B2c3D4e",
     .name_end = "[ARGS]"},
    {.signs = {"[TOOL_CALLS]", "[ARGS]"}, .trigger = "[TOOL_CALLS]", .open = "[TOOL_CALLS]", .name_end = "[ARGS]"},
    {.signs = {"[TOOL_CALLS]"},
     .trigger = "[TOOL_CALLS]",
     .section_open = "[TOOL_CALLS][",
     .body = Body::kEnvelope,
     .separator = ",",
     .section_close = "]"},
    // Kimi
    {.signs = {"<|tool_calls_section_begin|>"},
     .trigger = "<|tool_calls_section_begin|>",
     .section_open = "<|tool_calls_section_begin|>",
     .open = "<|tool_call_begin|>functions.",
     .aside = ":0",
     .name_end = "<|tool_call_argument_begin|>",
     .close = "<|tool_call_end|>",
     .section_close = "<|tool_calls_section_end|>"},
    // GLM
    {.signs = {"<tool_call>", "<arg_key>"},
     .trigger = "<tool_call>",
     .open = "<tool_call>",
     .body = Body::kTagged,
     .key_open = "<arg_key>",
     .key_close = "</arg_key><arg_value>",
     .value_close = "</arg_value>",
     .close = "</tool_call>"},
    // Qwen's XML
    {.signs = {"<tool_call>", "<function=", "<parameter="},
     .trigger = "<tool_call>",
     .open = "<tool_call>\n<function=",
     .name_end = ">\n",
     .body = Body::kTagged,
     .key_open = "<parameter=",
     .key_close = ">",
     .value_close = "</parameter>",
     .values_on_own_lines = true,
     .close = "</function>\n</tool_call>"},
    // Llama 3
    {.signs = {"<|start_header_id|>", R"({"name": function name, "parameters")"},
     .trigger = "{",
     .unmarked = true,
     .body = Body::kEnvelope,
     .arguments_key = "parameters",
     .separator = ";"},
    // Hermes, and Qwen's JSON
    {.signs = {"<tool_call>", "tool_calls"},
     .trigger = "<tool_call>",
     .open = "<tool_call>\n",
     .body = Body::kEnvelope,
     .close = "\n</tool_call>"},
};

}  // namespace

bool ReasoningFormat::mentions(std::string_view text) const {
  const auto has_text = [&](std::string_view marker) { return holds(marker, text); };
  return has_text(open) || has_text(close) || std::ranges::any_of(framing, has_text);
}

std::string CallFormat::header(std::string_view name) const {
  if (body == Body::kEnvelope)
    return formatted(R"({}{}{{"name": "{}", "{}": )", section_open, open, name, arguments_key);
  return formatted("{}{}{}{}{}", section_open, open, name, aside.value_or(""), name_end);
}

std::string CallFormat::footer() const {
  return formatted("{}{}{}", body == Body::kEnvelope ? "}" : "", close, section_close);
}

bool CallFormat::mentions(std::string_view text) const {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{section_open, open, aside.value_or(""), name_end, key_open, key_close,
                                              value_close, quote, close, section_close},
      [&](std::string_view marker) { return holds(marker, text); });
}

const ReasoningFormat* find_reasoning_format(std::string_view source) {
  for (const ReasoningFormat& format : kReasoningFormats) {
    if (holds(source, format.open) || (format.framing.empty() && holds(source, format.close))) return &format;
  }
  return nullptr;
}

const CallFormat* find_call_format(std::string_view source) {
  for (const CallFormat& format : kCallFormats) {
    if (std::ranges::all_of(format.signs, [&](std::string_view sign) { return holds(source, sign); })) return &format;
  }
  return nullptr;
}

const ReasoningFormat& usual_reasoning_format() { return *std::rbegin(kReasoningFormats); }

const CallFormat& usual_call_format() { return *std::rbegin(kCallFormats); }

}  // namespace ingot
