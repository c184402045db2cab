// A repository on the hub, which HF_ENDPOINT names.
#pragma once

#include <string>

#include "checkpoint/hub/http.h"
#include "checkpoint/hub/listing.h"

namespace ingot::hub {

constexpr int kMaxRedirects = 10;
constexpr int64_t kMaxListingBytes = int64_t{1} << 27;  // of all its pages

class Remote {
 public:
  explicit Remote(std::string repository) : repository_(std::move(repository)) {}

  std::string newest_commit() const;
  Listing listing(const std::string& commit) const;
  // The response has the status 200, or 206 if the server honoured `first_byte`.
  void read_file(const std::string& commit, const std::string& name, int64_t first_byte,
                 const std::function<void(const Response&)>& on_response) const;

 private:
  // Follows redirects, and turns a refusal into an error.
  void get(Url url, int64_t first_byte, const std::function<void(const Response&)>& on_response) const;
  [[noreturn]] void refuse(const Url& url, const Response& response) const;
  [[noreturn]] void refuse_gated() const;

  std::string repository_;
};

}  // namespace ingot::hub
