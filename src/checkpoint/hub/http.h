// One HTTP request. This keeps cpp-httplib, which is very slow to compile, in one file.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "checkpoint/hub/url.h"

namespace ingot::hub {

struct Request {
  Url url;
  std::string token;       // sent as a bearer token, unless it is empty
  int64_t first_byte = 0;  // the server may ignore it
};

struct Response {
  int status = 0;
  std::function<std::string(const std::string& name)> header;  // empty if absent
  std::function<std::string_view()> read;                      // the next piece of the body; empty at its end
};

// Follows no redirect. A failure of the network is an Error of the kind kSystem.
void http_get(const Request& request, const std::function<void(const Response&)>& on_response);

}  // namespace ingot::hub
