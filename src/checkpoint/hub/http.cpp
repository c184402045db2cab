#include "checkpoint/hub/http.h"

#include <csignal>
#include <limits>

#include <split_httplib.h>

#include "base/error.h"
#include "checkpoint/hub/settings.h"

namespace ingot::hub {
namespace {

// OpenSSL writes to sockets without MSG_NOSIGNAL, so a dropped connection would otherwise end the process.
class NoPipeSignal {
 public:
  NoPipeSignal() {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
  }

  ~NoPipeSignal() {
    const timespec no_wait{};
    sigtimedwait(&pipe_, nullptr, &no_wait);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t pipe_{};
  sigset_t before_{};
};

void use_proxy(const Url& proxy, const Url& url, httplib::Client& client, httplib::Headers& headers) {
  client.set_proxy(proxy.host, proxy.port);
  if (proxy.credentials.empty()) return;
  const std::string credentials = httplib::decode_path_component(proxy.credentials);
  const std::string user = credentials.substr(0, credentials.find(':'));
  const std::string password = credentials.substr(std::min(credentials.size(), user.size() + 1));
  if (url.secure) return client.set_proxy_basic_auth(user, password);
  headers.insert(httplib::make_basic_authentication_header(user, password, /*is_proxy=*/true));
}

}  // namespace

void http_get(const Request& request, const std::function<void(const Response&)>& on_response) {
  const NoPipeSignal no_pipe_signal;
  const Url& url = request.url;
  httplib::Client client(url.origin());
  client.set_connection_timeout(std::min(timeout_seconds(), 15));
  client.set_read_timeout(timeout_seconds());
  client.set_payload_max_length(std::numeric_limits<size_t>::max());
  const Certificates certificates = trusted_certificates();
  client.set_ca_cert_path(certificates.file, certificates.folder);

  httplib::Headers headers = {{"User-Agent", "ingot"}, {"Accept-Encoding", "identity"}};
  if (!request.token.empty()) headers.emplace("Authorization", "Bearer " + request.token);
  if (request.first_byte > 0) headers.emplace("Range", formatted("bytes={}-", request.first_byte));
  const auto proxy = proxy_for(url);
  if (proxy) use_proxy(*proxy, url, client, headers);

  // Client::Get would encode the query anew, which breaks a signed address.
  auto stream = client.open_stream("GET", proxy && !url.secure ? url.origin() + url.target : url.target, {}, headers);
  if (!stream.is_valid()) {
    fail(Error::Kind::kSystem, "cannot reach {}{}: {}", url.origin(), proxy ? " through " + proxy->origin() : "",
         httplib::to_string(stream.error));
  }
  std::string buffer(1 << 18, '\0');
  const auto read = [&] {
    const ssize_t count = stream.read(buffer.data(), buffer.size());
    if (count < 0) fail(Error::Kind::kSystem, "the connection to {} was lost", url.origin());
    return std::string_view(buffer).substr(0, count);
  };
  on_response({.status = stream.response->status,
               .header = [&](const std::string& name) { return stream.response->get_header_value(name); },
               .read = read});
}

}  // namespace ingot::hub
