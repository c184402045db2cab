// What a model is for, and so what its graph's output means.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace ingot {

struct Purpose {
  enum class Task { kGenerate, kEmbed, kRerank };
  // How the outputs at all of a text's positions become one.
  enum class Pooling { kFirst, kLast, kMean, kMax };

  Task task = Task::kGenerate;
  Pooling pooling = Pooling::kLast;
  bool normalized = false;                                  // an embedding is scaled to a length of 1
  std::map<std::string, std::string, std::less<>> prompts;  // what goes before a text, by name: "query", "document"
  std::string default_prompt;

  // Throws, and says what the model does instead, unless it is for `wanted`.
  void require(Task wanted) const;
  // Throws if there is none.
  const std::string& prompt_named(std::string_view name) const;
};

// "generate", "embed" or "rerank".
std::string_view task_name(Purpose::Task task);
// From "first", "last", "mean" or "max".
Purpose::Pooling pooling_named(std::string_view name);

}  // namespace ingot
