// Emscripten's libc++ 19 has no std::from_chars for floats. Every file of the module is compiled with this one.
#pragma once

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstdlib>
#include <string>

namespace std {

template <floating_point Number>
from_chars_result from_chars(const char* first, const char* last, Number& value) {
  // strtod would also take spaces, a plus sign and hexadecimal.
  const string text(first, find_if(first, last, [](char c) { return c <= ' ' || c == 'x' || c == 'X'; }));
  char* end = nullptr;
  errno = 0;
  const Number number = same_as<Number, float> ? strtof(text.c_str(), &end) : strtod(text.c_str(), &end);
  if (end == text.c_str() || text[0] == '+') return {first, errc::invalid_argument};
  const char* stop = first + (end - text.c_str());
  if (errno == ERANGE && (number == 0 || isinf(number))) return {stop, errc::result_out_of_range};
  value = number;
  return {stop, errc()};
}

}  // namespace std
