#include "model/keramos/document.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "base/sha256.h"

namespace ingot::keramos {
namespace {

constexpr size_t kMaxDocumentBytes = 1 << 20;

// As ECMAScript writes it.
std::string canonical_number(double value) {
  if (value == 0) return "0";
  if (value < 0) return "-" + canonical_number(-value);
  char buffer[32];
  const std::string text(buffer, std::to_chars(buffer, std::end(buffer), value, std::chars_format::scientific).ptr);
  const int exponent = std::stoi(text.substr(text.find('e') + 1)), point = exponent + 1;
  std::string digits = text.substr(0, text.find('e'));
  if (point > 21 || point <= -6) return formatted("{}e{:+}", digits, exponent);
  std::erase(digits, '.');
  if (point <= 0) return "0." + std::string(-point, '0') + digits;
  return point >= digits.size() ? digits.append(point - digits.size(), '0') : digits.insert(point, ".");
}

// UTF-16 puts U+E000 to U+FFFF, whose UTF-8 begins with these bytes, after every other character.
std::string in_utf16_order(std::string name) {
  std::ranges::replace(name, '\xEE', '\xFE');
  std::ranges::replace(name, '\xEF', '\xFF');
  return name;
}

std::string canonical(const Json& value) {
  if (value.is_number()) return canonical_number(value.get<double>());
  if (!value.is_structured()) return json_text(value);
  std::vector<std::string> parts;
  if (value.is_array()) {
    for (const Json& item : value) parts.push_back(canonical(item));
    return "[" + joined(parts, ",") + "]";
  }
  for (const auto& [name, member] : value.items()) parts.push_back(name);
  std::ranges::sort(parts, {}, in_utf16_order);
  for (std::string& part : parts) part = json_text(part) + ":" + canonical(value.at(part));
  return "{" + joined(parts, ",") + "}";
}

bool has_digest(const Json& value) {
  constexpr int64_t kLargest = int64_t{1} << 53;
  if (value.is_structured()) return std::all_of(value.begin(), value.end(), has_digest);
  if (value.is_number_float()) return value != 0 || !std::signbit(value.get<double>());
  if (value.is_number_unsigned()) return value.get<uint64_t>() <= kLargest;
  return !value.is_number() || value.get<int64_t>() >= -kLargest;
}

}  // namespace

Json without_prose(Json value) {
  if (!value.is_structured()) return value;
  for (auto item = value.begin(); item != value.end();) {
    if (value.is_object() && item.key().starts_with('_')) {
      item = value.erase(item);
    } else {
      *item = without_prose(std::move(*item));
      ++item;
    }
  }
  return value;
}

Json parse_document(std::string_view text) {
  if (text.size() > kMaxDocumentBytes)
    fail("a keramos document may have at most {}", formatted_bytes(kMaxDocumentBytes));
  try {
    parse_json(text, "the document");
  } catch (const Error& error) {
    refuse(1, "{}", error.what());
  }
  std::vector<std::set<std::string>> open_objects;
  return without_prose(Json::parse(text, [&](int /*depth*/, Json::parse_event_t event, const Json& parsed) {
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key && !open_objects.back().insert(parsed.get<std::string>()).second) {
      refuse(35, "an object has the member {} twice", shown(parsed));
    }
    return true;
  }));
}

std::string digest(const Json& document) {
  if (!has_digest(document)) return {};
  return sha256(canonical(without_prose(document)));
}

const Json& Entry::operator[](std::string_view key) const {
  static const Json kAbsent;
  const Json* value = find_member(json_, key);
  if (value == nullptr) return kAbsent;
  const Json* list = find_member(*value, "per_layer");
  return list != nullptr ? list->at(application_) : *value;
}

bool Entry::is(std::string_view key, std::string_view value) const {
  return (*this)[key].is_string() && text(key) == value;
}

std::string Entry::text(std::string_view key) const { return (*this)[key].get<std::string>(); }

int Entry::integer(std::string_view key, int otherwise) const { return has(key) ? (*this)[key].get<int>() : otherwise; }

float Entry::number(std::string_view key, float otherwise) const {
  return has(key) ? static_cast<float>((*this)[key].get<double>()) : otherwise;
}

bool Entry::flag(std::string_view key, bool otherwise) const { return has(key) ? (*this)[key].get<bool>() : otherwise; }

std::vector<std::string> Entry::names(std::string_view key) const {
  return (*this)[key].is_string() ? std::vector{text(key)} : (*this)[key].get<std::vector<std::string>>();
}

bool is_integer(const Json& value, int least) {
  constexpr double kLargest = 1 << 30;
  const double number = value.is_number() ? value.get<double>() : std::nan("");
  return number >= least && number <= kLargest && number == std::floor(number);
}

std::string shown(const Json& value) {
  constexpr size_t kLongest = 60;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

std::string place_of(std::string_view section, size_t index, const Json& node) {
  const Json* op = find_member(node, "op");
  return formatted("{} node {}{}", section, index, op && op->is_string() ? " (" + op->get<std::string>() + ")" : "");
}

}  // namespace ingot::keramos
