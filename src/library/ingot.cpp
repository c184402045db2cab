// The C boundary: arguments become one JSON object, and exceptions become a status and a message.
#include "ingot/ingot.h"

#include "api/sampling_defaults.h"
#include "api/settings.h"
#include "base/error.h"
#include "library/boundary.h"
#include "library/job.h"

struct ingot_job : ingot::library::Job {  // NOLINT(readability-identifier-naming)
  using Job::Job;
};

namespace ingot::library {
namespace {

thread_local std::array<char, 4096> last_error;  // of a fixed size, so that a lack of memory can be told

Json read_object(const char* text, std::string_view name) {
  Json object = text != nullptr ? parse_json(text, name) : Json::object();
  if (!object.is_object()) fail("{} must be a JSON object", name);
  return object;
}

// The kinds of input. Each is left out if it is NULL.
struct Text {
  const char* name;
  const char* text;

  void add_to(Json& body) const {
    if (text != nullptr) body[name] = text;
  }
};

struct Tokens {
  const int32_t* tokens;
  size_t count;

  void add_to(Json& body) const {
    if (tokens != nullptr) body["tokens"] = std::vector(tokens, tokens + count);
  }
};

struct Messages {
  const ingot_message* messages;
  size_t count;

  void add_to(Json& body) const {
    if (messages == nullptr) return;
    Json& list = body["messages"] = Json::array();
    for (const ingot_message& message : std::span(messages, count)) {
      Json& json = list.emplace_back(read_object(message.more, "a message's more"));
      Text{"role", message.role}.add_to(json);
      Text{"content", message.content}.add_to(json);
    }
  }
};

template <typename... Inputs>
ingot_status start(ingot_model* model, Job::Start method, const char* options, ingot_job** place, Inputs... inputs) {
  return produce(place, [&] {
    if (model == nullptr) fail("the model is NULL");
    Json body = read_object(options, "options");
    (inputs.add_to(body), ...);
    auto job = std::make_unique<ingot_job>(model->served);
    std::invoke(method, *job, Fields(body));
    return job.release();
  });
}

ModelOptions read_model_options(const Fields& body) {
  body.allow_only(
      "name device threads context kv memory draft cache_folder quantize expect parallel adapters chat_template "
      "architecture mmproj image_tokens model_defaults");
  ModelOptions options{.architecture = body.text("architecture"), .chat_template = body.text("chat_template")};
  options.projector = body.text("mmproj");
  options.image_tokens = body.integer("image_tokens", 1).value_or(options.image_tokens);
  EngineOptions& engine = options.engine;
  engine.device = body.text("device").value_or(engine.device);
  engine.threads = body.integer("threads", 0).value_or(engine.threads);
  engine.sequences = body.integer("parallel", 1).value_or(engine.sequences);
  engine.context = body.integer("context", 1);
  if (const auto text = body.text("kv")) engine.cache_type = parse_cache_type("kv", *text);
  if (const auto text = body.text("memory")) engine.memory = parse_size("memory", *text);
  set_draft(options, body.text("draft").value_or("auto"));
  for (const char* key : {"cache_folder", "quantize"}) {
    if (body.text(key) == "") fail("{} is empty", key);
  }
  engine.cold_cache.folder = body.text("cache_folder");
  options.recipe.type = body.text("quantize").value_or("");
  options.expected_fingerprint = body.text("expect");
  for (const Fields& adapter : body.objects("adapters")) {
    adapter.allow_only("path scale");
    options.adapters.push_back({.path = adapter.required_text("path"), .scale = adapter.number("scale").value_or(1)});
  }
  return options;
}

ingot_model* open_model(const Fields& body, ingot_progress progress, void* context) {
  const std::string name = body.required_text("name");
  ModelOptions options = read_model_options(body);
  const auto opening = std::make_shared<bool>();
  options.engine.on_progress = [=, still_opening = std::weak_ptr(opening)](const Progress& now) {
    if (progress == nullptr || still_opening.expired()) return;
    if (progress(context, std::string(now.task).c_str(), now.done, now.total) != 0)
      fail(Error::Kind::kInterrupted, "opening the model was stopped");
  };
  auto model = std::make_unique<Model>(name, std::move(options));
  const Sampling defaults = body.flag("model_defaults").value_or(true) ? sampling_defaults(model->checkpoint())
                                                                       : Sampling{{.temperature = 1}};

  struct Watched {
    Metrics metrics;
    std::optional<ServedModel> served;
  };
  const auto watched = std::make_shared<Watched>();
  watched->metrics.model = name;
  ServedModel& served = watched->served.emplace(std::move(model), defaults, watched->metrics);
  return new ingot_model{{watched, &served}};
}

}  // namespace

ingot_status failed(ingot_status status, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

ingot_status status_of(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::kBadInput: return INGOT_BAD_INPUT;
    case Error::Kind::kNotFound: return INGOT_NOT_FOUND;
    case Error::Kind::kContextFull: return INGOT_CONTEXT_FULL;
    case Error::Kind::kOutOfMemory: return INGOT_OUT_OF_MEMORY;
    case Error::Kind::kInterrupted: return INGOT_INTERRUPTED;
    default: return INGOT_SYSTEM;
  }
}

}  // namespace ingot::library

using namespace ingot;
using namespace ingot::library;

const char* ingot_version() { return INGOT_VERSION; }

const char* ingot_last_error() { return last_error.data(); }

ingot_status ingot_open(const char* name, const char* options, ingot_progress progress, void* context,
                        ingot_model** model) {
  return produce(model, [&] {
    Json body = read_object(options, "options");
    Text{"name", name}.add_to(body);
    return open_model(Fields(body), progress, context);
  });
}

void ingot_close(ingot_model* model) { delete model; }

int32_t ingot_context(const ingot_model* model) { return model != nullptr ? model->served->context() : 0; }

ingot_status ingot_generate(ingot_model* model, const char* prompt, const char* options, ingot_job** job) {
  return start(model, &Job::generate, options, job, Text{"prompt", prompt});
}

ingot_status ingot_chat(ingot_model* model, const ingot_message* messages, size_t count, const char* options,
                        ingot_job** job) {
  return start(model, &Job::chat, options, job, Messages{messages, count});
}

ingot_status ingot_embed(ingot_model* model, const char* text, const char* options, ingot_job** job) {
  return start(model, &Job::embed, options, job, Text{"text", text});
}

ingot_status ingot_rerank(ingot_model* model, const char* query, const char* document, const char* options,
                          ingot_job** job) {
  return start(model, &Job::rerank, options, job, Text{"query", query}, Text{"document", document});
}

ingot_status ingot_score(ingot_model* model, const int32_t* tokens, size_t count, const char* options,
                         ingot_job** job) {
  return start(model, &Job::score, options, job, Tokens{tokens, count});
}

ingot_status ingot_logits(ingot_model* model, const int32_t* tokens, size_t count, const char* options,
                          ingot_job** job) {
  return start(model, &Job::logits, options, job, Tokens{tokens, count});
}

ingot_status ingot_tokenize(ingot_model* model, const char* text, const char* options, ingot_job** job) {
  return start(model, &Job::tokenize, options, job, Text{"text", text});
}

ingot_status ingot_detokenize(ingot_model* model, const int32_t* tokens, size_t count, const char* options,
                              ingot_job** job) {
  return start(model, &Job::detokenize, options, job, Tokens{tokens, count});
}

ingot_status ingot_wait(ingot_job* job, int32_t milliseconds, const ingot_result** result) {
  return produce(result, [&] {
    if (job == nullptr) fail("the job is NULL");
    return job->wait(milliseconds < 0 ? std::nullopt : std::optional(std::chrono::milliseconds(milliseconds)));
  });
}

void ingot_release(ingot_job* job) { delete job; }
