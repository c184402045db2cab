// `ingot logits`: the logits at every position of some token ids, as a NumPy file.

#include "api/prompts.h"
#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/model_arguments.h"

namespace ingot::cli {
namespace {

// "1,2,3", or as `ingot tokenize` prints them.
std::vector<Token> parse_tokens(std::string_view text) {
  constexpr std::string_view kSeparators = ", []\r\n";
  std::vector<Token> tokens;
  for (size_t at = 0; (at = text.find_first_not_of(kSeparators, at)) != std::string_view::npos;) {
    const std::string_view word = text.substr(at, text.find_first_of(kSeparators, at) - at);
    const std::optional<Token> token = parse_number<Token>(word);
    if (!token) fail("--tokens takes ids such as 1,2,3, and '{}' is none", word);
    tokens.push_back(*token);
    at += word.size();
  }
  return tokens;
}

// Version 1.0 of the format: a magic string, a 16-bit length, and a Python dictionary padded to a multiple of 64 bytes.
std::string npy_header(size_t rows, int columns) {
  using namespace std::string_view_literals;
  const std::string fields = formatted("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {})}}", rows, columns);
  return formatted("{}{:<117}\n", "\x93NUMPY\x01\x00\x76\x00"sv, fields);
}

class LogitsCommand final : public Command {
 public:
  std::vector<Argument> arguments() override {
    return model_.around({
        {"--tokens", &tokens_, "Token ids: 1,2,3", true},
        {"--out", &out_, "The .npy file to write: f32, [positions, vocabulary]", true},
        {"--image", &images_, "An image, whose placeholders are among the ids; may be repeated"},
        {"--chunk", &chunk_, "Tokens a step"},
    });
  }

  void run() override {
    Request request{.prompt = parse_tokens(tokens_), .max_tokens = 0, .first_output = 0};
    ModelOptions options = model_.options();
    options.engine.step_rows = chunk_;
    Model model(model_.name(), options);
    request.images = token_prompt(model, request.prompt, read_image_files(images_)).images;
    OutputFile file(out_);
    const std::string header = npy_header(request.prompt.size(), model.blueprint().graph.output_width());
    file.write(std::as_bytes(std::span(header)));
    request.on_output = [&](int /*position*/, std::span<const float> logits) { file.write(std::as_bytes(logits)); };
    model.run(std::move(request));
    file.commit();
  }

 private:
  ModelArguments model_;
  std::string tokens_, out_;
  std::vector<std::string> images_;
  std::optional<int> chunk_;
};

}  // namespace

std::unique_ptr<Command> logits_command() { return std::make_unique<LogitsCommand>(); }

}  // namespace ingot::cli
