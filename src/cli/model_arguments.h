// The arguments of every command that runs a model.
#pragma once

#include "api/model.h"
#include "cli/command_line.h"

namespace ingot::cli {

class ModelArguments {
 public:
  // MODEL, then a command's own arguments, then the shared options: all of them, or `only` these.
  std::vector<Argument> around(const std::vector<Argument>& own, const std::vector<std::string>& only = {});
  // The shared options alone.
  std::vector<Argument> shared();

  const std::string& name() const { return name_; }
  ModelOptions options() const;

 private:
  std::string name_;
  std::string device_ = "auto", draft_ = "auto";
  std::optional<int> threads_, context_;
  std::optional<std::string> cache_type_, memory_, chat_template_, architecture_, projector_;
  int image_tokens_ = ModelOptions().image_tokens;
  std::optional<std::string> cache_folder_, cache_disk_, cache_memory_;
  std::optional<std::string> quantize_, calibrate_, overlay_, expect_;
  std::vector<std::string> adapters_, overrides_;
};

}  // namespace ingot::cli
