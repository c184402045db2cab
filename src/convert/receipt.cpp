#include "convert/receipt.h"

#include <algorithm>

#include "base/error.h"
#include "base/folder.h"
#include "base/sha256.h"
#include "base/thread_pool.h"
#include "checkpoint/gguf_names.h"
#include "checkpoint/stored_tensors.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFormat = "ingot receipt 1";

// Calls visit(place, entry) for each link, in the chain's order.
template <typename Receipt, typename Visit>
void each_link(Receipt& receipt, const Visit& visit) {
  visit("source", receipt.at("source"));
  visit("recipe", receipt.at("recipe"));
  for (const std::string list : {"header", "tensors"}) {
    for (size_t i = 0; i < receipt.at(list).size(); ++i) visit(formatted("{}[{}]", list, i), receipt.at(list).at(i));
  }
  visit("file", receipt.at("file"));
}

std::string next_link(const std::string& previous, Json entry) {
  entry.erase("link");
  return sha256(previous + json_text(entry));
}

Json entry_of(const FilePart& part, Json entry = Json::object()) {
  entry["name"] = part.name;
  entry.update({{"offset", part.offset}, {"size", part.size}, {"sha256", part.sha256}});
  return entry;
}

int64_t count_at(const Json& object, const char* key) { return json_integer(object.at(key), key); }

std::vector<FilePart> parts_of(const Json& receipt) {
  std::vector<FilePart> parts;
  for (const std::string list : {"header", "tensors"}) {
    for (const Json& entry : receipt.at(list)) {
      const std::string name = (list == "header" ? "the " : "tensor ") + entry.at("name").get<std::string>();
      parts.push_back({name, count_at(entry, "offset"), count_at(entry, "size"), entry.at("sha256")});
    }
  }
  return parts;
}

// The parts first, since they can say where a difference is.
void check_file(const File& file, std::vector<FilePart> parts, const FilePart& whole, int threads) {
  within(file.path().string(), [&] {
    if (file.size() != whole.size) fail("it has {} bytes, and its receipt says {}", file.size(), whole.size);
    parts.insert(parts.begin(), whole);  // which takes longest
    std::vector<std::string> found(parts.size());
    ThreadPool(threads).run(parts.size(), [&](int i, int /*thread*/) {
      const FilePart& part = parts[i];
      if (part.size > file.size() - part.offset) fail("{} lies outside it", part.name);
      found[i] = sha256(file, part.offset, part.size);
    });
    for (size_t i = 1; i < parts.size(); ++i) {
      if (found[i] == parts[i].sha256) continue;
      fail("{} (bytes {} to {}) differs from the receipt", parts[i].name, parts[i].offset,
           parts[i].offset + parts[i].size - 1);
    }
    if (found[0] == whole.sha256) return;
    for (size_t i = 1; i < parts.size(); ++i) {
      const int64_t end = parts[i].offset + parts[i].size,
                    next = i + 1 < parts.size() ? parts[i + 1].offset : file.size();
      std::vector<std::byte> gap(std::clamp<int64_t>(next - end, 0, 1 << 16));
      file.read(end, gap);
      if (std::ranges::count(gap, std::byte{0}) != gap.size())
        fail("the padding after {} is not all zeros", parts[i].name);
    }
    fail("its SHA-256 is {}, and its receipt says {}", found[0], whole.sha256);
  });
}

// Runs `work` on a receipt's text and its JSON, and blames the receipt for a field that is missing or of the wrong
// type.
template <typename Work>
void read_receipt(const fs::path& path, const Work& work) {
  const std::string text = File(path).read_to_end(kMaxTextFileBytes);
  const Json receipt = parse_json(text, path.string());
  within(path.string(), [&] {
    try {
      work(text, receipt);
    } catch (const Json::exception& error) {
      const std::string_view message = error.what();
      fail("it is damaged: {}", message.substr(message.find("] ") + 2));
    }
  });
}

void check_chain(const std::string& text, const Json& receipt) {
  if (receipt.at("format") != kFormat)
    fail("its format is {:.60}, and not \"{}\"", json_text(receipt["format"]), kFormat);
  std::string link(kFormat);
  each_link(receipt, [&](const std::string& place, const Json& entry) {
    link = next_link(link, entry);
    const Json* name = find_member(entry, "name");
    const Json* stated = find_member(entry, "link");
    if (stated == nullptr || *stated != link)
      fail("the chain breaks at {} {:.100}", place, name ? json_text(*name) : "");
  });
  if (const std::string canonical = receipt_text(receipt); text != canonical) {
    const auto line = std::count(text.begin(), std::ranges::mismatch(text, canonical).in1, '\n') + 1;
    fail("line {} is not as it was written: its spaces, line ending or spelling have changed", line);
  }
}

// What a model's file must hold, and the receipts that say so.
struct Claims {
  CheckedReceipt checked;
  std::vector<FilePart> parts;
  std::vector<FilePart> wholes;
};

void read_ours(const std::string& text, const Json& receipt, Claims& claims) {
  check_chain(text, receipt);
  const Json& file = receipt.at("file");
  claims.parts = parts_of(receipt);
  claims.wholes.push_back({.size = count_at(file, "size"), .sha256 = file.at("sha256")});
  claims.checked = {.receipt = receipt, .digest = file.at("link"), .source_files = receipt.at("source").at("files")};
}

void read_hf2q_receipt(const std::string& text, const Json& receipt, Claims& claims) {
  if (receipt.at("schema_version") != 3)
    fail("hf2q's schema_version {:.20} is not supported", json_text(receipt["schema_version"]));
  claims.checked = {.is_ours = false, .receipt = receipt, .digest = sha256(text), .source_files = Json::array()};
  std::map<std::string, std::string> large_files;
  for (const Json& file : receipt.at("source").at("files")) {
    claims.checked.source_files.push_back(
        {{"name", file.at("path")}, {"size", file.at("size")}, {"sha256", file.at("sha256")}});
    if (const Json* hash = find_member(file, "hf_lfs_sha256")) large_files[file.at("path")] = *hash;
  }
  std::string lines;
  for (const auto& [name, hash] : large_files) lines += formatted("{}:{}\n", name, hash);
  if (!lines.empty() && receipt["source"].at("bundle_sha256") != sha256(lines))
    fail("source.bundle_sha256 does not match source.files");
  claims.wholes.push_back(
      {.size = count_at(receipt.at("output"), "size"), .sha256 = receipt.at("output").at("sha256")});
}

void read_hf2q_lineage(const Json& receipt, Claims& claims) {
  if (receipt.at("schema_version") != 1)
    fail("hf2q's schema_version {:.20} is not supported", json_text(receipt["schema_version"]));
  Json blank = receipt;
  blank["receipt_sha256"] = "";
  claims.checked.is_ours = false;
  claims.checked.digest = sha256(json_text(blank));
  if (receipt.at("receipt_sha256") != claims.checked.digest) fail("receipt_sha256 does not match the rest of it");
  for (const Json& lineage : receipt.at("tensor_lineages")) {
    const Json& stored = lineage.at("stored");
    claims.parts.push_back({"tensor " + stored.at("tensor_name").get<std::string>(),
                            count_at(stored, "absolute_payload_offset"), count_at(stored, "payload_bytes"),
                            stored.at("payload_sha256")});
  }
  std::ranges::sort(claims.parts, {}, &FilePart::offset);
  const Json& container = receipt.at("gguf_container");
  claims.wholes.push_back({.size = count_at(container, "byte_len"), .sha256 = container.at("sha256")});
}

}  // namespace

fs::path receipt_path(const fs::path& model) { return model.string() + ".receipt.json"; }

Json describe_file(const fs::path& path, const std::stop_token& stop) {
  const File file(path);
  return {{"name", path.filename().string()}, {"size", file.size()}, {"sha256", sha256(file, 0, file.size(), stop)}};
}

std::vector<fs::path> source_files(const Checkpoint& checkpoint) {
  std::vector<fs::path> files;
  if (checkpoint.format == Checkpoint::Format::kGguf) {
    const auto shard = ShardName::parse(checkpoint.path.filename().string());
    if (!shard || !checkpoint.config.contains("split.count")) return {checkpoint.path};
    while (files.size() < shard->count) files.push_back(checkpoint.path.parent_path() / shard->of_shard(files.size()));
    return files;
  }
  for (const fs::path& file : list_folder(checkpoint.path)) {
    const std::string name = file.filename().string(), type = file.extension().string();
    const bool is_read =
        type == ".safetensors" || type == ".json" || type == ".jinja" || type == ".model" || name.starts_with("shard_");
    if (is_read && is_regular_file(file) && !name.starts_with('.') && !name.ends_with(".receipt.json"))
      files.push_back(file);
  }
  return files;
}

Json make_receipt(Json source, Json recipe, std::span<const PlannedTensor> tensors, const WrittenGguf& written) {
  Json header = Json::array(), stored = Json::array();
  for (const FilePart& part : written.header) header.push_back(entry_of(part));
  for (const auto& [tensor, sources, transforms] : tensors) {
    stored.push_back(entry_of(written.tensors[stored.size()], {{"name", tensor.name},
                                                               {"type", tensor.type_name},
                                                               {"shape", tensor.shape},
                                                               {"sources", sources},
                                                               {"transforms", transforms}}));
  }
  Json receipt = {{"format", kFormat}, {"source", std::move(source)}, {"recipe", std::move(recipe)}};
  receipt.update({{"header", std::move(header)}, {"tensors", std::move(stored)}});
  receipt["file"] = {{"size", written.whole.size}, {"sha256", written.whole.sha256}};
  std::string link(kFormat);
  each_link(receipt, [&](const std::string& /*place*/, Json& entry) { entry["link"] = link = next_link(link, entry); });
  return receipt;
}

std::string receipt_text(const Json& receipt) {
  const auto lines = [&](const char* list) {
    return joined(receipt.at(list) | std::views::transform(json_text), ",\n    ");
  };
  return formatted(
      "{{\n  \"format\": \"{}\",\n  \"source\": {},\n  \"recipe\": {},\n  \"header\": [\n    {}\n  ],\n"
      "  \"tensors\": [\n    {}\n  ],\n  \"file\": {}\n}}\n",
      kFormat, json_text(receipt.at("source")), json_text(receipt.at("recipe")), lines("header"), lines("tensors"),
      json_text(receipt.at("file")));
}

CheckedReceipt check_receipt(const fs::path& model, int threads) {
  const fs::path lineage = model.string() + ".tensor-conversion.json";
  Claims claims;
  if (exists(receipt_path(model))) {
    read_receipt(receipt_path(model), [&](const std::string& text, const Json& receipt) {
      (receipt.contains("schema_version") ? read_hf2q_receipt : read_ours)(text, receipt, claims);
    });
  }
  if ((claims.wholes.empty() || !claims.checked.is_ours) && exists(lineage)) {
    read_receipt(lineage,
                 [&](const std::string& /*text*/, const Json& receipt) { read_hf2q_lineage(receipt, claims); });
  }
  if (claims.wholes.empty()) fail(Error::Kind::kNotFound, "there is no receipt {}", receipt_path(model).string());
  check_file(*open_model_file(model), claims.parts, claims.wholes.back(), threads);
  claims.checked.sha256 = claims.wholes.back().sha256;
  if (claims.wholes.front().sha256 != claims.checked.sha256)
    fail("the two receipts of {} differ in its hash", model.string());
  return claims.checked;
}

void require_same_output(const Json& receipt, const WrittenGguf& again) {
  std::map<std::string, std::string> hashes;
  for (const FilePart& part : again.header) hashes["the " + part.name] = part.sha256;
  for (const FilePart& part : again.tensors) hashes["tensor " + part.name] = part.sha256;
  for (const FilePart& part : parts_of(receipt) | std::views::drop(1)) {
    if (hashes[part.name] != part.sha256) fail("converting the source again gives other bytes for {}", part.name);
  }
  if (receipt["file"]["sha256"] != again.whole.sha256) fail("converting the source again gives other keys or tensors");
}

}  // namespace ingot
