#include "api/conversion.h"

#include <future>

#include "api/sampling_defaults.h"
#include "base/error.h"
#include "base/output_file.h"
#include "checkpoint/model_path.h"
#include "convert/conversion.h"
#include "convert/matrices.h"
#include "convert/plan.h"
#include "convert/projector.h"
#include "convert/receipt.h"
#include "engine/pending_request.h"
#include "graph/fusion.h"
#include "model/tower.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

// With a temperature present, a GGUF's other keys default to no filter.
Json sampling_keys(const Checkpoint& source) {
  Json keys = Json::object();
  if (!source.find_file("generation_config.json")) return keys;
  const Sampling sampling = sampling_defaults(source);
  if (!sampling.bias.empty() || sampling.presence_penalty != 0 || sampling.frequency_penalty != 0) {
    fail("a GGUF has no keys for the suppress_tokens, presence_penalty or frequency_penalty of generation_config.json");
  }
  const auto settings = [](const Draw& draw) {
    return std::tuple(draw.temperature, draw.top_k, draw.top_p, draw.min_p);
  };
  if (settings(sampling.draw) == settings(kUsualDraw) && sampling.repetition_penalty == 1) return keys;
  keys["general.sampling.temp"] = sampling.draw.temperature;
  keys["general.sampling.top_k"] = sampling.draw.top_k;
  keys["general.sampling.top_p"] = sampling.draw.top_p;
  keys["general.sampling.min_p"] = sampling.draw.min_p;
  if (sampling.repetition_penalty != 1) keys["general.sampling.penalty_repeat"] = sampling.repetition_penalty;
  return keys;
}

// It names no folder of this machine.
Json describe_source(const std::string& name, const Checkpoint& source, const std::stop_token& stop) {
  const fs::path path =
      weakly_canonical(source.format == Checkpoint::Format::kGguf ? absolute(source.path).parent_path() : source.path);
  const bool is_snapshot = path.parent_path().filename() == "snapshots";
  Json files = Json::array();
  for (const fs::path& file : source_files(source)) files.push_back(describe_file(file, stop));
  return {{"name", fs::exists(name) ? weakly_canonical(fs::path(name)).filename().string() : name},
          {"revision", is_snapshot ? Json(path.filename().string()) : Json()},
          {"files", files}};
}

// The files, beside the source's own, that decide the output.
Json describe_inputs(const ModelOptions& options) {
  const auto hash_of = [](const std::optional<fs::path>& path) {
    return path ? describe_file(*path)["sha256"] : Json();
  };
  Json adapters = Json::array();
  for (const AdapterOption& adapter : options.adapters) {
    Json hashes = Json::array();
    const Checkpoint files{adapter.path,
                           is_directory(adapter.path) ? Checkpoint::Format::kSafetensors : Checkpoint::Format::kGguf};
    for (const fs::path& file : source_files(files)) hashes.push_back(hash_of(file));
    adapters.push_back({{"scale", adapter.scale}, {"files", hashes}});
  }
  return {{"calibrate", hash_of(options.recipe.calibration_text)},
          {"lora", adapters},
          {"overlay", hash_of(options.overlay)},
          {"architecture", hash_of(options.architecture)}};
}

Conversion prepare(const Checkpoint& source, const ModelOptions& options) {
  Conversion conversion(source, options.architecture, sampling_keys(source));
  for (const AdapterOption& adapter : options.adapters) conversion.merge(adapter.path, adapter.scale);
  conversion.quantize(options.recipe, options.engine);
  return conversion;
}

void check_source(const std::string& name, const CheckedReceipt& checked, const Blueprint& blueprint,
                  ModelOptions options) {
  const Checkpoint source = open_model_checkpoint(name, options);
  const fs::path folder = source.format == Checkpoint::Format::kGguf ? source.path.parent_path() : source.path;
  for (const Json& stated : checked.source_files) {
    const bool is_only = checked.source_files.size() == 1 && source.format == Checkpoint::Format::kGguf;
    const fs::path file = is_only ? source.path : folder / fs::path(stated.at("name").get<std::string>()).filename();
    // A download may leave out what the model does not read, and converting again shows whether that was so.
    if ((exists(file) || file.extension() == ".safetensors") && describe_file(file)["sha256"] != stated.at("sha256")) {
      fail("the source's {} is not the file that the receipt names", file.string());
    }
  }
  if (!checked.is_ours) {
    return within("the file's config differs from the source's",
                  [&] { require_same_plan(compile_blueprint(source, options.architecture), blueprint); });
  }
  const Json& recipe = checked.receipt["recipe"];
  const Json inputs = describe_inputs(options);
  for (const auto& [option, given] : inputs.items()) {
    if (recipe.at(option) != given)
      fail("converting again needs --{} as the receipt has it: {}", option, json_text(recipe[option]));
  }
  options.recipe.type = recipe.at("type");
  options.recipe.overrides = recipe.at("overrides");
  require_same_output(checked.receipt, prepare(source, options).write([](auto /*bytes*/) {}, options.engine));
}

// A prompt that takes the kernels for many rows, and then a step of decoding.
void run_briefly(const Blueprint& blueprint, const EngineOptions& options) {
  const std::unique_ptr<Engine> engine = open_engine(blueprint, options);
  Request request{.max_tokens = blueprint.purpose.task == Purpose::Task::kGenerate ? 2 : 0};
  request.on_output = [](int /*position*/, std::span<const float> /*output*/) {};
  for (int i = 0; i < std::clamp(engine->limits().context - 2, 1, 20); ++i)
    request.prompt.push_back(i % blueprint.vocabulary);
  PendingRequest(*engine, std::move(request)).finish();
}

using Reads = std::map<std::string, std::shared_ptr<std::atomic<bool>>>;

Reads watch_reads(Checkpoint& checkpoint) {
  Reads reads;
  for (auto& [name, tensor] : checkpoint.tensors) {
    tensor.read_rows = [read = tensor.read_rows, seen = reads[name] = std::make_shared<std::atomic<bool>>()](
                           int64_t row, std::span<std::byte> out) { *seen = true, read(row, out); };
  }
  return reads;
}

// A tensor that is in no weight of the graph went into its constants, as RoPE's factors do.
Json account_for_tensors(const Checkpoint& checkpoint, const Blueprint& blueprint, const Reads& reads) {
  Graph graph = blueprint.graph;
  fuse(graph);
  const auto stored_name = [](const Tensor& weight) { return weight.name.substr(0, weight.name.find('#')); };
  std::map<std::string, std::set<std::string>> kernels;
  for (const Tensor& weight : graph.weights) kernels.try_emplace(stored_name(weight));
  for (const Node& node : graph.nodes) {
    for (const WeightId id : weights_of(graph, node))
      kernels[stored_name(graph.weights[id])].insert(describe(graph, node));
  }
  Json report = Json::array();
  for (const auto& [name, tensor] : checkpoint.tensors) {
    const bool loaded = *reads.at(name), in_graph = kernels.contains(name);
    const bool ignored = !loaded && !in_graph && !blueprint.sources.bound.contains(name);
    if (!ignored && (!loaded || (in_graph && kernels[name].empty()))) {
      fail("tensor {} is neither read by a kernel nor declared ignored", name);
    }
    report.push_back({{"name", name}, {"type", tensor.type_name}, {"loaded", loaded}, {"kernels", kernels[name]}});
  }
  return report;
}

}  // namespace

fs::path projector_path(const fs::path& model) {
  return model.parent_path() / ("mmproj-" + model.stem().string() + ".gguf");
}

Json convert_model(const std::string& name, const fs::path& out, const ModelOptions& options,
                   const std::string& projector_type) {
  validate(options.recipe);
  const Checkpoint source = open_model_checkpoint(name, options);
  for (const fs::path& file : source_files(source)) {
    if (exists(out) && equivalent(file, out)) fail("{} is the source, which converting would destroy", out.string());
  }
  if (exists(out) && !is_regular_file(out)) fail("{} is not a regular file", out.string());
  OutputFile file(out), receipt_file(receipt_path(out));

  std::packaged_task<Json(std::stop_token)> hashing(
      std::bind_front(describe_source, std::cref(name), std::cref(source)));
  std::future<Json> described = hashing.get_future();
  const std::jthread hasher(std::move(hashing));
  Json recipe = {
      {"converter", "ingot " INGOT_VERSION}, {"type", options.recipe.type}, {"overrides", options.recipe.overrides}};
  recipe.update(describe_inputs(options));

  std::optional<OutputFile> projector;
  if (source.format != Checkpoint::Format::kGguf && projector_type != "none" && find_tower(source)) {
    projector.emplace(projector_path(out));
    const ByteSink sink = std::bind_front(&OutputFile::write, &*projector);
    recipe["mmproj"] = write_projector(source, projector_type, sink, options.engine).whole.sha256;
  }
  const Conversion conversion = prepare(source, options);
  const WrittenGguf written = conversion.write(std::bind_front(&OutputFile::write, &file), options.engine);
  Json receipt = make_receipt(described.get(), recipe, conversion.tensors(), written);
  const std::string text = receipt_text(receipt);
  receipt_file.write(std::as_bytes(std::span(text)));
  receipt_file.flush();
  if (projector) projector->commit();
  file.commit();
  receipt_file.commit();
  return receipt;
}

Json verify_model(const std::string& name, const std::optional<std::string>& source, const ModelOptions& options) {
  if (!source && (options.recipe.calibration_text || !options.adapters.empty() || options.overlay)) {
    fail("--calibrate, --lora and --overlay are for converting again, so they need --source");
  }
  const fs::path path = resolve_model(name, Checkpoint::Parts::kAll, options.engine.on_progress);
  const CheckedReceipt checked = check_receipt(path, options.engine.threads);
  Checkpoint checkpoint = open_checkpoint(path);
  const Reads reads = watch_reads(checkpoint);
  const Blueprint blueprint = compile_blueprint(checkpoint, options.architecture);
  run_briefly(blueprint, options.engine);
  Json tensors = account_for_tensors(checkpoint, blueprint, reads);
  try {
    if (source) check_source(*source, checked, blueprint, options);
  } catch (const Json::exception& error) {
    fail("the receipt of {} is damaged: {}", path.string(), error.what());
  }
  return {{"sha256", checked.sha256},
          {"receipt", checked.digest},
          {"fingerprint", checked_fingerprint(blueprint, options)},
          {"source", !source           ? "not checked"
                     : checked.is_ours ? "converts to the same bytes"
                                       : "has the same files and config"},
          {"tensors", std::move(tensors)}};
}

}  // namespace ingot
