// A request whose caller steps the engine itself.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "engine/engine.h"

namespace ingot {

class PendingRequest {
 public:
  PendingRequest(Engine& engine, Request request) : engine_(&engine) {
    request.on_end = [outcome = outcome_, on_end = std::move(request.on_end)](const Outcome& ended) {
      *outcome = ended;
      if (on_end) on_end(ended);
    };
    id_ = engine.add(std::move(request));
  }

  // Returns whether the request goes on after one more step, and throws if it has failed.
  bool step() const {
    if (!*outcome_) engine_->step();
    if (*outcome_ && (*outcome_)->error) std::rethrow_exception((*outcome_)->error);
    return !*outcome_;
  }

  // Steps until it ends. `interrupted` is asked between steps, and cancels it.
  Outcome finish(const std::function<bool()>& interrupted = {}) const {
    while (step()) {
      if (interrupted && interrupted()) engine_->cancel(id_);
    }
    return **outcome_;
  }

 private:
  Engine* engine_;
  Engine::RequestId id_ = 0;
  std::shared_ptr<std::optional<Outcome>> outcome_ = std::make_shared<std::optional<Outcome>>();
};

}  // namespace ingot
