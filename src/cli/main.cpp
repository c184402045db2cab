// The `ingot` program.
#include "cli/commands.h"

int main(int argc, char** argv) {
  using namespace ingot::cli;
  std::vector<NamedCommand> commands;
  // Running a model.
  commands.push_back({"run", "Chat with a model, or have it answer once", run_command()});
  commands.push_back({"embed", "Print the embedding of each text", embed_command()});
  commands.push_back({"rerank", "Order texts by their relevance to a query", rerank_command()});
  commands.push_back({"serve", "Serve models over HTTP, with a chat page", serve_command()});
  commands.push_back({"logits", "Write the logits at every position of some token ids", logits_command()});
  commands.push_back({"bench", "Time prefill and decode", bench_command()});
  commands.push_back({"inspect", "Show a model's family, tensors, memory and plan", inspect_command()});
  commands.push_back({"devices", "Show the hardware that models can run on", devices_command()});

  // Converting.
  commands.push_back({"convert", "Write a model as a GGUF, quantised, with a receipt", convert_command()});
  commands.push_back({"verify", "Check a GGUF against its receipt, and a run against the file", verify_command()});
  commands.push_back({"eval", "Measure perplexity on a text, and divergence from another model", eval_command()});

  // Text.
  commands.push_back({"tokenize", "Print the token ids of a text", tokenize_command()});
  commands.push_back({"template", "Print the prompt that a chat template makes of a request", template_command()});

  // The model cache.
  commands.push_back({"pull", "Download a model from Hugging Face, or bring it up to date", pull_command()});
  commands.push_back({"list", "List the downloaded models", list_command()});
  commands.push_back({"rm", "Delete a downloaded model", remove_command()});

  return run_command_line(commands, argc, argv);
}
