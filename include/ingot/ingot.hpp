// Ingot's C++17 API: ingot.h with values and exceptions. It is all in this header, so it suits any compiler and
// standard library. docs/library.md is its manual.
#pragma once

#include <array>
#include <charconv>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "ingot/ingot.h"

namespace ingot {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  explicit Error(ingot_status status) : std::runtime_error(ingot_last_error()), status_(status) {}
  ingot_status status() const { return status_; }

  static void check(ingot_status status) {
    if (status != INGOT_OK) throw Error(status);
  }

 private:
  ingot_status status_;
};

// The value of an option.
class Value {
 public:
  Value(bool flag) : json_(flag ? "true" : "false") {}
  template <typename Number, typename = std::enable_if_t<std::is_arithmetic_v<Number>>>
  Value(Number number) {
    std::array<char, 64> digits{};
    json_.assign(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
  }
  Value(const char* text) : Value(std::string(text)) {}
  Value(const std::string& text) : json_("\"") {
    constexpr std::string_view kDigits = "0123456789abcdef";
    for (const char letter : text) {
      const auto byte = static_cast<unsigned char>(letter);
      const bool is_plain = byte >= ' ' && letter != '"' && letter != '\\';
      json_ += is_plain ? std::string{letter} : std::string("\\u00") + kDigits[byte / 16] + kDigits[byte % 16];
    }
    json_ += '"';
  }
  template <typename Item>
  Value(const std::vector<Item>& items) : json_("[") {
    for (const Item& item : items) json_ += (json_.size() > 1 ? "," : "") + Value(item).json_;
    json_ += ']';
  }

  // For what has a structure, such as a schema or tools.
  static Value from_json(std::string json) {
    Value value(false);
    value.json_ = std::move(json);
    return value;
  }
  static Value object(const std::vector<std::pair<std::string, Value>>& members) {
    std::string json = "{";
    for (const auto& [key, value] : members)
      json += (json.size() > 1 ? "," : "") + Value(key).json_ + ":" + value.json_;
    return from_json(json + "}");
  }

  const std::string& json() const { return json_; }

 private:
  std::string json_;
};

using Options = std::vector<std::pair<std::string, Value>>;

struct Call {
  std::string id;
  std::string name;
  std::string arguments;  // a JSON object
};

struct Message {
  std::string role;  // system, user, assistant or tool
  std::string content;
  std::string reasoning = {};
  std::vector<Call> calls = {};
  std::string call_id = {};  // that a tool's message answers
};

// See ingot_result.
struct Result {
  ingot_finish finish = INGOT_UNFINISHED;
  std::string text;
  std::string reasoning;
  std::vector<Call> calls;
  std::vector<int32_t> tokens;
  std::vector<float> values;
  size_t columns = 0;
  std::string details;

  Message message() const { return {"assistant", text, reasoning, calls}; }
};

// Destroying one that is still running cancels it.
class Job {
 public:
  explicit Job(ingot_job* job) : job_(job, ingot_release) {}

  // The next piece of a stream, or nothing once it has ended.
  std::optional<Result> next() {
    const ingot_result& piece = wait();
    return piece.finish == INGOT_UNFINISHED ? std::optional(copy(piece)) : std::nullopt;
  }

  Result result() {
    while (wait().finish == INGOT_UNFINISHED) continue;
    return copy(wait());
  }

 private:
  const ingot_result& wait() {
    const ingot_result* result = nullptr;
    Error::check(ingot_wait(job_.get(), -1, &result));
    return *result;
  }

  static Result copy(const ingot_result& from) {
    std::vector<Call> calls;
    for (size_t i = 0; i < from.call_count; ++i)
      calls.push_back({from.calls[i].id, from.calls[i].name, from.calls[i].arguments});
    return {from.finish,
            {from.text, from.text_size},
            {from.reasoning, from.reasoning_size},
            std::move(calls),
            {from.tokens, from.tokens + from.token_count},
            {from.values, from.values + from.rows * from.columns},
            from.columns,
            from.details};
  }

  std::unique_ptr<ingot_job, void (*)(ingot_job*)> job_;
};

// Copies share the model. Every method is safe on many threads.
class Model {
 public:
  using Tokens = std::vector<int32_t>;

  explicit Model(const std::string& name, const Options& options = {}) {
    ingot_model* model = nullptr;
    Error::check(ingot_open(nullptr, with(options, {{"name", name}}).c_str(), nullptr, nullptr, &model));
    model_.reset(model, ingot_close);
  }

  int context() const { return ingot_context(model_.get()); }

  Job generate(const std::string& prompt, const Options& options = {}) const {
    return start(ingot_generate, with(options, {{"prompt", prompt}}), nullptr);
  }
  Job chat(const std::vector<Message>& messages, const Options& options = {}) const {
    std::vector<Value> list;
    for (const Message& message : messages) list.push_back(value_of(message));
    return start(ingot_chat, with(options, {{"messages", list}}), nullptr, 0);
  }
  Job embed(const std::string& text, const Options& options = {}) const {
    return start(ingot_embed, with(options, {{"text", text}}), nullptr);
  }
  Job rerank(const std::string& query, const std::string& document, const Options& options = {}) const {
    return start(ingot_rerank, with(options, {{"query", query}, {"document", document}}), nullptr, nullptr);
  }
  Job score(const Tokens& tokens, const Options& options = {}) const {
    return start(ingot_score, with(options, {{"tokens", tokens}}), nullptr, 0);
  }
  Job logits(const Tokens& tokens, const Options& options = {}) const {
    return start(ingot_logits, with(options, {{"tokens", tokens}}), nullptr, 0);
  }

  Tokens tokenize(const std::string& text, const Options& options = {}) const {
    return start(ingot_tokenize, with(options, {{"text", text}}), nullptr).result().tokens;
  }
  std::string detokenize(const Tokens& tokens, const Options& options = {}) const {
    return start(ingot_detokenize, with(options, {{"tokens", tokens}}), nullptr, 0).result().text;
  }

 private:
  // Inputs travel with the options, where a text may hold NUL.
  static std::string with(Options options, const Options& inputs) {
    options.insert(options.end(), inputs.begin(), inputs.end());
    return Value::object(options).json();
  }

  static Value value_of(const Message& message) {
    std::vector<Value> calls;
    for (const Call& call : message.calls) {
      const Value function = Value::object({{"name", call.name}, {"arguments", call.arguments}});
      calls.push_back(Value::object({{"id", call.id}, {"function", function}}));
    }
    return Value::object({{"role", message.role},
                          {"content", message.content},
                          {"reasoning_content", message.reasoning},
                          {"tool_calls", calls},
                          {"tool_call_id", message.call_id}});
  }

  template <typename Function, typename... Absent>
  Job start(Function function, const std::string& options, Absent... absent) const {
    ingot_job* job = nullptr;
    Error::check(function(model_.get(), absent..., options.c_str(), &job));
    return Job(job);
  }

  std::shared_ptr<ingot_model> model_;
};

}  // namespace v1
}  // namespace ingot
