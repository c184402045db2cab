#include "cli/forecast.h"

#include "api/settings.h"
#include "backend/devices.h"
#include "base/error.h"
#include "cli/model_arguments.h"
#include "engine/memory_plan.h"

namespace ingot::cli {

std::vector<Argument> Forecast::arguments() {
  return {
      {"--bandwidth", &bandwidth_, "GB/s of the device's memory, to predict the speed"},
      {"--host-memory", &host_memory_, "For the layers that a GPU cannot hold, such as 32GB"},
      {"--host-bandwidth", &host_bandwidth_, "GB/s of that memory"},
      {"--disk-bandwidth", &disk_bandwidth_, "GB/s of the disk, for weights that no memory holds"},
  };
}

Json Forecast::make(const Blueprint& blueprint, EngineOptions options) const {
  if (options.device == "auto" || !options.memory) options.device = choose_device(options.device);
  options.cache_type = cache_type_for(blueprint, options);
  Room room = room_for({.device = options.memory ? "cpu" : options.device});
  room.device = options.memory.value_or(room.device);
  if (host_memory_) room.host = parse_size("--host-memory", *host_memory_);
  const MemoryPlan plan = plan_memory(blueprint, options, room);
  const MemoryUse &device = plan.device, &host = plan.host;
  Json forecast = {
      {"device", options.device},
      {"memory_bytes", room.device},
      {"context", plan.backend.context},
      {"context_bytes", device.context + host.context},
      {"peak_memory_bytes", device.peak() + (plan.draft ? plan.draft->device.peak() : 0)},
      {"host_memory_bytes", host.peak()},
      {"unloaded_bytes", device.unloaded + host.unloaded},
      {"token_bytes", device.token_bytes + host.token_bytes + device.token_file_bytes + host.token_file_bytes}};
  if (!bandwidth_) return forecast;

  const auto seconds = [](int64_t bytes, std::string_view option, std::optional<float> bandwidth) {
    if (bytes == 0) return 0.0;
    if (!bandwidth) fail("the speed depends on {} too, since not all of the model fits the device", option);
    require_between(option, *bandwidth, 1e-3F, 1e6F);
    return bytes / (*bandwidth * 1e9);
  };
  const auto speed = [&](int contexts) {
    return 1 / (seconds(device.token_bytes + contexts * device.context, "--bandwidth", bandwidth_) +
                seconds(host.token_bytes + contexts * host.context, "--host-bandwidth", host_bandwidth_) +
                seconds(device.token_file_bytes + host.token_file_bytes, "--disk-bandwidth", disk_bandwidth_));
  };
  forecast["decode_tokens_per_second"] = speed(0);
  forecast["full_context_tokens_per_second"] = speed(1);
  return forecast;
}

std::string Forecast::summary(const Json& forecast) {
  const auto bytes = [&](const char* key) { return formatted_bytes(forecast[key]); };
  std::string text = formatted("context     {} tokens, which take {} when all are in use\n",
                               forecast["context"].get<int>(), bytes("context_bytes"));
  text += formatted("memory      a peak of {} with those, of {} on {}\n", bytes("peak_memory_bytes"),
                    bytes("memory_bytes"), forecast["device"].get<std::string>());
  if (forecast["host_memory_bytes"] > 0)
    text += formatted("            and {} for layers on the CPU\n", bytes("host_memory_bytes"));
  if (forecast["unloaded_bytes"] > 0)
    text += formatted("            {} of weights are read from the file as they are used\n", bytes("unloaded_bytes"));
  text += formatted("decode      reads {} of weights a token", bytes("token_bytes"));
  if (!forecast.contains("decode_tokens_per_second")) return text + "; --bandwidth gives the speed\n";
  return text + formatted(": at most {:.1f} tokens/s, and {:.1f} with a full context\n",
                          forecast["decode_tokens_per_second"].get<double>(),
                          forecast["full_context_tokens_per_second"].get<double>());
}

}  // namespace ingot::cli
