#include "checkpoint/hub/remote.h"

#include <optional>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/hub/settings.h"

namespace ingot::hub {
namespace {

Json read_json_body(const Response& response, int64_t& bytes_left) {
  std::string body;
  for (std::string_view piece; !(piece = response.read()).empty(); body += piece) {
    bytes_left -= piece.size();
    if (bytes_left < 0) fail("the hub's answer is larger than the limit of {}", formatted_bytes(kMaxListingBytes));
  }
  return parse_json(body, "the hub's answer");
}

std::string text_member(const Json& object, std::string_view key) {
  const Json* member = find_member(object, key);
  return member != nullptr && member->is_string() ? member->get<std::string>() : "";
}

// From `<address>; rel="next"`.
std::optional<Url> next_page(const Url& page, const std::string& links) {
  const size_t close = links.rfind('>', links.find("rel=\"next\""));
  if (links.find("rel=\"next\"") == std::string::npos || close == std::string::npos) return std::nullopt;
  const size_t start = links.rfind('<', close) + 1;
  std::string address = links.substr(start, close - start);
  // cpp-httplib has decoded the header, and a cursor is base64, whose plus would now be read as a space.
  for (size_t plus = 0; (plus = address.find('+', plus)) != std::string::npos;) address.replace(plus, 1, "%2B");
  return page.follow(address);
}

RemoteFile read_entry(const Json& entry) {
  const Json* size = find_member(entry, "size");
  const Json* large = find_member(entry, "lfs");
  return {.size = size != nullptr && size->is_number_integer() ? size->get<int64_t>() : -1,
          .git_id = text_member(entry, "oid"),
          .sha256 = large != nullptr ? text_member(*large, "oid") : "",
          .xet_id = text_member(entry, "xetHash")};
}

}  // namespace

std::string Remote::newest_commit() const {
  std::string commit;
  get(Url::parse(formatted("{}/api/models/{}/revision/main", endpoint(), repository_)), 0, [&](const Response& answer) {
    int64_t bytes_left = kMaxListingBytes;
    commit = text_member(read_json_body(answer, bytes_left), "sha");
  });
  if (!is_git_id(commit)) fail("the hub gave \"{:.100}\" as the commit of {}", commit, repository_);
  return commit;
}

Listing Remote::listing(const std::string& commit) const {
  constexpr int kMaxPages = 1000;
  Listing listing{.commit = commit};
  int64_t bytes_left = kMaxListingBytes;
  std::optional page =
      Url::parse(formatted("{}/api/models/{}/tree/{}?recursive=true&expand=false", endpoint(), repository_, commit));
  for (int pages = 0; page; ++pages) {
    if (pages == kMaxPages) fail("the listing of {} has more than {} pages", repository_, kMaxPages);
    get(*page, 0, [&](const Response& response) {
      for (const Json& entry : read_json_body(response, bytes_left)) {
        if (text_member(entry, "type") != "file") continue;
        RemoteFile file = read_entry(entry);
        if (file.sha256.starts_with('*')) refuse_gated();  // the hub masks digests from those without access
        listing.add(text_member(entry, "path"), std::move(file));
      }
      page = next_page(*page, response.header("Link"));
    });
  }
  return listing;
}

void Remote::read_file(const std::string& commit, const std::string& name, int64_t first_byte,
                       const std::function<void(const Response&)>& on_response) const {
  const auto address = formatted("{}/{}/resolve/{}/{}", endpoint(), repository_, commit, percent_encoded(name));
  get(Url::parse(address), first_byte, on_response);
}

void Remote::get(Url url, int64_t first_byte, const std::function<void(const Response&)>& on_response) const {
  const Url hub = Url::parse(endpoint());
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    if (hub.secure && !url.secure) fail("the hub sent us on to {}, which is not encrypted", url.origin());
    std::string location;
    const Request request{.url = url, .token = url.origin() == hub.origin() ? token() : "", .first_byte = first_byte};
    http_get(request, [&](const Response& response) {
      if (response.status == 200 || response.status == 206) return on_response(response);
      if (response.status / 100 == 3) location = response.header("Location");
      if (location.empty()) refuse(url, response);
    });
    if (location.empty()) return;
    url = url.follow(location);
  }
  fail("the hub redirected a request for {} more than {} times", repository_, kMaxRedirects);
}

void Remote::refuse(const Url& url, const Response& response) const {
  const int status = response.status;
  if (response.header("X-Error-Code") == "GatedRepo") refuse_gated();
  const std::string reason = response.header("X-Error-Message");
  const std::string detail = formatted("HTTP {}{}{:.200}", status, reason.empty() ? "" : ": ", reason);
  if ((status == 401 || status == 403 || status == 404) && url.origin() == Url::parse(endpoint()).origin()) {
    fail(Error::Kind::kNotFound, "{} has no model {}, or it is private and {} ({})", url.origin(), repository_,
         token().empty() ? "HF_TOKEN is not set" : "your token does not open it", detail);
  }
  fail(Error::Kind::kSystem, "{} refused a request for {} ({})", url.origin(), repository_, detail);
}

void Remote::refuse_gated() const {
  fail("{} is gated: accept its terms at {}/{}, and set HF_TOKEN to a token of that account", repository_, endpoint(),
       repository_);
}

}  // namespace ingot::hub
