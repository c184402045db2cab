// A libFuzzer target for each parser, which run.py picks and seeds. Any input must be read, or be an Error.
//
// INGOT_FUZZ_TARGET names the target. For a parser of files, each input is written to INGOT_FUZZ_FILE, which is one
// file of the model at INGOT_FUZZ_MODEL.
#include <cassert>
#include <cstdlib>
#include <fstream>
#include <random>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "convert/receipt.h"
#include "engine/cold_store.h"
#include "model/blueprint.h"
#include "text/chat/chat_format.h"
#include "text/grammar/automaton.h"
#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t capacity);

namespace ingot {
namespace {

std::filesystem::path model_with(std::string_view input) {
  std::ofstream(std::getenv("INGOT_FUZZ_FILE"), std::ios::binary) << input;
  return std::getenv("INGOT_FUZZ_MODEL");
}

Tool a_tool() {
  return {"f", "Does.", parse_json(R"({"properties": {"a": {"type": "string"}, "b": {"type": "integer"}}})", "a tool")};
}

void load_model(std::string_view input) {
  const Checkpoint checkpoint = open_checkpoint(model_with(input));
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (tensor.type != nullptr) tensor.floats();
  }
  compile_blueprint(checkpoint);
}

void run_architecture(std::string_view input) {
  static const Checkpoint kCheckpoint = open_checkpoint(std::getenv("INGOT_FUZZ_MODEL"));
  model_with(input);
  compile_blueprint(kCheckpoint, std::getenv("INGOT_FUZZ_FILE"));
}

void load_tokenizer(std::string_view input) {
  const Tokenizer tokenizer(open_checkpoint(model_with(input), Checkpoint::Parts::kNoWeights));
  constexpr std::string_view kText = "  It's 3333 Größe,\r\n\t炉 🦙 e\u0301<s> ";
  tokenizer.decode(tokenizer.encode(kText));
  tokenizer.encode_pair(kText, kText);
}

void render_template(std::string_view input) {
  const Chat chat{
      .messages = {{"system", "S"}, {"user", "é?"}, {"assistant", "", "Hm", {{"f", "{}", "c"}}}, {"tool", "1"}},
      .tools = {a_tool()}};
  ChatFormat(ChatTemplate::from_source(input, "a template")).prompt(chat);
}

// The input says which bits of a stored block's file to flip, and how long the file is.
void read_block(std::string_view input) {
  const std::filesystem::path folder = std::getenv("INGOT_FUZZ_MODEL");
  const ColdStore::Key key(64, 'a');
  const ColdStore::Options options{.folder = folder, .disk_bytes = 1 << 20, .queue_bytes = 1 << 20};
  const auto block = std::make_shared<const std::string>("keys and values");
  static const std::string kStored = [&] {
    std::filesystem::remove(folder / (key + ".block"));
    ColdStore(options).keep(key, {}, false, [&] { return ColdStore::Block(block); });
    return read_text_file(folder / (key + ".block"));
  }();
  std::string damaged(input);
  for (size_t i = 0; i < std::min(damaged.size(), kStored.size()); ++i) damaged[i] ^= kStored[i];
  std::ofstream(folder / (key + ".block"), std::ios::binary) << damaged;
  const ColdStore::Block read = ColdStore(options).get(key, block->size());
  assert(read == nullptr || *read == *block);
}

// Takes the first byte that is allowed, from a place that moves.
void walk(const Grammar& given) {
  constexpr int kSteps = 24;
  grammar::Automaton automaton(*given.form());
  grammar::State state = automaton.start();
  for (int step = 0, tried = 0, byte = '"'; step < kSteps && tried < 256; byte += 37, ++tried) {
    const grammar::State next = automaton.next(state, byte % 256);
    if (next == grammar::Automaton::kDead) continue;
    automaton.can_end(state = next);
    ++step;
    tried = 0;
  }
}

// The input is what a template shows of a format, a newline, and a reply. How that is cut must change nothing.
void parse_reply(std::string_view input) {
  require_utf8(input);
  const std::string_view signs = input.substr(0, input.find('\n')), text = input.substr(signs.size());
  const OutputSyntax syntax{.start = OutputSyntax::Part::kOpening,
                            .reasoning = find_reasoning_format(signs),
                            .calls = find_call_format(signs),
                            .tools = std::make_shared<std::vector<Tool>>(1, a_tool())};
  OutputParser at_once(syntax, {"stop"}), in_pieces(syntax, {"stop"});
  Reply whole = at_once.push(text), pieces;
  whole.append(at_once.finish());
  for (size_t at = 0; at < text.size(); at += utf8_length(text[at]))
    pieces.append(in_pieces.push(text.substr(at, utf8_length(text[at]))));
  pieces.append(in_pieces.finish());
  assert(whole == pieces);
}

const std::map<std::string_view, void (*)(std::string_view)> kTargets = {
    {"model", load_model},
    {"config", [](std::string_view input) { compile_blueprint(open_checkpoint(model_with(input))); }},
    {"receipt", [](std::string_view input) { check_receipt(model_with(input), 1); }},
    {"block", read_block},
    {"architecture", run_architecture},
    {"tokenizer", load_tokenizer},
    {"template", render_template},
    {"schema", [](std::string_view input) { walk(Grammar::from_json_schema(parse_json(input, "a schema"))); }},
    {"regex", [](std::string_view input) { walk(Grammar::from_regex(input)); }},
    {"gbnf", [](std::string_view input) { walk(Grammar::from_gbnf(input)); }},
    {"reply", parse_reply},
};

void list_values(Json& value, std::vector<Json*>& values) {
  values.push_back(&value);
  if (!value.is_structured()) return;
  for (Json& part : value) list_values(part, values);
}

// A change of bytes nearly always breaks JSON's syntax, and then tests nothing behind it.
std::string mutated_json(Json root, std::mt19937& random) {
  static const Json kOdd = Json::parse(R"([null, true, 0, -1, 1, 2, 3, 0.5, 1e300, 65536, 2147483647, 2147483648,
      -9223372036854775808, 9223372036854775807, 18446744073709551615, "", "a", [], [0], [[]], {}])");
  std::vector<Json*> values;
  list_values(root, values);
  Json& value = *values[random() % values.size()];
  const unsigned way = random() % 4;
  if (way == 0) {
    value = Json(*values[random() % values.size()]);
  } else if (way > 1 && value.is_string()) {
    std::string& text = value.get_ref<std::string&>();
    const size_t size = text.size();
    text.resize(size + 16);
    text.resize(LLVMFuzzerMutate(text.data(), size, text.size()));
  } else if (way > 1 && value.is_structured() && !value.empty()) {
    value.erase(std::next(value.begin(), random() % value.size()));
  } else {
    value = kOdd[random() % kOdd.size()];
  }
  return json_text(root);
}

}  // namespace
}  // namespace ingot

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t capacity, unsigned seed) {
  std::mt19937 random(seed);
  const ingot::Json json = ingot::Json::parse(data, data + size, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object() || random() % 8 == 0) return LLVMFuzzerMutate(data, size, capacity);
  return ingot::mutated_json(json, random).copy(data, capacity);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const auto kTarget = ingot::kTargets.at(std::getenv("INGOT_FUZZ_TARGET"));
  try {
    kTarget({data, size});
  } catch (const ingot::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
