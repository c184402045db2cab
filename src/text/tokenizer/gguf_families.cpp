// The names are llama.cpp's. The patterns and NFC are those of each family's own tokenizer.json.
#include "text/tokenizer/gguf_families.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizer/pre_tokenizers.h"

namespace ingot::tokenizer {
namespace {

#define CONTRACTION R"((?i:'s|'t|'re|'ve|'m|'ll|'d))"
#define LEAD R"([^\r\n\p{L}\p{N}]?)"
#define UPPER R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])"
#define LOWER R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])"
#define SYMBOLS R"( ?[^\s\p{L}\p{N}]+)"
#define SPACES R"(\s*[\r\n]+|\s+(?!\S)|\s+)"

constexpr std::string_view kLlama3 = CONTRACTION "|" LEAD R"(\p{L}+|\p{N}{1,3}|)" SYMBOLS R"([\r\n]*|)" SPACES;
constexpr std::string_view kQwen2 = CONTRACTION "|" LEAD R"(\p{L}+|\p{N}|)" SYMBOLS R"([\r\n]*|)" SPACES;
constexpr std::string_view kQwen35 =
    CONTRACTION "|" LEAD R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|)" SPACES;
constexpr std::string_view kTekken =
    LEAD UPPER "*" LOWER "+|" LEAD UPPER "+" LOWER R"(*|\p{N}|)" SYMBOLS R"([\r\n/]*|)" SPACES;
constexpr std::string_view kGpt4o = LEAD UPPER "*" LOWER "+" CONTRACTION "?|" LEAD UPPER "+" LOWER "*" CONTRACTION
                                               R"(?|\p{N}{1,3}|)" SYMBOLS R"([\r\n/]*|)" SPACES;
constexpr std::string_view kBailing =
    CONTRACTION "|" LEAD R"(\p{L}+|\p{N}|)" SYMBOLS R"([\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+)";
constexpr std::string_view kSeedCoder = CONTRACTION "|" LEAD R"(\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|)" SPACES;
constexpr std::string_view kDeepSeek3 =
    R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|)" SPACES;
constexpr std::string_view kBloom = R"( ?[^(\s|.,!?…。，、।۔،)]+)";

const GgufFamily kFamilies[] = {
    {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "midm-2.0", "lfm2"},
     .patterns = {kLlama3},
     .whole_words = true,
     .adds_bos = true},
    {.names = {"dbrx", "smaug-bpe"}, .patterns = {kLlama3}},
    {.names = {"glm4", "glm5", "chatglm-bpe"}, .patterns = {kLlama3}, .whole_words = true},
    {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {kQwen2}, .nfc = true},
    {.names = {"qwen35"}, .patterns = {kQwen35}, .nfc = true},
    {.names = {"stablelm2", "hunyuan", "solar-open", "grok-2", "megrez", "kormo"}, .patterns = {kQwen2}},
    {.names = {"gpt-2", "phi-2", "jais", "trillion", "granite-docling", "exaone4", "mellum", "gigachat", "a.x-4.0"},
     .patterns = {kGpt2Words}},
    {.names = {"olmo", "mpt"}, .patterns = {kGpt2Words}, .nfc = true},
    {.names = {"roberta-bpe", "jina-v2-code", "jina-v2-de", "jina-v2-es"},
     .patterns = {kGpt2Words},
     .roberta_layout = true},
    {.names = {"smollm", "starcoder", "refact", "codeshell", "exaone", "minerva-7b"}, .patterns = {kDigit, kGpt2Words}},
    {.names = {"command-r"}, .patterns = {kDigit, kGpt2Words}, .nfc = true},
    {.names = {"falcon"}, .patterns = {R"([\p{P}$+<=>^`|~]+)", kGpt2Words, "[0-9][0-9][0-9]"}},
    {.names = {"deepseek-coder"},
     .patterns = {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)", kDigit}},
    {.names = {"deepseek-v3", "hunyuan-dense"},
     .patterns = {R"(\p{N}{1,3})", R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)", kDeepSeek3}},
    {.names = {"tekken", "pixtral"}, .patterns = {kTekken}, .whole_words = true, .adds_bos = true},
    {.names = {"gpt-4o", "llama4", "minimax-m2", "kanana2"}, .patterns = {kGpt4o}},
    {.names = {"bailingmoe", "bailingmoe2", "llada-moe"}, .patterns = {kBailing}},
    {.names = {"seed-coder"}, .patterns = {kSeedCoder}},
    {.names = {"bloom", "poro-chat", "gpt3-finnish"}, .patterns = {kBloom}},
    {.names = {"viking"}, .patterns = {kBloom, kDigit}},
};

}  // namespace

std::span<const GgufFamily> gguf_families() { return kFamilies; }

const GgufFamily& gguf_family(std::string_view name) {
  for (const GgufFamily& family : kFamilies) {
    if (std::ranges::find(family.names, name) != family.names.end()) return family;
  }
  fail("tokenizer.ggml.pre \"{}\" is not supported", name);
}

}  // namespace ingot::tokenizer
