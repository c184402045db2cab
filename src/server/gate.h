// Who may talk to the server. A web page in the user's own browser can reach loopback, so being local is not enough.
#pragma once

#include "server/endpoints.h"

namespace ingot::server {

struct Access {
  std::string host = "127.0.0.1";  // the address to listen on
  std::vector<std::string> keys;
  std::vector<std::string> hosts;    // names that a request's Host may have, beside loopback's
  std::vector<std::string> origins;  // of web pages that may call, beside the server's own
};

class Gate {
 public:
  // Throws if the address is not loopback and there is no key.
  explicit Gate(Access access);

  std::optional<Failure> check_site(const HttpRequest& request) const;
  // A digest of the request's key: empty if none is needed, and nothing if it is refused.
  std::optional<std::string> key_digest(const HttpRequest& request) const;
  // CORS headers, for an origin that was allowed.
  Headers sharing_headers(const HttpRequest& request) const;

 private:
  Access access_;
  std::vector<std::string> digests_;
};

}  // namespace ingot::server
