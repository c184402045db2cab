// The one request that every protocol becomes, and how its result is sent back, whole or as a stream.
#pragma once

#include "api/reading.h"
#include "server/endpoints.h"

namespace ingot::server {

struct Generation {
  std::shared_ptr<ServedModel> model;
  std::vector<Prompt> prompts;
  CompletionOptions options;
  int choices = 1;            // for each prompt, with successive seeds
  std::optional<int> window;  // a limit on the context
  bool stream = false;
};

// Words a result in one protocol. Choices are numbered through all the prompts. For a stream, methods add to `output`.
class Responder {
 public:
  virtual ~Responder() = default;

  virtual Json whole(std::span<const Completion> choices) = 0;

  virtual std::string content_type() const { return "text/event-stream"; }
  virtual void begin() {}
  virtual void add(int choice, const Reply& piece, std::span<const TokenScore> scores) = 0;
  virtual void end(std::span<const Completion> choices) = 0;
  virtual void keep_alive() = 0;
  virtual void abort(const Failure& failure) = 0;

  std::string output;

 protected:
  // Server-sent events: one with no name, and one that is named by its type.
  void send_data(const Json& data);
  void send_event(std::string_view type, const Json& members);
};

// Throws, before any of a stream is sent, if the request cannot run.
HttpResponse respond(const Exchange& exchange, Generation generation, const std::shared_ptr<Responder>& responder);

int64_t unix_time();
// Such as 2025-01-31T12:00:00Z.
std::string iso_time(int64_t unix_time);

}  // namespace ingot::server
