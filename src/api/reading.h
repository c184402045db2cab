// The parts of a request that the server's protocols and the library spell alike, or nearly.
#pragma once

#include <variant>

#include "api/fields.h"
#include "api/served_model.h"

namespace ingot {

// Sampling, stops and constraints, over the model's defaults. `settings` is the object that holds them.
CompletionOptions read_options(const Fields& settings, const ServedModel& model);

// A string, or a list of text parts. Images and the like are refused.
std::string read_content(const Fields& message, std::string_view key);
// Adds the same to a message, and images too, as any protocol spells them.
void add_content(const Fields& given, std::string_view key, Message& message);
void add_part(const Fields& part, Message& message);
// Ollama's `images`, which come before the text.
std::vector<Message::Image> read_images(const Fields& parent);
std::string read_role(const Fields& message);
Tool read_tool(const Fields& function, std::string_view schema_key);
// `messages` and `tools` as OpenAI's chat and Ollama's have them.
Chat read_chat(const Fields& body);
// Likewise, with all else in OpenAI's request that changes the prompt.
Chat read_openai_chat(const Fields& body);
// A call as read_chat takes it.
Json call_json(const ToolCall& call);
// `prefix` and then 24 random letters and digits.
std::string fresh_id(std::string_view prefix);
// OpenAI's `tool_choice` and `parallel_tool_calls`.
void read_tool_choice(const Fields& body, Chat& chat);
void read_effort(const Fields& parent, std::string_view key, Chat& chat);
void read_verbosity(const Fields& parent, Chat& chat);

Grammar read_schema(const Fields& parent, std::string_view key);
Grammar any_json_object();
// An object whose `type` is text, json_object or json_schema.
void read_format(const Fields& format, CompletionOptions& options);

// llama.cpp's `lora`.
std::vector<AdapterChoice> read_adapter_choices(const Fields& body, int offered);

std::vector<Token> read_tokens(const Json& list, std::string_view path);
// With their control tokens. Throws for an id outside the vocabulary.
std::string spelled_out(const Tokenizer& tokenizer, std::span<const Token> tokens);
// A text or a list of tokens, or a list of either.
using Input = std::variant<std::string, std::vector<Token>>;
std::vector<Input> read_inputs(const Fields& body, std::string_view key);

}  // namespace ingot
