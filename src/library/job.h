// What an ingot_job is: one request to a model, and the results that its caller has yet to collect.
#pragma once

#include "api/fields.h"
#include "api/work.h"
#include "ingot/ingot.h"

namespace ingot::library {

class Job {
 public:
  // Each reads its input and options from one object, and throws if the request cannot run.
  using Start = void (Job::*)(const Fields& body);

  explicit Job(std::shared_ptr<ServedModel> model) : model_(model), work_(std::move(model)) {}

  void generate(const Fields& body);
  void chat(const Fields& body);
  void embed(const Fields& body);
  void rerank(const Fields& body);
  void score(const Fields& body);
  void logits(const Fields& body);
  void tokenize(const Fields& body);
  void detokenize(const Fields& body);

  // Null if nothing comes in time. Without a limit, it waits until something does.
  const ingot_result* wait(std::optional<std::chrono::milliseconds> limit);

 private:
  void complete(const Fields& body, Prompt prompt, CompletionOptions options);
  void run(const Fields& body, Request request);
  const ingot_result* show(Reply reply, const Json& details);

  std::shared_ptr<ServedModel> model_;
  Work work_;  // its tasks run only inside wait, so they may point at this
  Reply piece_;
  std::optional<Completion> completion_;
  Reply text_;
  std::vector<Token> tokens_;
  // The engine's thread fills them, and may still hold them when this is gone.
  std::shared_ptr<std::vector<float>> values_ = std::make_shared<std::vector<float>>();
  std::optional<size_t> columns_;  // by default they are one row

  // What result_ points into.
  Reply shown_;
  std::vector<ingot_call> calls_;
  std::string details_;
  ingot_result result_{};
};

}  // namespace ingot::library
