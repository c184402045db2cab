// The arguments of one call, which the function takes in the order of its parameters.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "model/language/object.h"

namespace ingot::language {

class Arguments {
 public:
  Arguments(std::string_view function, List positional, std::vector<std::pair<std::string, Object>> named)
      : function_(function), positional_(std::move(positional)), named_(std::move(named)) {}

  // The next positional argument, or the one of this name, if there is either.
  std::optional<Object> take_if_given(std::string_view name);
  Object take(std::string_view name);
  // `otherwise` stands in for none too.
  Object take(std::string_view name, const Object& otherwise);
  List take_rest();

  Activation take_activation(std::string_view name) { return take(name).as<Activation>(); }
  float take_float(std::string_view name, double otherwise) { return take(name, otherwise).as<double>(); }

  // Throws if any was not taken.
  void finish() const;

 private:
  std::string_view function_;
  List positional_;
  size_t taken_ = 0;
  std::vector<std::pair<std::string, Object>> named_;
};

}  // namespace ingot::language
