// The environment variables that steer downloads, as huggingface_hub and curl read them.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>

#include "checkpoint/hub/url.h"

namespace ingot::hub {

std::filesystem::path cache_root();
std::string endpoint();  // with no final slash
std::string token();     // empty if there is none
bool offline();
int timeout_seconds();

std::optional<Url> proxy_for(const Url& url);

// Both are empty where OpenSSL's own defaults are to serve.
struct Certificates {
  std::string file;
  std::string folder;
};
Certificates trusted_certificates();

}  // namespace ingot::hub
