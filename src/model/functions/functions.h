// The functions that documents start with. docs/model-documents.md describes each.
#pragma once

#include "model/binding.h"
#include "model/blueprint.h"
#include "model/language/interpreter.h"

namespace ingot::language {

// Numbers, lists and refusals.
void define_basic_functions(Interpreter& interpreter);

// `weights`, the declarations of how it is laid out, and views of tensors.
void define_tensor_functions(Interpreter& interpreter, Binding& binding);

// `config`, how GGUF spells it, and the folder's other settings. Returns the audit, which throws for a GGUF key that no
// declaration named.
std::function<void()> define_config(Interpreter& interpreter, const Checkpoint& checkpoint);

// The ops of a plain transformer.
void define_op_functions(Interpreter& interpreter);

// Experts and recurrences.
void define_mixer_functions(Interpreter& interpreter);

// For work that needs a document's own state, as converting does.
struct Hooks {
  std::function<void(Interpreter&)> before;
  std::function<void(Interpreter&, Binding&, const Blueprint&)> after;
};

// compile_blueprint, for a model that a document describes.
Blueprint run_family_document(const Checkpoint& checkpoint, const std::optional<std::filesystem::path>& architecture,
                              Role role, const Hooks& hooks);

}  // namespace ingot::language
