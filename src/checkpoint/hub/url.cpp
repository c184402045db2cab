#include "checkpoint/hub/url.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"

namespace ingot::hub {

// The errors do not quote the address, which may hold a password or a signature.
Url Url::parse(std::string_view text) {
  Url url{.secure = text.starts_with("https://")};
  if (!url.secure && !text.starts_with("http://")) fail("an address must begin with https:// or http://");
  if (std::ranges::any_of(text, [](unsigned char c) { return c <= ' '; })) fail("an address may not hold white space");
  text = text.substr(0, text.find('#')).substr(text.find("//") + 2);
  std::string_view authority = text.substr(0, text.find_first_of("/?"));
  url.target = text.substr(authority.size());
  if (!url.target.starts_with('/')) url.target.insert(0, "/");
  if (const size_t at = authority.rfind('@'); at != std::string_view::npos) {
    url.credentials = authority.substr(0, at);
    authority.remove_prefix(at + 1);
  }
  url.port = url.secure ? 443 : 80;
  if (const size_t colon = authority.rfind(':'); colon != std::string_view::npos && !authority.ends_with(']')) {
    url.port = parse_number<uint16_t>(authority.substr(colon + 1)).value_or(0);
    if (url.port == 0) fail("an address has a bad port");
    authority = authority.substr(0, colon);
  }
  if (authority.starts_with('[') && authority.ends_with(']')) authority = authority.substr(1, authority.size() - 2);
  if (authority.empty()) fail("an address has no host");
  url.host = lower_case(authority);
  return url;
}

Url Url::follow(std::string_view reference) const {
  if (reference.starts_with("//")) return parse(formatted("{}:{}", secure ? "https" : "http", reference));
  if (reference.substr(0, reference.find_first_of("/?")).ends_with(':')) return parse(reference);
  std::string base = reference.starts_with('/') ? "" : target.substr(0, target.find('?'));
  if (!reference.starts_with('?')) base.erase(base.rfind('/') + 1);
  return parse(formatted("{}{}{}", origin(), base, reference));
}

std::string Url::origin() const {
  return formatted("{}://{}{}", secure ? "https" : "http",
                   host.find(':') == std::string::npos ? host : "[" + host + "]",
                   port == (secure ? 443 : 80) ? "" : formatted(":{}", port));
}

std::string percent_encoded(std::string_view path) {
  std::string encoded;
  for (const unsigned char c : path) {
    const bool plain = c < 128 && (std::isalnum(c) != 0 || std::string_view("/-._~").find(c) != std::string_view::npos);
    encoded += plain ? std::string(1, c) : formatted("%{:02X}", c);
  }
  return encoded;
}

}  // namespace ingot::hub
