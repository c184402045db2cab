// `ingot inspect`: what a model is, what memory it needs, and how it will run. It loads no weights.
#include <algorithm>
#include <map>
#include <utility>

#include "api/image_encoder.h"
#include "api/prompts.h"
#include "backend/devices.h"
#include "base/error.h"
#include "base/sha256.h"
#include "checkpoint/checkpoint.h"
#include "cli/commands.h"
#include "cli/forecast.h"
#include "cli/model_arguments.h"
#include "graph/fusion.h"

namespace ingot::cli {
namespace {

Json examine(const Model& model, bool with_plan) {
  const Blueprint& blueprint = model.blueprint();
  int64_t parameters = 0;
  std::map<std::string, int64_t> bytes_by_type;
  for (const Tensor& weight : blueprint.graph.weights) {
    parameters += weight.rows() * weight.columns();
    bytes_by_type[std::string(weight.type->name)] += weight.bytes();
  }
  Json report = {{"family", blueprint.family},
                 {"task", task_name(blueprint.purpose.task)},
                 {"parameters", parameters},
                 {"vocabulary", blueprint.vocabulary},
                 {"weight_bytes", weight_bytes(blueprint.graph)},
                 {"bytes_by_type", bytes_by_type},
                 {"tensors", Json::array()}};
  for (const auto& [name, tensor] : model.checkpoint().tensors) {
    report["tensors"].push_back({{"name", name}, {"type", tensor.type_name}, {"shape", tensor.shape}});
  }
  if (with_plan) {
    Graph graph = blueprint.graph;
    fuse(graph);
    for (const Node& node : graph.nodes) report["plan"].push_back(describe(graph, node));
  }
  return report;
}

// As the vision tower would be given it.
Json examine_image(const ImageEncoder& encoder, const ImageFile& file) {
  const Image image = encoder.fitted(file);
  const std::string_view pixels(reinterpret_cast<const char*>(image.pixels.data()), image.pixels.size());
  return {{"name", file.name},
          {"width", image.size.width},
          {"height", image.size.height},
          {"tokens", encoder.token_grid(image.size).pixels()},
          {"pixels_sha256", sha256(pixels)}};
}

std::string summary(const Json& report) {
  std::vector<std::string> types;
  for (const auto& [type, bytes] : report["bytes_by_type"].items()) {
    types.push_back(formatted("{} {}", type, formatted_bytes(bytes)));
  }
  const auto parameters = report["parameters"].get<double>();
  const auto bytes = report["weight_bytes"].get<int64_t>();
  std::string text = formatted("family      {}\n", report["family"].get<std::string>());
  text += formatted("parameters  {:.1f} M in {} tensors\n", parameters / 1e6, report["tensors"].size());
  text += formatted("vocabulary  {}\n", report["vocabulary"].get<int>());
  text += formatted("weights     {}, {:.2f} bits each: {}\n", formatted_bytes(bytes), 8.0 * bytes / parameters,
                    joined(types));
  return text + Forecast::summary(report);
}

class InspectCommand final : public Command {
 public:
  std::vector<Argument> arguments() override {
    std::vector<Argument> own = {
        {"--tensors", &tensors_, "List every tensor"},
        {"--plan", &plan_, "List the fused kernels, in running order, and the choices that depend on the card"},
        {"--fingerprint", &fingerprint_, "Hash the weights and the plan, for --expect"},
        {"--image", &images_, "Add the size and the tokens that this image would have; may be repeated"},
        {"--json", &json_, "Print one JSON object"},
    };
    std::ranges::copy(forecast_.arguments(), std::back_inserter(own));
    return model_.around(own);
  }

  void run() override {
    ModelOptions options = model_.options();
    const std::string device = std::exchange(options.engine.device, "reference");  // which every machine has
    Model model(model_.name(), options);
    options.engine = model.options().engine;
    options.engine.device = device;
    Json report = examine(model, plan_);
    report.update(forecast_.make(model.blueprint(), options.engine));
    if (plan_) report["tuning"] = tuning_on(report["device"].get<std::string>(), model.blueprint().graph);
    if (fingerprint_) report["fingerprint"] = checked_fingerprint(model.blueprint(), model.options());
    for (const ImageFile& file : read_image_files(images_)) {
      report["images"].push_back(examine_image(*model.image_encoder(), file));
    }
    if (json_) return print(json_text(report) + "\n");
    std::string text = summary(report);
    if (fingerprint_) text += formatted("fingerprint {}\n", report["fingerprint"].get<std::string>());
    for (const Json& image : report["images"]) {
      text += formatted("image       {} tokens, at {} x {}: {}\n", image["tokens"].get<int>(),
                        image["width"].get<int>(), image["height"].get<int>(), image["name"].get<std::string>());
    }
    if (tensors_) {
      text += "\n";
      for (const Json& tensor : report["tensors"]) {
        text += formatted("{:<8} {:<20} {}\n", tensor["type"].get<std::string>(),
                          joined(tensor["shape"].get<Shape>(), " x "), tensor["name"].get<std::string>());
      }
    }
    for (const char* part : {"plan", "tuning"}) {
      if (!report[part].empty())
        text += formatted("\n{}\n", joined(report[part].get<std::vector<std::string>>(), "\n"));
    }
    print(text);
  }

 private:
  ModelArguments model_;
  Forecast forecast_;
  bool tensors_ = false, plan_ = false, fingerprint_ = false, json_ = false;
  std::vector<std::string> images_;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<InspectCommand>(); }

}  // namespace ingot::cli
