// `ingot serve`: the HTTP server.
#include <csignal>
#include <cstdlib>

#include <semaphore.h>

#include "base/format.h"
#include "cli/commands.h"
#include "cli/model_arguments.h"
#include "cli/sampling_arguments.h"
#include "server/server.h"

namespace ingot::cli {
namespace {

// The first SIGTERM or Ctrl-C drains the server, and a second ends the program at once.
class DrainOnSignal {
 public:
  explicit DrainOnSignal(server::Server& server) {
    sem_init(&signalled_, 0, 0);
    set_handler([](int /*signal*/) { sem_post(&signalled_); });
    thread_ = std::jthread([&server](const std::stop_token& ended) {
      while (sem_wait(&signalled_) != 0) continue;
      set_handler(SIG_DFL);
      if (ended.stop_requested()) return;
      tell("Finishing the requests in progress; a second signal ends them.");
      server.drain();
    });
  }

  ~DrainOnSignal() {
    thread_.request_stop();
    sem_post(&signalled_);
  }

 private:
  static void set_handler(void (*handler)(int)) {
    std::signal(SIGTERM, handler);
    std::signal(SIGINT, handler);
  }

  static inline sem_t signalled_;
  std::jthread thread_;
};

class ServeCommand final : public Command {
 public:
  std::vector<Argument> arguments() override {
    std::vector<Argument> all = {
        {"MODEL", &options_.pool.models, "Models to serve; NAME=MODEL gives one a name", true},
        {"--host", &options_.access.host, "The address to listen on; any but loopback needs a key"},
        {"--port", &options_.port, "0 for any that is free"},
        {"--api-key", &options_.access.keys, "A key that clients must send; may be repeated (default: INGOT_API_KEY)"},
        {"--allow-host", &options_.access.hosts, "Another name by which clients reach this server; may be repeated"},
        {"--allow-origin", &options_.access.origins, "A web origin whose pages may call it; may be repeated"},
        {"--parallel", &parallel_, "The most sequences that a model runs at once"},
        {"--queue", &options_.queue, "How many more requests may wait, before the answer is 429"},
    };
    std::ranges::copy_if(sampling_.arguments(), std::back_inserter(all),
                         [](const Argument& argument) { return argument.name != "--seed"; });
    std::ranges::copy(model_arguments_.shared(), std::back_inserter(all));
    return all;
  }

  void run() override {
    const char* key = std::getenv("INGOT_API_KEY");
    if (key != nullptr && options_.access.keys.empty()) options_.access.keys = {key};
    options_.pool.model = model_arguments_.options();
    options_.pool.model.engine.sequences = parallel_;
    options_.pool.defaults = std::bind_front(&SamplingArguments::sampling, &sampling_);
    options_.pool.log = [this](std::string_view line) {
      const std::scoped_lock lock(logging_);
      tell(line);
    };
    server::Server server(options_);
    const DrainOnSignal drain(server);
    const std::string& host = options_.access.host;
    tell(formatted("Listening on http://{}:{}", host.find(':') == std::string::npos ? host : "[" + host + "]",
                   server.port()));
    server.run();
  }

 private:
  server::ServerOptions options_;
  ModelArguments model_arguments_;
  SamplingArguments sampling_;
  int parallel_ = EngineOptions().sequences;
  std::mutex logging_;
};

}  // namespace

std::unique_ptr<Command> serve_command() { return std::make_unique<ServeCommand>(); }

}  // namespace ingot::cli
