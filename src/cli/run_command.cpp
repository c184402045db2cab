// `ingot run`: a chat, or one answer.
#include <algorithm>
#include <cstdio>

#include <unistd.h>

#include "api/conversation.h"
#include "api/prompts.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/model_arguments.h"
#include "cli/sampling_arguments.h"
#include "cli/terminal.h"

namespace ingot::cli {
namespace {

constexpr std::string_view kHelp =
    "Ctrl-C stops an answer, /image FILE adds one to your next message, /clear starts afresh, and /exit or Ctrl-D "
    "leaves.";

std::string_view finish_reason(Outcome::Reason reason) {
  switch (reason) {
    case Outcome::Reason::kStopped: return "stop";
    case Outcome::Reason::kMaxTokens: return "length";
    case Outcome::Reason::kContextFull: return "context";
    default: return "interrupted";
  }
}

Json to_json(const Completion& completion) {
  return {{"text", completion.reply.text},
          {"reasoning", completion.reply.reasoning},
          {"tokens", completion.tokens},
          {"finish_reason", finish_reason(completion.outcome.reason)},
          {"prompt_tokens", completion.prompt_tokens},
          {"cached_tokens", completion.outcome.cached_tokens},
          {"drafted_tokens", completion.outcome.drafted_tokens},
          {"accepted_tokens", completion.outcome.accepted_tokens},
          {"first_token_seconds", completion.first_token_seconds},
          {"decode_tokens_per_second", completion.decode_tokens_per_second()}};
}

class RunCommand final : public Command {
 public:
  std::vector<Argument> arguments() override {
    std::vector<Argument> own = {
        {"-p,--prompt", &prompt_, "Answer this, and leave"},
        {"-f,--file", &file_, "Answer the text of this file, and leave"},
        {"--image", &image_paths_, "A PNG or JPEG file to put before the first message; may be repeated"},
        {"-n,--max-tokens", &max_tokens_, "The most tokens in an answer (default: until it ends)"},
        {"--system", &system_, "The system message"},
        {"--raw", &raw_, "Continue the text as it is, with no chat template"},
        {"--stop", &stops_, "End an answer before this text; may be repeated"},
        {"--json", &json_, "Print each answer as one JSON object"},
    };
    std::ranges::copy(sampling_.arguments(), std::back_inserter(own));
    return model_arguments_.around(own);
  }

  void run() override {
    if (prompt_ && file_) fail("give --prompt or --file, not both");
    if (file_) prompt_ = read_prose_file(*file_);
    images_ = read_image_files(image_paths_);
    ModelOptions options = model_arguments_.options();
    options.engine.idle_histories = 2;  // the last turn, and a snapshot of it
    Model model(model_arguments_.name(), options);
    model.blueprint().purpose.require(Purpose::Task::kGenerate);
    if (!raw_ && !system_ && !model.has_chat_template()) {
      tell("This model has no chat template, so it will continue your text.");
      raw_ = true;
    }
    if (raw_ && system_) fail("--system needs a chat, and --raw has none");
    options_ = {sampling_.sampling(model.checkpoint()), max_tokens_.value_or(Request::kUnlimited), stops_};
    if (!json_) options_.on_piece = [this](const Reply& piece, const std::vector<TokenScore>&) { show(piece); };
    validate(options_.sampling, model.blueprint().graph.output_width());
    raw_prompt(model, "", images_);  // so that a bad tokenizer or image is refused before the weights load
    Conversation conversation(model, system_);
    return prompt_ ? answer(model, conversation, *prompt_) : chat(model, conversation);
  }

 private:
  // Reasoning is not the result, so it goes to standard error.
  void show(const Reply& piece) {
    if (!piece.reasoning.empty()) {
      std::fputs((isatty(STDERR_FILENO) != 0 ? "\x1b[2m" + piece.reasoning + "\x1b[0m" : piece.reasoning).c_str(),
                 stderr);
      reasoning_shown_ = true;
    }
    if (piece.text.empty()) return;
    end_reasoning();
    print(piece.text);
  }

  void end_reasoning() {
    if (std::exchange(reasoning_shown_, false)) tell("\n");
  }

  void answer(Model& model, Conversation& conversation, const std::string& text) {
    const std::vector<ImageFile> images = std::exchange(images_, {});
    const Completion completion = raw_ ? complete(model, raw_prompt(model, text, images), options_, interrupted_)
                                       : conversation.ask(text, images, options_, interrupted_);
    end_reasoning();
    print(json_ ? json_text(to_json(completion)) + "\n" : "\n");
    if (completion.outcome.reason == Outcome::Reason::kContextFull) {
      tell(formatted("The answer was cut short: it filled the context of {} tokens.", model.engine().limits().context));
    }
    if (is_interactive() && !json_) {
      tell(formatted("\x1b[2m{} tokens, {:.1f} a second\x1b[0m\n", completion.tokens.size(),
                     completion.decode_tokens_per_second()));
    }
  }

  void chat(Model& model, Conversation& conversation) {
    Engine& engine = model.engine();
    if (is_interactive()) {
      tell(formatted("{}\n{}; a context of {} tokens\n{}\n", model_arguments_.name(),
                     engine.backend().traits().description, engine.limits().context, kHelp));
    }
    interrupted_ = InterruptCatcher::take;
    LineReader reader;
    while (const std::optional<std::string> line = reader.read("> ")) {
      if (*line == "/exit" || *line == "/quit") return;
      if (*line == "/clear") {
        conversation.clear();
        images_.clear();
      } else if (*line == "/help") {
        tell(kHelp);
      } else if (!line->empty()) {
        take_turn(model, conversation, *line);
      }
    }
  }

  // A person can put a refused message right, so their chat goes on. A script's ends.
  void take_turn(Model& model, Conversation& conversation, const std::string& line) {
    const InterruptCatcher catcher;
    try {
      if (constexpr std::string_view kImage = "/image "; line.starts_with(kImage)) {
        const std::vector<ImageFile> added = read_image_files(std::array{line.substr(kImage.size())});
        raw_prompt(model, "", added);
        return images_.push_back(added[0]);
      }
      if (line.starts_with('/') && line.size() > 1 && line.find_first_of(" \n/", 1) == std::string::npos) {
        fail("there is no command {}. {}", line, kHelp);
      }
      answer(model, conversation, line);
      ++options_.sampling.draw.seed;  // so that asking again after /clear gets another answer
    } catch (const Error& error) {
      if (!is_interactive() || error.kind() == Error::Kind::kSystem) throw;
      tell(
          formatted("{}{}\n", error.what(), error.kind() == Error::Kind::kContextFull ? "; /clear starts afresh" : ""));
    }
  }

  ModelArguments model_arguments_;
  SamplingArguments sampling_;
  std::optional<std::string> prompt_, file_, system_;
  std::optional<int> max_tokens_;
  std::vector<std::string> stops_, image_paths_;
  std::vector<ImageFile> images_;  // for the next message
  bool raw_ = false, json_ = false;
  bool reasoning_shown_ = false;
  CompletionOptions options_;
  std::function<bool()> interrupted_;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<RunCommand>(); }

}  // namespace ingot::cli
