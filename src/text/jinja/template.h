// Jinja, as Transformers sets it up for chat templates. docs/chat-templates.md lists what it supports.
#pragma once

#include <memory>
#include <string_view>

#include "text/jinja/value.h"

namespace ingot::jinja {

struct Node;

// Errors begin with the line.
class Template {
 public:
  explicit Template(std::string_view source);

  // The variables are made by a call, so that they count against this rendering's limits. Safe on many threads.
  MarkedText render(const std::function<Members()>& variables) const;

 private:
  std::shared_ptr<const Node> root_;
};

}  // namespace ingot::jinja
