// One JSON object of a request. Errors name the field by its whole path. Null counts as absent.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"

namespace ingot {

class Fields {
 public:
  using Keys = std::initializer_list<std::string_view>;

  // `object` must outlive this.
  explicit Fields(const Json& object, std::string path = "");

  const Json& json() const { return *object_; }
  const Json* find(std::string_view key) const;
  const Json& required(std::string_view key) const;
  bool is_text(std::string_view key) const;
  std::string path(std::string_view key) const;

  std::optional<std::string> text(std::string_view key) const;
  std::string required_text(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<float> number(std::string_view key) const;
  std::optional<int> integer(std::string_view key, int low, int high = std::numeric_limits<int>::max()) const;
  // These three are empty if the field is absent.
  Fields object(std::string_view key) const;
  std::vector<Fields> objects(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;  // one string, or a list

  // For what Ingot cannot honour: each must be absent, false, 0 or empty.
  void refuse(Keys keys) const;
  // Likewise, absent or `neutral`.
  void refuse_unless(Keys keys, const Json& neutral) const;
  // For a caller whose unknown field can only be a mistake. `names` has a space between each two.
  void allow_only(std::string_view names) const;
  [[noreturn]] void unsupported(std::string_view key) const;
  [[noreturn]] void wrong(std::string_view key, std::string_view wanted) const;

 private:
  const Json* object_;
  std::string path_;
};

}  // namespace ingot
