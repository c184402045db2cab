#include <algorithm>
#include <cctype>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "model/functions/functions.h"
#include "model/language/operators.h"

namespace ingot::language {
namespace {

Object range(Interpreter& interpreter, Arguments& arguments) {
  const int64_t first = arguments.take("start").integer();
  const Object second = arguments.take("stop", Object());
  const int64_t start = second.exists() ? first : 0, stop = second.exists() ? second.integer() : first;
  interpreter.charge(std::max<int64_t>(0, stop - start) * 4);
  List numbers;
  for (int64_t number = start; number < stop; ++number) numbers.emplace_back(number);
  return numbers;
}

std::string joined_text(Arguments& arguments, std::string_view separator) {
  std::vector<std::string> words;
  std::ranges::transform(arguments.take_rest(), std::back_inserter(words), &Object::text);
  return joined(words, separator);
}

}  // namespace

void define_basic_functions(Interpreter& interpreter) {
  interpreter.define("pi", std::numbers::pi);
  interpreter.define_function("range", std::bind_front(range, std::ref(interpreter)));
  interpreter.define_function("text", [](Arguments& arguments) { return joined_text(arguments, ""); });
  interpreter.define_function("refuse",
                              [](Arguments& arguments) -> Object { fail("{}", joined_text(arguments, " ")); });
  interpreter.define_function("len", [&](Arguments& arguments) {
    const List items = items_of(arguments.take("list"));
    interpreter.charge(items.size());
    return static_cast<double>(items.size());
  });
  interpreter.define_function("floor",
                              [](Arguments& arguments) { return std::floor(arguments.take("x").as<double>()); });
  interpreter.define_function("ceil", [](Arguments& arguments) { return std::ceil(arguments.take("x").as<double>()); });

  for (const TermInfo& info : term_infos()) {
    if (info.operands == 0 || std::isalpha(info.name[0]) == 0) continue;
    interpreter.define_function(std::string(info.name), [&](Arguments& arguments) {
      const List operands = arguments.take_rest();
      if (operands.size() != info.operands)
        fail("{}() takes {} arguments, not {}", info.name, info.operands, operands.size());
      return arithmetic(interpreter, info.op, operands);
    });
  }
}

}  // namespace ingot::language
