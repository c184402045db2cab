// `ingot bench`: prefill and decode speed, and where the time goes.
#include <algorithm>

#include "api/benchmark.h"
#include "api/image_encoder.h"
#include "api/prompts.h"
#include "api/reading.h"
#include "base/error.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/stopwatch.h"
#include "cli/commands.h"
#include "cli/model_arguments.h"

namespace ingot::cli {
namespace {

std::string profile_table(std::string_view title, std::vector<KernelTime> kernels) {
  if (kernels.empty()) return "";
  std::ranges::sort(kernels, std::greater(), &KernelTime::seconds);
  double total = 0;
  for (const KernelTime& kernel : kernels) total += kernel.seconds;
  std::string table =
      formatted("\n{:>6} {:>7} {:>10} {:>8} {:>9}  {}\n", "share", "calls", "us/call", "GB/s", "GOP/s", title);
  for (const auto& [name, calls, seconds, bytes, operations] : kernels) {
    table += formatted("{:5.1f}% {:7} {:10.1f} {:8.1f} {:9.1f}  {}\n", 100 * seconds / total, calls,
                       1e6 * seconds / calls, bytes / seconds / 1e9, operations / seconds / 1e9, name);
  }
  return table;
}

Json profile_json(const std::vector<KernelTime>& kernels) {
  Json rows = Json::array();
  for (const auto& [name, calls, seconds, bytes, operations] : kernels) {
    rows.push_back(
        {{"kernel", name}, {"calls", calls}, {"seconds", seconds}, {"bytes", bytes}, {"operations", operations}});
  }
  return rows;
}

// From the file's bytes to its embeddings, after a first run that loads the tower.
double time_image(Model& model, const std::string& path, int repeats) {
  const ImageFile file = read_image_files({&path, 1})[0];
  std::vector<double> seconds;
  for (int run = 0; run <= repeats; ++run) {
    const Stopwatch clock;
    model.image_encoder()->encode(file);
    if (run > 0) seconds.push_back(clock.seconds());
  }
  std::ranges::sort(seconds);
  return seconds[repeats / 2];
}

class BenchCommand final : public Command {
 public:
  std::vector<Argument> arguments() override {
    return model_.around({
        {"--prompt", &workload_.prompt, "Tokens of prefill; 0 to time none"},
        {"--generate", &workload_.generate, "Tokens of decode for each sequence; 0 to time none"},
        {"--depth", &workload_.depth, "Tokens already in the context"},
        {"--sequences", &workload_.sequences, "Sequences that decode together"},
        {"--mix-adapters", &workload_.mix_adapters, "Give each of those one --lora, in turn, and not all"},
        {"--repeats", &workload_.repeats, "Runs, of which the median is reported"},
        {"--chunk", &chunk_, "Prompt tokens a step"},
        {"--replay", &replay_, "Time the ids in this JSON's `answer`, after its `prompt`, with drafts and without"},
        {"--image", &image_, "Time the encoding of this image too"},
        {"--profile", &workload_.profile, "Add each kernel's time, from one more run"},
        {"--json", &json_, "Print one JSON object"},
    });
  }

  void run() override {
    ModelOptions options = model_.options();
    options.engine.step_rows = chunk_;
    options.engine.cold_cache = {.memory = 0};
    if (replay_) return replay(options);
    options.engine.speculate = false;
    options.engine.sequences = std::max(options.engine.sequences, workload_.sequences);
    options.engine.idle_histories = std::max(options.engine.idle_histories, workload_.sequences);
    const Stopwatch clock;
    Model model(model_.name(), options);
    check(model.blueprint().max_context);
    const std::string device = model.engine().backend().traits().description;
    const double load_seconds = clock.seconds();
    const Timing prefill = time_prefill(model, workload_), decode = time_decode(model, workload_);
    const double image_seconds = image_ ? time_image(model, *image_, workload_.repeats) : 0;
    if (json_) {
      Json report = {{"device", device},
                     {"prefill_tokens_per_second", prefill.tokens_per_second},
                     {"decode_tokens_per_second", decode.tokens_per_second},
                     {"load_seconds", load_seconds},
                     {"peak_memory_bytes", peak_memory_bytes()}};
      if (image_) report["image_seconds"] = image_seconds;
      if (workload_.profile) {
        report["profile"] = {{"prefill", profile_json(prefill.profile)}, {"decode", profile_json(decode.profile)}};
      }
      return print(json_text(report) + "\n");
    }
    print(formatted("device   {}\nload     {:.2f} s\nmemory   {}\n", device, load_seconds,
                    formatted_bytes(peak_memory_bytes())));
    if (workload_.prompt > 0) print(formatted("prefill  {:.1f} tokens/s\n", prefill.tokens_per_second));
    if (workload_.generate > 0) print(formatted("decode   {:.1f} tokens/s\n", decode.tokens_per_second));
    if (image_) print(formatted("image    {:.3f} s\n", image_seconds));
    print(profile_table("prefill", prefill.profile) + profile_table("decode", decode.profile));
  }

 private:
  void replay(const ModelOptions& options) const {
    const Json script = read_json_file(*replay_);
    const auto ids = [&](std::string_view key) {
      return within(*replay_, [&] { return read_tokens(Fields(script).required(key), key); });
    };
    const std::vector<Token> prompt = ids("prompt"), answer = ids("answer");
    require_between("--repeats", workload_.repeats, 1, 1000);
    Model model(model_.name(), options);
    const auto [plain, drafting, outcome] = time_replay(model, prompt, answer, workload_.repeats);
    const Json report = {{"plain_tokens_per_second", plain},
                         {"decode_tokens_per_second", drafting},
                         {"drafted_tokens", outcome.drafted_tokens},
                         {"accepted_tokens", outcome.accepted_tokens}};
    print(json_ ? json_text(report) + "\n"
                : formatted("plain     {:.1f} tokens/s\ndrafting  {:.1f} tokens/s, with {} of {} drafts right\n", plain,
                            drafting, outcome.accepted_tokens, outcome.drafted_tokens));
  }

  void check(int context) const {
    require_between("--prompt", workload_.prompt, 0, context);
    require_between("--generate", workload_.generate, 0, context);
    require_between("--depth", workload_.depth, 0, context);
    require_between("--sequences", workload_.sequences, 1, 1024);
    require_between("--repeats", workload_.repeats, 1, 1000);
  }

  ModelArguments model_;
  Workload workload_;
  std::optional<int> chunk_;
  std::optional<std::string> replay_;
  std::optional<std::string> image_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace ingot::cli
