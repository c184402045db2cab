// `ingot tokenize`: text to token ids, and back.
#include <charconv>

#include "api/reading.h"
#include "base/error.h"
#include "base/file.h"
#include "checkpoint/model_path.h"
#include "cli/commands.h"
#include "cli/progress_bar.h"
#include "text/tokenizer/tokenizer.h"

namespace ingot::cli {
namespace {

// As JSON. Going through a Json array would take a tenth of the command's time.
std::string array_text(std::span<const Token> tokens) {
  std::string text = "[";
  for (const Token token : tokens) {
    char digits[16];
    if (text.size() > 1) text += ',';
    text.append(digits, std::to_chars(digits, std::end(digits), token).ptr);
  }
  return text + "]";
}

class Tokenize final : public Command {
 public:
  std::vector<Argument> arguments() override {
    return {
        {.name = "MODEL", .target = &model_, .help = "A GGUF file, a folder or a Hugging Face name", .required = true},
        {.name = "--file",
         .target = &file_,
         .help = "The text, byte for byte (/dev/stdin for a pipe)",
         .required = true},
        {.name = "--add-special",
         .target = &add_special_,
         .help = "Add the tokens that the model expects, such as BOS"},
        {.name = "--plain", .target = &plain_, .help = "Read control tokens as plain text; when decoding, drop them"},
        {.name = "--decode", .target = &decode_, .help = "The file is a JSON array of ids: print their text"},
        {.name = "--batch", .target = &batch_, .help = "The file is a JSON array of inputs: print an array of results"},
    };
  }

  void run() override {
    if (decode_ && add_special_) fail("--add-special cannot be used with --decode");
    const std::string input = File(file_).read_to_end(kMaxTextFileBytes);
    constexpr auto kParts = Checkpoint::Parts::kNoWeights;
    const Tokenizer tokenizer(open_checkpoint(resolve_model(model_, kParts, progress_bar()), kParts));
    if (!batch_ && !decode_) return print(array_text(within(file_, [&] { return encode(tokenizer, input); })) + '\n');
    const Json parsed = parse_json(input, file_);
    const Json result =
        within(file_, [&] { return batch_ ? convert_each(tokenizer, parsed) : convert(tokenizer, parsed); });
    print(result.is_string() ? result.get<std::string>() : json_text(result) + '\n');
  }

 private:
  Json convert(const Tokenizer& tokenizer, const Json& input) const {
    if (decode_) return tokenizer.decode(read_tokens(input, "the input"), {.keep_control = !plain_});
    if (!input.is_string()) fail("expected a string, not {:.60}", json_text(input));
    return encode(tokenizer, input.get_ref<const std::string&>());
  }

  std::vector<Token> encode(const Tokenizer& tokenizer, std::string_view text) const {
    return tokenizer.encode(text, {.add_special = add_special_, .parse_special = !plain_});
  }

  Json convert_each(const Tokenizer& tokenizer, const Json& inputs) const {
    if (!inputs.is_array()) fail("--batch needs a JSON array");
    Json results = Json::array();
    for (const Json& input : inputs) results.push_back(convert(tokenizer, input));
    return results;
  }

  std::string model_;
  std::string file_;
  bool add_special_ = false;
  bool plain_ = false;
  bool decode_ = false;
  bool batch_ = false;
};

}  // namespace

std::unique_ptr<Command> tokenize_command() { return std::make_unique<Tokenize>(); }

}  // namespace ingot::cli
