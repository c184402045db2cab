#include "checkpoint/gguf_names.h"

#include <algorithm>
#include <cctype>
#include <utility>
#include <vector>

#include "base/format.h"

namespace ingot {
namespace {

// The trellis types are Ingot's own, so their ids are far from those that GGML gives out.
constexpr std::pair<uint32_t, FileType> kGgmlTypes[] = {
    {0, {"F32", 1, 4}},           {1, {"F16", 1, 2}},           {2, {"Q4_0", 32, 18}},
    {3, {"Q4_1", 32, 20}},        {6, {"Q5_0", 32, 22}},        {7, {"Q5_1", 32, 24}},
    {8, {"Q8_0", 32, 34}},        {9, {"Q8_1", 32, 36}},        {10, {"Q2_K", 256, 84}},
    {11, {"Q3_K", 256, 110}},     {12, {"Q4_K", 256, 144}},     {13, {"Q5_K", 256, 176}},
    {14, {"Q6_K", 256, 210}},     {15, {"Q8_K", 256, 292}},     {16, {"IQ2_XXS", 256, 66}},
    {17, {"IQ2_XS", 256, 74}},    {18, {"IQ3_XXS", 256, 98}},   {19, {"IQ1_S", 256, 50}},
    {20, {"IQ4_NL", 32, 18}},     {21, {"IQ3_S", 256, 110}},    {22, {"IQ2_S", 256, 82}},
    {23, {"IQ4_XS", 256, 136}},   {24, {"I8", 1, 1}},           {25, {"I16", 1, 2}},
    {26, {"I32", 1, 4}},          {27, {"I64", 1, 8}},          {28, {"F64", 1, 8}},
    {29, {"IQ1_M", 256, 56}},     {30, {"BF16", 1, 2}},         {34, {"TQ1_0", 256, 54}},
    {35, {"TQ2_0", 256, 66}},     {39, {"MXFP4", 32, 17}},      {40, {"NVFP4", 64, 36}},
    {41, {"Q1_0", 128, 18}},      {1002, {"TRELLIS2", 64, 17}}, {1003, {"TRELLIS3", 64, 25}},
    {1004, {"TRELLIS4", 64, 33}},
};

// Of a file's name, without its folder or extension.
std::vector<std::string> words_of(std::string_view name) {
  name = name.substr(name.rfind('/') + 1);
  std::vector<std::string> words(1);
  for (const unsigned char c : name.substr(0, name.rfind('.'))) {
    c == '-' || c == '.' || c == '_' ? void(words.emplace_back()) : words.back().push_back(std::tolower(c));
  }
  return words;
}

}  // namespace

std::optional<FileType> ggml_type(uint32_t id) {
  for (const auto& [known, type] : kGgmlTypes) {
    if (known == id) return type;
  }
  return std::nullopt;
}

std::optional<uint32_t> ggml_type_id(std::string_view name) {
  for (const auto& [id, type] : kGgmlTypes) {
    if (type.name == name) return id;
  }
  return std::nullopt;
}

std::optional<ShardName> ShardName::parse(std::string_view name) {
  constexpr std::string_view kForm = "-#####-of-#####.gguf";
  if (name.size() < kForm.size()) return std::nullopt;
  const std::string_view ending = name.substr(name.size() - kForm.size());
  const auto fits = [](char form, char actual) {
    return form == '#' ? actual >= '0' && actual <= '9' : form == actual;
  };
  if (!std::ranges::equal(kForm, ending, fits)) return std::nullopt;
  return ShardName{.prefix = std::string(name.substr(0, name.size() - kForm.size())),
                   .count = std::stoi(std::string(ending.substr(kForm.find("of-") + 3)))};
}

std::string ShardName::of_shard(int index) const {
  return formatted("{}-{:05}-of-{:05}.gguf", prefix, index + 1, count);
}

bool is_projector(std::string_view name) {
  return name.ends_with(".gguf") && std::ranges::count(words_of(name), "mmproj") > 0;
}

std::optional<std::string> projector_for(std::string_view model, std::span<const std::string> names) {
  constexpr std::string_view kTypes[] = {"f16", "bf16", "f32", "q8"};  // the best first
  const std::vector<std::string> wanted = words_of(model);
  std::vector<std::tuple<int, int, std::string>> ranked;
  for (const std::string& name : names) {
    if (!is_projector(name)) continue;
    std::vector<std::string> words = words_of(name);
    const auto type = std::ranges::find_first_of(words, kTypes);
    const int rank = type == words.end() ? 0 : std::ranges::find(kTypes, *type) - kTypes;
    words.erase(type, words.end());
    std::erase_if(words, [](const std::string& word) { return word == "mmproj" || word == "model"; });
    const auto is_wanted = [&](const std::string& word) { return std::ranges::count(wanted, word) > 0; };
    if (std::ranges::all_of(words, is_wanted)) ranked.emplace_back(-std::ssize(words), rank, name);
  }
  return ranked.empty() ? std::nullopt : std::optional(std::get<2>(std::ranges::min(ranked)));
}

std::string first_shard_name(std::string_view name) {
  const auto shard = ShardName::parse(name);
  return shard ? shard->of_shard(0) : std::string(name);
}

}  // namespace ingot
