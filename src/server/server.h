// The HTTP server: routes, admission, errors and shutting down. docs/server.md is its manual.
#pragma once

#include "server/gate.h"

namespace ingot::server {

struct ServerOptions {
  Access access;
  int port = 8080;  // 0 for any that is free
  int queue = 256;  // requests that may wait, beyond those that can run at once
  PoolOptions pool;
};

class Server {
 public:
  // Takes the port, and then loads the models.
  explicit Server(const ServerOptions& options);

  int port() const { return http_.port(); }
  // Returns after drain.
  void run() { http_.run(); }
  // From another thread: refuses new requests, and stops once those that were accepted have been answered.
  void drain();

 private:
  std::optional<HttpResponse> screen(const HttpRequest& request) const;
  HttpResponse handle(const HttpRequest& request);
  HttpResponse finished(const HttpRequest& request, HttpResponse response) const;
  std::shared_ptr<void> take_place();

  Gate gate_;
  std::function<void(std::string_view)> log_;
  int places_;
  std::atomic<int> accepted_ = 0;
  std::atomic<bool> draining_ = false;
  HttpServer http_;
  ModelPool models_;
};

}  // namespace ingot::server
