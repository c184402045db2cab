// Calling the JavaScript of web/module, to which imports.js forwards each function whose name begins "host_".
//
// A function returns a number. If it has more to say, it keeps that as its answer. If it throws, it returns -1, and
// its answer is the message.
#pragma once

#include <cstdint>
#include <string>

#include "base/error.h"

extern "C" {
uint32_t host_answer_size();
void host_take_answer(void* out);
int32_t host_failed_for_memory();
}

namespace ingot::web {

inline std::string take_answer() {
  std::string answer(host_answer_size(), '\0');
  host_take_answer(answer.data());
  return answer;
}

inline int32_t checked(int32_t result, Error::Kind kind = Error::Kind::kSystem) {
  if (result < 0) fail(host_failed_for_memory() != 0 ? Error::Kind::kOutOfMemory : kind, "{}", take_answer());
  return result;
}

inline std::string answer_to(int32_t result, Error::Kind kind = Error::Kind::kSystem) {
  checked(result, kind);
  return take_answer();
}

}  // namespace ingot::web
