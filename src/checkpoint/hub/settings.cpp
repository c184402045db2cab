#include "checkpoint/hub/settings.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace ingot::hub {
namespace {

namespace fs = std::filesystem;

// The first that is set and not empty.
std::optional<std::string> variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return std::nullopt;
}

std::optional<fs::path> path_variable(std::initializer_list<const char*> names) {
  const auto value = variable(names);
  if (value && value->starts_with("~/")) return variable({"HOME"}).value_or("~") + value->substr(1);
  return value;
}

fs::path home() {
  const auto chosen = path_variable({"HF_HOME"});
  return chosen ? *chosen : cache_folder().parent_path() / "huggingface";
}

std::string trimmed(const std::string& text) {
  constexpr const char* kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
}

bool bypasses_proxy(const Url& url) {
  std::istringstream entries(lower_case(variable({"no_proxy", "NO_PROXY"}).value_or("")));
  for (std::string entry; std::getline(entries, entry, ',');) {
    entry = trimmed(entry);
    if (entry.starts_with('.')) entry.erase(0, 1);
    if (entry == "*" || entry == formatted("{}:{}", url.host, url.port)) return true;
    if (!entry.empty() && ("." + url.host).ends_with("." + entry)) return true;
  }
  return false;
}

}  // namespace

fs::path cache_root() {
  const auto chosen = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return chosen ? *chosen : home() / "hub";
}

std::string endpoint() {
  std::string url = variable({"HF_ENDPOINT"}).value_or("https://huggingface.co");
  while (url.ends_with('/')) url.pop_back();
  within("HF_ENDPOINT", [&] { Url::parse(url); });
  return url;
}

std::string token() {
  if (const auto given = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) return trimmed(*given);
  if (!variable({"HF_TOKEN_PATH", "HF_HOME", "XDG_CACHE_HOME", "HOME"})) return "";
  const auto chosen = path_variable({"HF_TOKEN_PATH"});
  const fs::path file = chosen ? *chosen : home() / "token";
  return fs::exists(file) ? trimmed(read_text_file(file)) : "";
}

bool offline() {
  const std::string value = lower_case(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}).value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

int timeout_seconds() {
  const std::string text = variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).value_or("30");
  const int seconds = parse_number<int>(trimmed(text)).value_or(0);
  if (seconds <= 0) fail("HF_HUB_DOWNLOAD_TIMEOUT must be a number of seconds, not {}", text);
  return seconds;
}

std::optional<Url> proxy_for(const Url& url) {
  const auto proxy = url.secure ? variable({"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"})
                                : variable({"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"});
  if (!proxy || bypasses_proxy(url)) return std::nullopt;
  const bool has_scheme = proxy->find("://") != std::string::npos;
  if (has_scheme && !proxy->starts_with("http://")) fail("the proxy's address must begin with http://");
  return within("the proxy", [&] { return Url::parse(has_scheme ? *proxy : "http://" + *proxy); });
}

Certificates trusted_certificates() {
  if (const auto file = variable({"SSL_CERT_FILE"})) return {.file = *file};
  if (const auto folder = variable({"SSL_CERT_DIR"})) return {.folder = *folder};
  // The OpenSSL that we link has the path of its build for a default, and not this system's.
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (fs::exists(file)) return {.file = file};
  }
  return {};
}

}  // namespace ingot::hub
