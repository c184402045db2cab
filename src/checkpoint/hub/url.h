// HTTP and HTTPS addresses.
#pragma once

#include <string>
#include <string_view>

namespace ingot::hub {

struct Url {
  bool secure = true;
  std::string credentials;  // "user:password", still percent-encoded
  std::string host;         // in lower case; an IPv6 address has no brackets
  int port = 443;
  std::string target;  // the path and query, exactly as given: a signed address survives no change

  static Url parse(std::string_view text);
  // Where a redirect or a link from here leads.
  Url follow(std::string_view reference) const;
  std::string origin() const;  // "https://huggingface.co"
};

// Leaves slashes as they are.
std::string percent_encoded(std::string_view path);

}  // namespace ingot::hub
