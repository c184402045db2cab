// Which adapters a request runs with: by llama.cpp's `lora` field, or by an adapter's name as the model, as in vLLM.
#include "api/reading.h"
#include "server/endpoints.h"

namespace ingot::server {

std::optional<std::vector<AdapterChoice>> Exchange::adapters() const {
  const std::span<const AdapterOption> offered = models.adapters();
  std::optional<std::vector<AdapterChoice>> chosen;
  if (const auto named = std::ranges::find(offered, body.text("model"), &AdapterOption::name); named != offered.end())
    chosen = {{static_cast<int>(named - offered.begin()), named->scale}};
  if (body.find("lora") == nullptr) return chosen;
  if (!chosen) chosen.emplace();
  std::ranges::copy(read_adapter_choices(body, offered.size()), std::back_inserter(*chosen));
  return chosen;
}

HttpResponse list_adapters(const Exchange& exchange) {
  Json list = Json::array();
  for (const AdapterOption& adapter : exchange.models.adapters()) {
    list.push_back({{"id", list.size()},
                    {"name", adapter.name},
                    {"path", adapter.name},
                    {"scale", adapter.by_default ? adapter.scale : 0}});
  }
  return json_response(list);
}

}  // namespace ingot::server
