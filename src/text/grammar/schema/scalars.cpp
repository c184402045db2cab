#include "text/grammar/schema/scalars.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "base/error.h"
#include "text/grammar/regex.h"

namespace ingot::grammar {
namespace {

const std::string kWholePart = "(0|[1-9][0-9]*)", kFractionPart = R"((\.[0-9]+)?)";

const std::string kDate =
    R"((\d{4}-((0[13578]|1[02])-(0[1-9]|[12]\d|3[01])|(0[469]|11)-(0[1-9]|[12]\d|30)|02-(0[1-9]|1\d|2[0-8])))"
    R"(|(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29))";
const std::string kTime = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?([zZ]|[+-]([01]\d|2[0-3]):[0-5]\d))";
const std::string kClockSpan = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
const std::string kLabel = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?", kHost = kLabel + R"((\.)" + kLabel + ")*";
const std::string kOctet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
const std::string kMailWord = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+";
const std::string kHostCharacter = R"(([\w.~!$&'()*+,;=-]|%[0-9a-fA-F]{2}))",
                  kPathCharacter = "(" + kHostCharacter + "|[:@])";
const std::string kAuthority = "//((" + kHostCharacter + "|:)*@)?" + kHostCharacter + R"(*(:\d*)?)";
const std::string kSegments = "(/" + kPathCharacter + "*)*";
const std::string kUriTail = R"((\?()" + kPathCharacter + "|[/?])*)?(#(" + kPathCharacter + "|[/?])*)?";
const std::string kUri =
    "[a-zA-Z][a-zA-Z0-9+.-]*:(" + kAuthority + kSegments + "|/?(" + kPathCharacter + "+" + kSegments + ")?)" + kUriTail;
const std::string kRelativeUri = "(" + kAuthority + "|(" + kHostCharacter + "|@)*)" + kSegments + kUriTail;

std::string ipv6_pattern() {
  const auto groups = [](int least, int most) {
    return formatted("({0}(:{0}){{{1},{2}}})", "[0-9a-fA-F]{1,4}", least - 1, most - 1);
  };
  std::string pattern = groups(8, 8) + "|::" + groups(1, 7) + "?|" + groups(7, 7) + "::";
  for (int before = 1; before < 7; ++before)
    pattern += "|" + groups(before, before) + "::" + groups(1, 7 - before) + "?";
  return pattern;
}

// An international format is held to its ASCII form. A name that JSON Schema does not define is only a label.
const std::map<std::string, std::string> kFormats = {
    {"date", kDate},
    {"time", kTime},
    {"date-time", kDate + "[tT]" + kTime},
    {"duration", R"(P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)()" + kClockSpan + ")?|" + kClockSpan + R"(|\d+W))"},
    {"email", kMailWord + R"((\.)" + kMailWord + ")*@" + kHost},
    {"idn-email", kMailWord + R"((\.)" + kMailWord + ")*@" + kHost},
    {"hostname", kHost},
    {"idn-hostname", kHost},
    {"ipv4", kOctet + R"((\.)" + kOctet + "){3}"},
    {"ipv6", ipv6_pattern()},
    {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"},
    {"uri", kUri},
    {"iri", kUri},
    {"uri-reference", kUri + "|" + kRelativeUri},
    {"iri-reference", kUri + "|" + kRelativeUri},
    {"json-pointer", "(/([^/~]|~[01])*)*"},
};
const std::set<std::string> kUnenforcedFormats = {"regex", "uri-template", "relative-json-pointer"};

// Without a sign or an exponent.
std::string magnitude_text(const Json& number) {
  std::array<char, 400> buffer;
  const double magnitude = std::fabs(number.get<double>());
  if (number.is_number_integer()) return json_text(number).substr(number < 0 ? 1 : 0);
  return {buffer.data(),
          std::to_chars(buffer.data(), buffer.data() + buffer.size(), magnitude, std::chars_format::fixed).ptr};
}

int count_of(const Json& number) { return static_cast<int>(std::clamp<double>(number, -1, kUnbounded)); }

}  // namespace

FormPointer spelt(const std::string& string) {
  const std::string quoted = json_text(string);
  return text(quoted.substr(1, quoted.size() - 2));
}

int highest_count(const SchemaDocument& document, const Schemas& schemas, std::string_view keyword) {
  int highest = 0;
  for (const Schema schema : schemas) {
    if (const Json* count = document.keyword(schema, keyword)) highest = std::max(highest, count_of(*count));
  }
  return highest;
}

int lowest_count(const SchemaDocument& document, const Schemas& schemas, std::string_view keyword) {
  int lowest = kUnbounded;
  for (const Schema schema : schemas) {
    if (const Json* count = document.keyword(schema, keyword)) lowest = std::min(lowest, count_of(*count));
  }
  return lowest;
}

FormPointer Scalars::whole(const std::string& pattern) {
  FormPointer& form = wholes_[pattern];
  if (!form) form = regex_form(pattern, Spelling::kJsonString);
  return form;
}

FormPointer Scalars::matching(Schema schema, const std::string& pattern) {
  FormPointer& form = matchings_[pattern];
  try {
    if (!form) form = regex_form(pattern, Spelling::kJsonString, Extent::kAnywhere);
  } catch (const Error& error) {
    document_.refuse(schema, error.what());
  }
  return form;
}

// A longer whole part; or the same digits up to one that is higher.
FormPointer Scalars::magnitude_above(const std::string& digits, bool or_equal) {
  const size_t point = std::min(digits.size(), digits.find('.'));
  const FormPointer digit = byte_range('0', '9');
  FormPointer rest = whole(point == digits.size() ? (or_equal ? kFractionPart : R"(\.0*[1-9]\d*)")
                           : or_equal             ? R"(\d*)"
                                                  : R"(0*[1-9]\d*)");
  for (size_t at = digits.size(); at-- > 0;) {
    const int whole_digits_left = static_cast<int>(point - at) - 1;
    const FormPointer any = at < point
                                ? sequence({repeat(digit, whole_digits_left, whole_digits_left), whole(kFractionPart)})
                                : repeat(digit, 0);
    const FormPointer higher = at == point ? nothing() : sequence({byte_range(digits[at] + 1, '9'), any});
    rest = choice({higher, sequence({text(digits.substr(at, 1)), rest})});
  }
  return choice({rest, sequence({byte_range('1', '9'), repeat(digit, point), whole(kFractionPart)})});
}

FormPointer Scalars::above(const Json& bound, bool or_equal) {
  const std::string digits = magnitude_text(bound);
  if (bound > 0 || (bound == 0 && !or_equal)) return magnitude_above(digits, or_equal);
  const FormPointer any = whole(kWholePart + kFractionPart);
  return choice({any, sequence({text("-"), without(any, magnitude_above(digits, !or_equal))})});
}

// The remainder of the digits so far is a rule. A step with decimals is a whole step of the digits without the point.
FormPointer Scalars::multiples(Schema schema, const Json& step) {
  constexpr int kLargestStep = 1000, kMostDecimals = 12;
  std::string digits = magnitude_text(step);
  const int decimals = digits.find('.') == std::string::npos ? 0 : digits.size() - digits.find('.') - 1;
  std::erase(digits, '.');
  const double divisor = std::stod(digits);
  if (!(step > 0) || divisor > kLargestStep || decimals > kMostDecimals) {
    document_.refuse(schema, formatted("multipleOf {} cannot be enforced", json_text(step)));
  }
  const int modulus = static_cast<int>(divisor);
  // By remainder: what may follow once `place` decimals are written, where missing ones are zeros.
  std::vector<FormPointer> after(modulus), stops(modulus);
  const auto on_digit = [&](int remainder, const auto& following) {
    std::vector<FormPointer> options(10);
    for (int digit = 0; digit < 10; ++digit) {
      options[digit] = sequence({byte_range('0' + digit, '0' + digit), following[(remainder * 10 + digit) % modulus]});
    }
    return choice(std::move(options));
  };
  for (int remainder = 0; remainder < modulus; ++remainder) {
    stops[remainder] = remainder == 0 ? text("") : nothing();
    after[remainder] = remainder == 0 ? whole("0*") : nothing();
  }
  for (int place = decimals; place-- > 0;) {
    const std::vector<FormPointer> later = after, later_stops = stops;
    for (int remainder = 0; remainder < modulus; ++remainder) {
      stops[remainder] = later_stops[remainder * 10 % modulus];
      after[remainder] = choice({stops[remainder], on_digit(remainder, later)});
    }
  }
  std::vector<std::shared_ptr<Form>> rules(modulus);
  std::ranges::generate(rules, [] { return rule("multiple"); });
  for (int remainder = 0; remainder < modulus; ++remainder) {
    const FormPointer fraction = sequence({text("."), after[remainder]});
    rules[remainder]->target = targets_.emplace_back(choice({stops[remainder], fraction, on_digit(remainder, rules)}));
  }
  return sequence({optional(text("-")), rules[0]});
}

FormPointer Scalars::number(const Schemas& schemas, unsigned types) {
  if ((types & kNumber) == 0) return nothing();
  const std::string fraction = (types & kFraction) == 0 ? ""
                               : types == kFraction     ? R"(\.\d{0,8}[1-9]0*)"
                                                        : kFractionPart;
  const FormPointer plain = whole("-?" + kWholePart + fraction);
  FormPointer form = plain;
  for (const Schema schema : schemas) {
    const auto keyword = [&](std::string_view name) { return document_.keyword(schema, name); };
    const auto is_set = [&](std::string_view name) { return keyword(name) != nullptr && *keyword(name) == true; };
    if (const Json* bound = keyword("minimum")) form = both(form, above(*bound, !is_set("exclusiveMinimum")));
    if (const Json* bound = keyword("maximum")) form = without(form, above(*bound, is_set("exclusiveMaximum")));
    if (const Json* bound = keyword("exclusiveMinimum"); bound && bound->is_number())
      form = both(form, above(*bound, false));
    if (const Json* bound = keyword("exclusiveMaximum"); bound && bound->is_number())
      form = without(form, above(*bound, true));
    if (const Json* step = keyword("multipleOf")) form = both(form, multiples(schema, *step));
    for (const Json& value : keyword(kExceptKeyword) != nullptr ? *keyword(kExceptKeyword) : Json::array()) {
      if (value.is_number()) form = without(form, without(above(value, true), above(value, false)));
    }
  }
  // An exponent could take a number past any bound.
  return form == plain && types == kNumber ? sequence({plain, whole(R"(([eE][+-]?\d{1,2})?)")}) : form;
}

FormPointer Scalars::characters(const Schemas& schemas) {
  const int least = highest_count(document_, schemas, "minLength"),
            most = lowest_count(document_, schemas, "maxLength");
  const FormPointer any = repeat(whole(R"([\s\S])"), least, most);
  FormPointer form = any;
  const auto require = [&](const FormPointer& other) {
    form = form == any && least == 0 && most == kUnbounded ? other : both(form, other);
  };
  for (const Schema schema : schemas) {
    const auto keyword = [&](std::string_view name) { return document_.keyword(schema, name); };
    if (const Json* pattern = keyword("pattern")) require(matching(schema, *pattern));
    if (const Json* name = keyword("format")) {
      if (kUnenforcedFormats.contains(*name))
        document_.refuse(schema, formatted("format {} cannot be enforced", json_text(*name)));
      if (const auto format = kFormats.find(*name); format != kFormats.end()) require(whole(format->second));
    }
    if (const Json* pattern = keyword(kUnlikeKeyword)) form = without(form, matching(schema, *pattern));
    std::vector<FormPointer> excluded;
    for (const Json& value : keyword(kExceptKeyword) != nullptr ? *keyword(kExceptKeyword) : Json::array()) {
      if (value.is_string()) excluded.push_back(spelt(value));
    }
    form = without(form, choice(std::move(excluded)));
  }
  return form;
}

}  // namespace ingot::grammar
