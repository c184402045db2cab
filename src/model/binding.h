// A checkpoint's tensors under Hugging Face's names and in its layout, whatever the file's own, and the audit that
// every one was used.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "checkpoint/tensor.h"
#include "model/sources.h"

namespace ingot {

struct Checkpoint;

// How a GGUF file holds a tensor differently. It is declared once, and serves loading and converting.
struct GgufLayout {
  enum class Values { kSame, kPlusOne, kNegativeExp };

  std::vector<int64_t> rows;  // the file's row i is Hugging Face's rows[i]; empty if they agree
  Values values = Values::kSame;
};

class Binding {
 public:
  explicit Binding(const Checkpoint& checkpoint);

  // Replaces the first `part` that begins a name or follows a dot in it. A GGUF's names stay as they are.
  void rename(const std::string& part, const std::string& replacement);
  // In these three, * stands for a layer's or an expert's number, and a module's name covers its weight and bias.
  void name_in_gguf(const std::string& name, const std::string& gguf_name) { gguf_names_[name] = gguf_name; }
  void lay_out_in_gguf(const std::string& name, GgufLayout layout) { layouts_[name] = std::move(layout); }
  // A matrix that safetensors files hold as [inputs, outputs].
  void transpose(const std::string& name) { transposed_[name] = true; }
  // Tensors that the model has no use for. Here * stands for any text.
  void ignore(const std::string& pattern) { ignored_.push_back(pattern); }

  bool has(const std::string& name) const { return tensors_.contains(stored_name(name)); }
  Tensor bind(const std::string& name);

  std::string gguf_name(const std::string& name) const;
  // The inverse of binding from a GGUF. Adds what it did to `transforms`.
  Tensor laid_out_for_gguf(const std::string& name, Tensor tensor, std::vector<std::string>& transforms) const;

  // Throws if a tensor was neither bound nor ignored.
  void audit() const;
  const Sources& sources() const { return sources_; }

 private:
  std::string stored_name(const std::string& name) const { return is_gguf_ ? gguf_name(name) : name; }

  bool is_gguf_;
  std::map<std::string, const Tensor*> tensors_;
  std::map<std::string, std::string> gguf_names_;
  std::map<std::string, GgufLayout> layouts_;
  std::map<std::string, bool> transposed_;
  std::vector<std::string> ignored_;
  std::set<std::string> bound_;
  Sources sources_;
};

}  // namespace ingot
