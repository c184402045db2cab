#include "base/json.h"

#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/file.h"

template <>
void nlohmann::ordered_json::json_value::destroy(value_t type) {
  if (type == value_t::object) delete object;
  if (type == value_t::array) delete array;
  if (type == value_t::string) delete string;
  if (type == value_t::binary) delete binary;
}

namespace ingot {
namespace {

// A first pass that builds nothing, so that text past a limit is refused before it costs memory or time.
class LimitCheck final : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& /*key*/) override {
    if (++keys_.back() > kMaxJsonKeys) fail("a JSON object has more than {} keys", kMaxJsonKeys);
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    constexpr size_t kLongestMessage = 240;
    const std::string_view message = error.what();
    fail("not valid JSON: {}", message.substr(message.find("] ") + 2, kLongestMessage));
  }

 private:
  bool open() {
    if (keys_.size() == kMaxJsonDepth) fail("JSON is nested more than {} deep", kMaxJsonDepth);
    keys_.push_back(0);
    return true;
  }

  bool close() {
    keys_.pop_back();
    return true;
  }

  std::vector<int> keys_;  // how many each open container has had
};

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  LimitCheck check;
  within(source, [&] { Json::sax_parse(text, &check); });
  return Json::parse(text);
}

Json read_json_file(const std::filesystem::path& path) { return parse_json(read_text_file(path), path.string()); }

std::string json_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

const Json* find_member(const Json& object, std::string_view key) {
  if (!object.is_object()) return nullptr;
  const auto member = object.find(key);
  return member == object.end() || member->is_null() ? nullptr : &*member;
}

int64_t json_integer(const Json& value, std::string_view name, int64_t low, int64_t high) {
  const double number = value.is_number() ? value.get<double>() : std::nan("");
  if (!(number >= low && number <= high && number == std::floor(number))) {
    fail("{} must be a whole number from {} to {}, not {:.60}", name, low, high, json_text(value));
  }
  return static_cast<int64_t>(number);
}

}  // namespace ingot
