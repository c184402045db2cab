// The record of a conversion: a chain of SHA-256 links through the source, the recipe and every byte of the output.
// docs/evidence.md has its format, and what it proves.
#pragma once

#include <filesystem>
#include <span>
#include <stop_token>
#include <string>

#include "base/file.h"
#include "convert/gguf_writer.h"
#include "model/gguf_plan.h"

namespace ingot {

std::filesystem::path receipt_path(const std::filesystem::path& model);

// {"name", "size", "sha256"}. After a stop is requested, the hash means nothing.
Json describe_file(const std::filesystem::path& path, const std::stop_token& stop = {});

// The files that a checkpoint is read from, by name.
std::vector<std::filesystem::path> source_files(const Checkpoint& checkpoint);

Json make_receipt(Json source, Json recipe, std::span<const PlannedTensor> tensors, const WrittenGguf& written);

// The one way in which a receipt may be written, so that none of its bytes is free to change.
std::string receipt_text(const Json& receipt);

struct CheckedReceipt {
  bool is_ours = true;  // and not hf2q's
  Json receipt;
  std::string digest;  // the chain's last link; for hf2q, the hash of its receipt
  std::string sha256;  // of the model's file
  Json source_files;   // as describe_file gives them
};

// Checks the receipt beside a model, and the model against it. Throws, naming the first place that differs.
CheckedReceipt check_receipt(const std::filesystem::path& model, int threads);

// Throws, naming the first part of the file in which a second conversion differs from the receipt.
void require_same_output(const Json& receipt, const WrittenGguf& again);

}  // namespace ingot
