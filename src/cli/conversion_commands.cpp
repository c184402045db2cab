// `ingot convert`, `ingot verify` and `ingot eval`.
#include <map>

#include "api/conversion.h"
#include "base/error.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/model_arguments.h"
#include "convert/evaluation.h"

namespace ingot::cli {
namespace {

class ConvertCommand final : public Command {
 public:
  std::vector<Argument> arguments() override {
    return model_.around(
        {{"OUT", &out_, "The GGUF to write. Its receipt goes beside it", true},
         {"--type", &type_,
          "f16, bf16, q8_0, q6_k, q5_k_m, q4_k_m, q4_0, iq4_xs, q3_k_m, trellis2 to trellis4, or 4.0bpw"},
         {"--mmproj-type", &projector_type_,
          "For a vision tower's file: f16, bf16, f32, q8_0 or none (default: 16 bits)"},
         {"--json", &json_, "Print one JSON object"}},
        {"--override", "--calibrate", "--lora", "--overlay", "--architecture", "--threads"});
  }

  void run() override {
    ModelOptions options = model_.options();
    options.recipe.type = type_;
    const Json receipt = convert_model(model_.name(), out_, options, projector_type_);
    if (receipt["recipe"].contains("mmproj"))
      tell(formatted("Its vision tower is in {}.", projector_path(out_).string()));
    std::map<std::string, int64_t> bytes_by_type;
    for (const Json& tensor : receipt["tensors"]) bytes_by_type[tensor["type"]] += tensor["size"].get<int64_t>();
    const Json& file = receipt["file"];
    std::vector<std::string> types;
    types.reserve(bytes_by_type.size());
    for (const auto& [type, bytes] : bytes_by_type) types.push_back(formatted("{} {}", type, formatted_bytes(bytes)));
    if (joined(types).find("TRELLIS") != std::string::npos)
      tell("This file has trellis weights, which only Ingot reads.");
    if (!json_) return print(formatted("{}: {} ({})\n", out_, formatted_bytes(file["size"]), joined(types)));
    print(json_text({{"size", file["size"]},
                     {"sha256", file["sha256"]},
                     {"receipt", file["link"]},
                     {"bytes_by_type", bytes_by_type}}) +
          "\n");
  }

 private:
  ModelArguments model_;
  std::string out_, type_ = "q4_k_m", projector_type_;
  bool json_ = false;
};

// Layers that are alike share a line.
std::string tensor_lines(const Json& tensors) {
  std::map<std::pair<std::string, std::string>, int> counts;
  for (const Json& tensor : tensors) {
    std::string name = tensor["name"];
    if (name.starts_with("blk.")) name.replace(4, name.find('.', 4) - 4, "*");
    const std::vector<std::string> kernels = tensor["kernels"];
    ++counts[{name, !kernels.empty()   ? joined(kernels, "; ")
                    : tensor["loaded"] ? "folded into constants"
                                       : "declared ignored"}];
  }
  std::string text;
  for (const auto& [line, count] : counts) text += formatted("{:>4} {:<30} {}\n", count, line.first, line.second);
  return text;
}

class VerifyCommand final : public Command {
 public:
  std::vector<Argument> arguments() override {
    return model_.around({{"--source", &source_, "The model that it came from, to convert again and compare"},
                          {"--json", &json_, "Print one JSON object"}},
                         {"--expect", "--calibrate", "--lora", "--overlay", "--architecture", "--device", "--threads",
                          "--context", "--kv", "--memory"});
  }

  void run() override {
    const Json report = verify_model(model_.name(), source_, model_.options());
    if (json_) return print(json_text(report) + "\n");
    std::string text = tensor_lines(report["tensors"]) + "\n";
    for (const char* key : {"sha256", "receipt", "fingerprint", "source"}) {
      text += formatted("{:<12} {}\n", key, report[key].get<std::string>());
    }
    print(text + "The file matches its receipt, and every tensor is accounted for.\n");
  }

 private:
  ModelArguments model_;
  std::optional<std::string> source_;
  bool json_ = false;
};

class EvalCommand final : public Command {
 public:
  std::vector<Argument> arguments() override {
    return model_.around({{"--text", &text_, "The UTF-8 file to predict", true},
                          {"--against", &against_, "A model to compare with, as it is stored"},
                          {"--json", &json_, "Print one JSON object"}});
  }

  void run() override {
    const ModelOptions options = model_.options();
    Model model(model_.name(), options);
    std::optional<Model> reference;
    if (against_)
      reference.emplace(*against_, ModelOptions{.engine = options.engine, .architecture = options.architecture});
    const int length = options.engine.context.value_or(
        std::min({kWindow, model.blueprint().max_context, reference ? reference->blueprint().max_context : kWindow}));
    model.blueprint().purpose.require(Purpose::Task::kGenerate);
    const Windows windows = read_windows(model.tokenizer(), text_, length);
    if (reference && has_tokenizer(reference->checkpoint()) &&
        read_windows(reference->tokenizer(), text_, length) != windows) {
      fail("the models cannot be compared: their tokenizers give the text different tokens");
    }
    const Evaluation result =
        evaluate(model.engine(), reference ? &reference->engine() : nullptr, windows, options.engine.on_progress);
    Json report = {{"tokens", result.tokens}, {"perplexity", result.perplexity}};
    if (reference) report.update({{"kl_divergence", result.kl_divergence}, {"top1_agreement", result.top1_agreement}});
    if (json_) return print(json_text(report) + "\n");
    for (const auto& [key, value] : report.items()) print(formatted("{:<15} {:.6g}\n", key, value.get<double>()));
  }

 private:
  static constexpr int kWindow = 2048;

  ModelArguments model_;
  std::string text_;
  std::optional<std::string> against_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> convert_command() { return std::make_unique<ConvertCommand>(); }
std::unique_ptr<Command> verify_command() { return std::make_unique<VerifyCommand>(); }
std::unique_ptr<Command> eval_command() { return std::make_unique<EvalCommand>(); }

}  // namespace ingot::cli
