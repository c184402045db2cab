#include "api/sampling_defaults.h"

#include <limits>

#include "base/error.h"
#include "checkpoint/checkpoint.h"

namespace ingot {
namespace {

class Settings {
 public:
  Settings(const Json& object, std::string prefix) : object_(object), prefix_(std::move(prefix)) {}

  const Json* find(std::string_view key) const { return find_member(object_, prefix_ + std::string(key)); }

  // Some files spell "all" as -1.
  int top_k(int otherwise) const {
    const Json* value = find("top_k");
    return value == nullptr ? otherwise
                            : std::max<int>(0, json_integer(*value, prefix_ + "top_k", INT32_MIN, INT32_MAX));
  }

  void read(std::string_view key, float& target) const {
    const Json* value = find(key);
    if (value == nullptr) return;
    if (!value->is_number()) fail("{}{} must be a number, not {}", prefix_, key, json_text(*value));
    target = value->get<float>();
  }

  // Each of these is a way of decoding that Ingot lacks, and is off when it is `neutral`.
  void refuse(std::initializer_list<std::string_view> keys, const Json& neutral) const {
    for (const std::string_view key : keys) {
      const Json* value = find(key);
      if (value == nullptr || *value == neutral) continue;
      fail("the model's default {}{} = {} is not supported; --no-model-defaults leaves its defaults aside", prefix_,
           key, json_text(*value).substr(0, 60));
    }
  }

 private:
  const Json& object_;
  std::string prefix_;
};

Sampling from_generation_config(const Settings& settings) {
  settings.refuse({"num_beams", "typical_p", "guidance_scale"}, 1);
  settings.refuse(
      {"no_repeat_ngram_size", "min_length", "min_new_tokens", "epsilon_cutoff", "eta_cutoff", "penalty_alpha"}, 0);
  settings.refuse({"bad_words_ids", "sequence_bias", "begin_suppress_tokens", "forced_decoder_ids"}, Json::array());

  Sampling sampling{kUsualDraw};
  const Json* samples = settings.find("do_sample");
  if (samples != nullptr || settings.find("temperature") != nullptr) sampling.draw = {.temperature = 1, .top_k = 50};
  settings.read("temperature", sampling.draw.temperature);
  sampling.draw.top_k = settings.top_k(sampling.draw.top_k);
  settings.read("top_p", sampling.draw.top_p);
  settings.read("min_p", sampling.draw.min_p);
  settings.read("repetition_penalty", sampling.repetition_penalty);
  settings.read("presence_penalty", sampling.presence_penalty);
  settings.read("frequency_penalty", sampling.frequency_penalty);
  if (samples != nullptr && *samples == false) sampling.draw.temperature = 0;
  if (const Json* suppressed = settings.find("suppress_tokens")) {
    for (const Json& token : *suppressed) {
      sampling.bias[json_integer(token, "each of suppress_tokens", 0, INT32_MAX)] =
          -std::numeric_limits<float>::infinity();
    }
  }
  return sampling;
}

Sampling from_gguf(const Settings& settings) {
  settings.refuse({"mirostat", "xtc_probability"}, 0);
  Sampling sampling{settings.find("temp") != nullptr ? Draw{} : kUsualDraw};
  settings.read("temp", sampling.draw.temperature);
  sampling.draw.top_k = settings.top_k(sampling.draw.top_k);
  settings.read("top_p", sampling.draw.top_p);
  settings.read("min_p", sampling.draw.min_p);
  settings.read("penalty_repeat", sampling.repetition_penalty);
  return sampling;
}

}  // namespace

Sampling sampling_defaults(const Checkpoint& checkpoint) {
  return within(checkpoint.path.string(), [&] {
    return checkpoint.format == Checkpoint::Format::kGguf
               ? from_gguf({checkpoint.config, "general.sampling."})
               : from_generation_config({checkpoint.read_json("generation_config.json"), ""});
  });
}

}  // namespace ingot
