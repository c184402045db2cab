// The commands of `ingot`. Each is defined in the file of its name.
#pragma once

#include "cli/command_line.h"

namespace ingot::cli {

// Running a model.
std::unique_ptr<Command> run_command();
std::unique_ptr<Command> serve_command();
std::unique_ptr<Command> logits_command();
std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> devices_command();

// Embedders and rerankers, in embedding_commands.cpp.
std::unique_ptr<Command> embed_command();
std::unique_ptr<Command> rerank_command();

// In conversion_commands.cpp.
std::unique_ptr<Command> convert_command();
std::unique_ptr<Command> verify_command();
std::unique_ptr<Command> eval_command();

// Text.
std::unique_ptr<Command> tokenize_command();
std::unique_ptr<Command> template_command();

// The model cache, in cache_commands.cpp.
std::unique_ptr<Command> pull_command();
std::unique_ptr<Command> list_command();
std::unique_ptr<Command> remove_command();

}  // namespace ingot::cli
