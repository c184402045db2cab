// The one error type. Its message names the file, field and value at fault; front ends turn its kind into an exit code,
// a status or an exception. Our own invariants use assert.
#pragma once

#include <stdexcept>
#include <string>

#include "base/format.h"

namespace ingot {

class Error : public std::runtime_error {
 public:
  enum class Kind {
    kBadInput,     // malformed, unsupported or past a limit
    kNotFound,     // no such file or model
    kContextFull,  // more tokens than the context holds
    kOutOfMemory,
    kInterrupted,  // the caller asked to stop
    kSystem,       // the disk, network, device or arithmetic failed
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

template <typename... Args>
[[noreturn]] void fail(Error::Kind kind, std::format_string<const Args&...> pattern, const Args&... arguments) {
  throw Error(kind, formatted(pattern, arguments...));
}

template <typename... Args>
[[noreturn]] void fail(std::format_string<const Args&...> pattern, const Args&... arguments) {
  fail(Error::Kind::kBadInput, pattern, arguments...);
}

// Both ends are allowed, and NaN is not.
template <typename Number>
void require_between(std::string_view name, Number value, std::type_identity_t<Number> low,
                     std::type_identity_t<Number> high) {
  if (!(value >= low && value <= high)) fail("{} must be from {} to {}, not {}", name, low, high, value);
}

// Runs `work`, and puts "`place`: " before the message of any Error that it throws.
template <typename Work>
decltype(auto) within(std::string_view place, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", place, error.what());
  }
}

}  // namespace ingot
