// HTTP, and nothing about models. This keeps cpp-httplib in one file.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace httplib {
class Server;
}

namespace ingot::server {

constexpr size_t kMaxBodyBytes = 32 << 20;

struct HttpRequest {
  std::string_view method;  // HEAD is given as GET
  std::string_view path;
  std::string_view body;
  std::function<std::string(const std::string& name)> header;  // empty if there is none
  std::function<bool()> gone;                                  // whether the client has left
};

using Headers = std::vector<std::pair<std::string, std::string>>;

struct HttpResponse {
  using Write = std::function<void(std::string_view chunk)>;

  int status = 200;
  std::string content_type;
  std::string body;
  Headers headers;
  // In place of the body. It runs on the request's thread, unless the client has left, and must not throw.
  std::function<void(const Write& write, const std::function<bool()>& gone)> stream;
};

// These must not throw.
struct HttpHandlers {
  // Sees a request before its body is read, and may answer it.
  std::function<std::optional<HttpResponse>(const HttpRequest&)> screen;
  std::function<HttpResponse(const HttpRequest&)> handle;
  // Words the refusal of a request that is too large, or is not HTTP.
  std::function<HttpResponse(const HttpRequest&, int status)> refuse;
};

class HttpServer {
 public:
  // Takes the port now, or throws. Port 0 is any that is free. Each connection has a thread.
  HttpServer(const std::string& host, int port, int max_connections, const HttpHandlers& handlers);
  ~HttpServer();

  int port() const { return port_; }
  // Returns when stop has been called and every connection has closed.
  void run();
  // Waits for run to begin. Streams that have not begun are cut.
  void stop();

 private:
  std::unique_ptr<httplib::Server> server_;
  int port_;
};

}  // namespace ingot::server
