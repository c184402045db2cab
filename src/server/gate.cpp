#include "server/gate.h"

#include <algorithm>

#include <arpa/inet.h>

#include "base/error.h"
#include "base/sha256.h"
#include "base/text.h"

namespace ingot::server {
namespace {

bool is_loopback(const std::string& name) {
  in_addr address{};
  if (inet_pton(AF_INET, name.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
  return name == "localhost" || name == "::1";
}

std::string without_port(const std::string& host) {
  return host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':'));
}

}  // namespace

Gate::Gate(Access access) : access_(std::move(access)) {
  if (access_.keys.empty() && !is_loopback(access_.host)) {
    fail("--host {} lets other machines connect, so it needs --api-key or INGOT_API_KEY", access_.host);
  }
  for (const std::string& key : access_.keys) {
    if (key.empty()) fail("an API key must not be empty");
    digests_.push_back(sha256(key));
  }
  for (std::string& host : access_.hosts) host = lower_case(host);
  for (const std::string& origin : access_.origins) {
    if (origin.find("://") == std::string::npos || origin.ends_with('/') || origin.find('*') != std::string::npos) {
      fail("--allow-origin takes one origin, such as https://example.com, not '{}'", origin);
    }
  }
}

std::optional<Failure> Gate::check_site(const HttpRequest& request) const {
  const std::string host = lower_case(request.header("Host"));
  const std::string name = without_port(host);
  // Off loopback the machine's names are unknown, and the key does this job.
  const bool checks_host = is_loopback(access_.host) || !access_.hosts.empty();
  if (checks_host && !is_loopback(name) && std::ranges::count(access_.hosts, name) == 0) {
    return Failure{403, formatted("the Host '{}' is not this server's; --allow-host adds a name", name)};
  }
  const std::string origin = request.header("Origin");
  const bool is_own = origin.empty() || origin == "http://" + host || origin == "https://" + host;
  if (!is_own && std::ranges::count(access_.origins, origin) == 0) {
    return Failure{403, formatted("pages from {} may not call this server; --allow-origin lets them", origin)};
  }
  return std::nullopt;
}

// Digests are compared, so the time taken says nothing about a key.
std::optional<std::string> Gate::key_digest(const HttpRequest& request) const {
  if (digests_.empty()) return "";
  constexpr std::string_view kScheme = "bearer ";
  const std::string authorization = request.header("Authorization");
  const std::string bearer = lower_case(authorization).starts_with(kScheme) ? authorization.substr(kScheme.size()) : "";
  for (const std::string& key : {bearer, request.header("x-api-key")}) {
    if (std::ranges::count(digests_, sha256(key)) > 0) return sha256(key);
  }
  return std::nullopt;
}

Headers Gate::sharing_headers(const HttpRequest& request) const {
  const std::string origin = request.header("Origin");
  if (std::ranges::count(access_.origins, origin) == 0) return {};
  Headers headers = {{"Access-Control-Allow-Origin", origin}, {"Vary", "Origin"}};
  if (request.method == "OPTIONS") {
    headers.emplace_back("Access-Control-Allow-Methods", "GET, POST");
    headers.emplace_back("Access-Control-Allow-Headers", request.header("Access-Control-Request-Headers"));
  }
  return headers;
}

uint64_t Exchange::cache_scope() const {
  constexpr int kDigits = 15;  // the engine keeps the top bit for itself
  return std::stoull(sha256(key_digest + body.text("cache_salt").value_or("")).substr(0, kDigits), nullptr, 16);
}

}  // namespace ingot::server
