#include "convert/conversion.h"

#include <algorithm>

#include "base/error.h"
#include "convert/gguf_tokenizer.h"
#include "convert/matrices.h"
#include "convert/plan.h"
#include "model/adapters.h"

namespace ingot {
namespace {

// These describe the old file, and not the model.
bool is_stale(std::string_view key) {
  return key.starts_with("split.") || key.starts_with("quantize.") || key == "general.alignment" ||
         key == "general.file_type" || key == "general.quantization_version";
}

const std::string& name_of(const PlannedTensor& planned) { return planned.tensor.name; }

void change_type(PlannedTensor& planned, const Tensor& encoded, bool calibrated) {
  if (encoded.type == planned.tensor.type) return;
  planned.transforms.push_back(formatted("{} to {}{}", planned.tensor.type_name, encoded.type_name,
                                         calibrated && encoded.type->codec ? ", calibrated" : ""));
  planned.tensor = encoded;
}

}  // namespace

Conversion::Conversion(const Checkpoint& source, std::optional<std::filesystem::path> architecture,
                       const Json& extra_keys)
    : source_(source), architecture_(std::move(architecture)) {
  source.format == Checkpoint::Format::kGguf ? take_gguf() : take_folder(extra_keys);
}

void Conversion::take_gguf() {
  entries_ = read_gguf_entries(source_.path);
  std::erase_if(entries_, [](const GgufEntry& entry) { return is_stale(entry.key); });
  for (const auto& [key, value] : source_.config.items()) {
    if (!key.starts_with("tokenizer.")) keys_[key] = value;
  }
  for (const auto& [name, tensor] : source_.tensors) tensors_.push_back({tensor, {name}});
}

// The result is loaded as any GGUF would be, and must give the source's own plan.
void Conversion::take_folder(const Json& extra_keys) {
  const Blueprint original = compile_blueprint(source_, architecture_);
  GgufPlan plan = plan_gguf(source_, architecture_);
  keys_ = plan.metadata;
  tensors_ = std::move(plan.tensors);
  within("a GGUF cannot hold this model, since as a GGUF", [&] { require_same_plan(original, compile()); });
  plan.metadata.update(extra_keys);
  add_tokenizer_keys(source_, original.vocabulary, plan.metadata);
  entries_ = gguf_entries(plan.metadata);
}

Blueprint Conversion::compile() const {
  Checkpoint checkpoint{.path = source_.path, .config = keys_};
  for (const PlannedTensor& planned : tensors_) checkpoint.tensors[name_of(planned)] = planned.tensor;
  return compile_blueprint(checkpoint, architecture_);
}

void Conversion::merge(const std::filesystem::path& adapter, float scale) {
  Blueprint blueprint = compile();
  for (auto [name, update] : place_adapter(read_adapter(adapter), blueprint)) {
    const bool unties = name == kTiedHead;
    auto planned = std::ranges::find(tensors_, unties ? "token_embd.weight" : name, name_of);
    if (planned == tensors_.end()) fail("the adapter {} updates {}, which the model lacks", adapter.string(), name);
    if (unties) {
      planned = tensors_.insert(planned, PlannedTensor(*planned));
      planned->tensor.name = "output.weight";
    } else if (const std::vector<int64_t>& rows = blueprint.sources.bound[name].gguf_rows; !rows.empty()) {
      update.b = select_rows(update.b, rows);
    }
    if (planned->tensor.shape != Shape{update.b.rows(), update.a.columns()})
      fail("the adapter {} is for another model: its {} has another shape", adapter.string(), name);
    planned->tensor = merged(planned->tensor, update, scale);
    planned->transforms.emplace_back("adapter merged");
  }
}

void Conversion::quantize(const Recipe& recipe, const EngineOptions& options) {
  const std::vector<Matrix> matrices = choose_types(compile(), source_, recipe, options);
  std::map<std::pair<std::string, int64_t>, const Matrix*> by_name;
  for (const Matrix& matrix : matrices) by_name[{matrix.stored_name, matrix.columns}] = &matrix;
  for (PlannedTensor& planned : tensors_) {
    const Tensor& tensor = planned.tensor;
    if (const auto found = by_name.find({tensor.name, tensor.columns()}); found != by_name.end()) {
      change_type(planned, found->second->encoded(tensor), found->second->is_calibrated());
    } else if (source_.format != Checkpoint::Format::kGguf || !find_storage_type(tensor.type_name)) {
      change_type(planned, encoding::encoded(tensor, kF32), false);  // as llama.cpp needs norms and routers
    }
  }
  Json keys = {{"general.quantization_version", 2U}};
  if (const std::optional<uint32_t> type = gguf_file_type(recipe)) keys["general.file_type"] = *type;
  const std::vector<GgufEntry> more = gguf_entries(keys);
  entries_.insert(entries_.end(), more.begin(), more.end());
}

WrittenGguf Conversion::write(const ByteSink& sink, const EngineOptions& options) const {
  std::vector<Tensor> tensors;
  std::ranges::transform(tensors_, std::back_inserter(tensors), &PlannedTensor::tensor);
  return write_gguf(entries_, tensors, sink, options.threads, options.on_progress);
}

}  // namespace ingot
