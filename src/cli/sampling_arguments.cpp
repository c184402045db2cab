#include "cli/sampling_arguments.h"

#include <random>

#include "api/sampling_defaults.h"
#include "base/error.h"
#include "base/text.h"

namespace ingot::cli {
namespace {

std::pair<Token, float> parse_bias(std::string_view text) {
  const size_t sign = text.find('=');
  const std::optional<Token> token = parse_number<Token>(text.substr(0, sign));
  const std::optional<float> amount = parse_number<float>(text.substr(sign + 1));
  if (sign == std::string_view::npos || !token || !amount) {
    fail("--logit-bias takes a token id and an amount, such as 42=-inf or 42=1.5, not '{}'", text);
  }
  return {*token, *amount};
}

}  // namespace

std::vector<Argument> SamplingArguments::arguments() {
  return {
      {"--temperature", &temperature_, "0 always takes the likeliest token"},
      {"--top-k", &top_k_, "Keep this many of the likeliest tokens; 0 for all"},
      {"--top-p", &top_p_, "Keep the likeliest tokens that make up this share"},
      {"--min-p", &min_p_, "Keep tokens at least this fraction as likely as the likeliest"},
      {"--repetition-penalty", &repetition_penalty_, "Divides the logits of tokens in the prompt or the answer"},
      {"--presence-penalty", &presence_penalty_, "Taken from the logits of tokens in the answer"},
      {"--frequency-penalty", &frequency_penalty_, "Taken once for each time that a token is in the answer"},
      {"--logit-bias", &biases_, "ID=AMOUNT, added to a token's logit; may be repeated"},
      {"--seed", &seed_, "The same seed gives the same answer (default: random)"},
      {"--no-model-defaults", &no_model_defaults_,
       "Start from temperature 1 and no filters, not from the model's settings"},
  };
}

Sampling SamplingArguments::sampling(const Checkpoint& checkpoint) const {
  Sampling sampling = no_model_defaults_ ? Sampling{{.temperature = 1}} : sampling_defaults(checkpoint);
  const auto set = [](auto& field, const auto& given) { field = given.value_or(field); };
  set(sampling.draw.temperature, temperature_);
  set(sampling.draw.top_k, top_k_);
  set(sampling.draw.top_p, top_p_);
  set(sampling.draw.min_p, min_p_);
  set(sampling.repetition_penalty, repetition_penalty_);
  set(sampling.presence_penalty, presence_penalty_);
  set(sampling.frequency_penalty, frequency_penalty_);
  sampling.draw.seed = seed_.value_or(std::random_device()());
  for (const std::string& text : biases_) {
    const auto [token, amount] = parse_bias(text);
    sampling.bias[token] = amount;
  }
  return sampling;
}

}  // namespace ingot::cli
