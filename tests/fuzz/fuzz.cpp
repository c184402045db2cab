// A libFuzzer target for each parser, which run.py picks and seeds. Any input must be read, or be an Error.
//
// INGOT_FUZZ_TARGET names the target. For a parser of files, each input is written to INGOT_FUZZ_FILE, which is one
// file of the model at INGOT_FUZZ_MODEL.
#include <cassert>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <random>

#include <sys/time.h>

#include "base/error.h"
#include "base/sha256.h"
#include "checkpoint/checkpoint.h"
#include "convert/receipt.h"
#include "engine/cold_store.h"
#include "model/blueprint.h"
#include "model/functions/functions.h"
#include "model/keramos/keramos.h"
#include "text/chat/output_parser.h"
#include "text/grammar/automaton.h"
#include "text/grammar/grammar.h"
#include "text/jinja/budget.h"
#include "text/jinja/template.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t capacity);

namespace ingot {
namespace {

// The real limits allow minutes of work under the sanitizers, so most of each is spent in advance.
constexpr int64_t kStepsLeft = 100'000;

std::filesystem::path model_with(std::string_view input) {
  std::ofstream(std::getenv("INGOT_FUZZ_FILE"), std::ios::binary) << input;
  return std::getenv("INGOT_FUZZ_MODEL");
}

Tool a_tool() {
  return {"f", "Does.", parse_json(R"({"properties": {"a": {"type": "string"}, "b": {"type": "integer"}}})", "a tool")};
}

void compile(const Checkpoint& checkpoint, const std::optional<std::filesystem::path>& architecture = {}) {
  if (keramos::compile(checkpoint, architecture)) return;
  const auto spend = [](language::Interpreter& interpreter) { interpreter.charge(language::kMaxSteps - kStepsLeft); };
  language::run_family_document(checkpoint, architecture, Role::kAlone, {.before = spend});
}

void load_model(std::string_view file) {
  const Checkpoint checkpoint = open_checkpoint(model_with(file));
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (tensor.type != nullptr) tensor.floats();
  }
  compile(checkpoint);
}

// Inputs are headers alone, so that no mutation is spent on weights.
void load_header(std::string header) {
  static const std::string kWeights = [] {
    std::string bytes(1 << 15, '\0');
    std::ranges::generate(bytes, [random = std::mt19937()]() mutable { return random() % 61; });
    return bytes;
  }();
  load_model(header += kWeights);
}

// The input is a header, whose member `config` is moved to config.json. Tensors without offsets are laid end to end.
void load_safetensors(std::string_view input) {
  std::string text(input), config = "{}";
  try {
    Json header = parse_json(input, "a header");
    config = json_text(header.at("config"));
    header.erase("config");
    for (uint64_t end = 0; Json& entry : header) {
      if (!entry.contains("shape")) continue;
      const std::string type = entry.at("dtype");
      uint64_t bytes = type.ends_with("32") ? 4 : type.ends_with("16") ? 2 : 1;
      for (const Json& size : entry["shape"]) bytes *= size.is_number_integer() ? size.get<uint64_t>() : 1;
      entry.emplace("data_offsets", Json::array({end, end + bytes}));
      end += bytes;
    }
    text = json_text(header);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it goes in as it is
  }
  std::ofstream(std::filesystem::path(std::getenv("INGOT_FUZZ_MODEL")) / "config.json") << config;
  const uint64_t length = text.size();
  load_header(std::string(reinterpret_cast<const char*>(&length), sizeof length) + text);
}

void run_architecture(std::string_view input) {
  static const Checkpoint kCheckpoint = open_checkpoint(std::getenv("INGOT_FUZZ_MODEL"));
  model_with(input);
  compile(kCheckpoint, std::getenv("INGOT_FUZZ_FILE"));
}

// Any change breaks the chain, and so hides all that is checked after it. Most inputs have theirs mended.
void read_receipt(std::string_view input) {
  std::string text(input);
  try {
    Json receipt = parse_json(input, "a receipt");
    std::string link = receipt.at("format");
    for (const std::string part : {"source", "recipe", "header", "tensors", "file"}) {
      Json& value = receipt.at(part);
      for (Json& entry : value.is_array() ? std::span(value.get_ref<Json::array_t&>()) : std::span(&value, 1)) {
        entry.erase("link");
        link = sha256(link += json_text(entry));
        entry["link"] = link;
      }
    }
    if (input.size() % 4 != 0) text = receipt_text(receipt);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it goes in as it is
  }
  check_receipt(model_with(text), 1);
}

void load_tokenizer(std::string_view input) {
  const Tokenizer tokenizer(open_checkpoint(model_with(input), Checkpoint::Parts::kNoWeights));
  constexpr std::string_view kText = "  It's 3333 Größe,\r\n\t炉 🦙 e\u0301<s> ";
  tokenizer.decode(tokenizer.encode(kText));
  tokenizer.encode_pair(kText, kText);
}

void render_template(std::string_view input) {
  jinja::Template(input).render([] {
    jinja::allow_steps(kStepsLeft - jinja::kMaxSteps);
    const jinja::Value message = jinja::Members{{"role", "user"}, {"content", MarkedText{"é? <a>", {{0, 3}}}}};
    return jinja::Members{{"messages", jinja::Items{message, message}}, {"add_generation_prompt", true}};
  });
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
    {"gguf", [](std::string_view input) { load_header(std::string(input)); }},
    {"safetensors", load_safetensors},
    {"config", [](std::string_view input) { compile(open_checkpoint(model_with(input))); }},
    {"receipt", read_receipt},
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

// From the dictionary, whose lines are in quotes.
std::string a_word(std::mt19937& random) {
  static const std::vector<std::string> kWords = [] {
    std::vector<std::string> words = {""};
    std::ifstream file("words");
    for (std::string line; std::getline(file, line);) words.push_back(line.substr(1, line.size() - 2));
    return words;
  }();
  return kWords[random() % kWords.size()];
}

// A change of bytes nearly always breaks JSON's syntax, and then tests nothing behind it.
std::string mutated_json(Json root, std::mt19937& random) {
  static const Json kOdd = Json::parse(R"([null, true, 0, -1, 1, 2, 3, 0.5, 1e300, 65536, 2147483647, 2147483648,
      -9223372036854775808, 9223372036854775807, 18446744073709551615, "", "a", [], [0], [[]], {}])");
  std::vector<Json*> values;
  list_values(root, values);
  Json& value = *values[random() % values.size()];
  const unsigned way = random() % 6;
  if (way > 3 && value.is_string()) {
    value = a_word(random);
  } else if (way > 3 && value.is_structured()) {
    Json part = random() % 2 == 0 ? *values[random() % values.size()] : kOdd[random() % kOdd.size()];
    (value.is_object() ? value[a_word(random)] : value.emplace_back()) = std::move(part);
  } else if (way == 0) {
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

// Time is the processor's, so that a busy machine changes nothing. libFuzzer ends a run on SIGUSR1.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  std::signal(SIGXCPU, [](int /*signal*/) { std::raise(SIGUSR1); });
  std::signal(SIGPROF, [](int /*signal*/) { std::abort(); });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const itimerval patience{.it_value = {.tv_sec = 30}};
  setitimer(ITIMER_PROF, &patience, nullptr);
  static const auto kTarget = ingot::kTargets.at(std::getenv("INGOT_FUZZ_TARGET"));
  try {
    kTarget({data, size});
  } catch (const ingot::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
