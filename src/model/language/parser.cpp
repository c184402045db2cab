// Recursive descent over the words of a document, with Python's precedences.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "model/language/lexer.h"
#include "model/language/syntax.h"

namespace ingot::language {
namespace {

using Kind = Syntax::Kind;

enum Level { kOr, kAnd, kNot, kComparison, kDefault, kSum, kProduct, kSign, kPower };

constexpr auto kBinaryLevels = std::to_array<std::pair<std::string_view, Level>>({
    {"or", kOr},
    {"and", kAnd},
    {"==", kComparison},
    {"!=", kComparison},
    {"<", kComparison},
    {"<=", kComparison},
    {">", kComparison},
    {">=", kComparison},
    {"in", kComparison},
    {"not", kComparison},
    {"??", kDefault},
    {"+", kSum},
    {"-", kSum},
    {"*", kProduct},
    {"/", kProduct},
    {"//", kProduct},
    {"%", kProduct},
    {"**", kPower},
});

class Parser {
 public:
  Parser(std::string_view text, std::string_view file) : words_(read_words(text, file)), document_{std::string(file)} {}

  Document parse() && {
    while (next().kind != Word::Kind::kEnd) {
      if (accept("match")) {
        matches();
      } else {
        document_.body.children.push_back(statement());
      }
    }
    return std::move(document_);
  }

 private:
  void matches() {
    do {
      const std::string field = take(Word::Kind::kName, "model_type or gguf");
      do {
        document_.matches.push_back({field, take(Word::Kind::kString, "a string")});
      } while (next().kind == Word::Kind::kString);
    } while (accept(","));
    take(Word::Kind::kNewline, "the end of the line");
  }

  Syntax statement() {
    if (accept("if")) return conditional();
    if (accept("for")) {
      Syntax loop = loop_header();
      return with(std::move(loop), block());
    }
    if (accept("def")) return function();
    Syntax simple = simple_statement();
    take(Word::Kind::kNewline, "the end of the line");
    return simple;
  }

  Syntax simple_statement() {
    if (accept("use")) return make(Kind::kUse, take(Word::Kind::kName, "a document's name"));
    if (accept("return")) return with(make(Kind::kReturn), expressions());
    Syntax left = expressions();
    if (accept("=")) return with(with(make(Kind::kAssign), target(std::move(left))), expressions());
    for (const std::string symbol : {"+", "-", "*"}) {
      if (!accept(symbol + "=")) continue;
      Syntax value = with(with(make(Kind::kBinary, symbol), left), expression());
      return with(with(make(Kind::kAssign), target(std::move(left))), std::move(value));
    }
    if (left.kind != Kind::kCall) expected("an assignment or a call");
    return left;
  }

  Syntax conditional() {
    const Nesting nesting(*this);
    Syntax choice = with(make(Kind::kIf), expression());
    choice = with(std::move(choice), block());
    if (accept("elif")) return with(std::move(choice), conditional());
    return accept("else") ? with(std::move(choice), block()) : choice;
  }

  Syntax loop_header() {
    Syntax loop = with(make(Kind::kFor), target(several([&] { return atom(); })));
    expect("in");
    return with(std::move(loop), binary(kOr));
  }

  Syntax function() {
    Syntax definition = make(Kind::kFunction, take(Word::Kind::kName, "a function's name"));
    expect("(");
    until(")", [&] {
      Syntax parameter = make(Kind::kNamed, take(Word::Kind::kName, "a parameter"));
      add(definition, accept("=") ? with(parameter, expression()) : parameter);
    });
    return with(std::move(definition), block());
  }

  Syntax block() {
    const Nesting nesting(*this);
    expect(":");
    take(Word::Kind::kNewline, "the end of the line");
    take(Word::Kind::kIndent, "an indented line");
    Syntax statements = make(Kind::kBlock);
    while (next().kind != Word::Kind::kDedent) add(statements, statement());
    ++at_;
    return statements;
  }

  Syntax target(Syntax syntax) const {
    const auto is_name = [](const Syntax& part) { return part.kind == Kind::kName; };
    if (is_name(syntax) || (syntax.kind == Kind::kList && std::ranges::all_of(syntax.children, is_name))) return syntax;
    fail("{}:{}: only names can be assigned to", document_.file, syntax.line);
  }

  Syntax expressions() {
    return several([&] { return expression(); });
  }

  Syntax expression() {
    const Nesting nesting(*this);
    Syntax value = binary(kOr);
    if (!accept("if")) return value;
    Syntax choice = with(with(make(Kind::kChoice), std::move(value)), binary(kOr));
    expect("else");
    return with(std::move(choice), expression());
  }

  // Operators at `lowest` or above.
  Syntax binary(int lowest) {
    const Nesting nesting(*this);
    Syntax left = unary();
    while (next().kind == Word::Kind::kSymbol) {
      const auto found = std::ranges::find(kBinaryLevels, next().text, [](const auto& entry) { return entry.first; });
      if (found == kBinaryLevels.end() || found->second < lowest) break;
      ++at_;
      if (found->first == "not") expect("in");
      Syntax operation = with(make(Kind::kBinary, found->first == "not" ? "not in" : found->first), std::move(left));
      left = with(std::move(operation), binary(found->second == kPower ? kSign : found->second + 1));
    }
    return left;
  }

  Syntax unary() {
    if (accept("not")) return with(make(Kind::kUnary, "not"), binary(kNot));
    if (accept("-")) return with(make(Kind::kUnary, "-"), binary(kSign));
    Syntax value = atom();
    while (true) {
      if (accept(".")) {
        value = with(make(Kind::kMember, take(Word::Kind::kName, "a name")), std::move(value));
      } else if (accept("[")) {
        value = with(with(make(Kind::kIndex), std::move(value)), expression());
        expect("]");
      } else if (accept("(")) {
        value = with(make(Kind::kCall), std::move(value));
        until(")", [&] { add(value, argument()); });
      } else {
        return value;
      }
    }
  }

  Syntax argument() {
    Syntax value = expression();
    return value.kind == Kind::kName && accept("=") ? with(make(Kind::kNamed, value.text), expression()) : value;
  }

  Syntax atom() {
    if (next().kind == Word::Kind::kName) return make(Kind::kName, words_[at_++].text);
    if (next().kind == Word::Kind::kString) return make(Kind::kString, words_[at_++].text);
    if (next().kind == Word::Kind::kNumber) return number();
    if (accept("true") || accept("false") || accept("none")) return make(Kind::kKeyword, words_[at_ - 1].text);
    if (accept("[")) return list();
    if (accept("{")) return dictionary();
    if (!accept("(")) expected("a value");
    Syntax inner = expression();
    expect(")");
    return inner;
  }

  Syntax number() {
    const std::optional<double> value = parse_number<double>(next().text);
    if (!value) expected("a number");
    ++at_;
    Syntax literal = make(Kind::kNumber);
    literal.number = *value;
    return literal;
  }

  Syntax list() {
    Syntax items = make(Kind::kList);
    until("]", [&] {
      if (items.kind == Kind::kComprehension) expected("']'");
      add(items, expression());
      if (items.children.size() > 1 || next().text != "for") return;
      items.kind = Kind::kComprehension;
      while (accept("for")) {
        if (items.children.size() > kMaxSyntaxDepth) too_deep();
        add(items, loop_header());
        if (accept("if")) add(items, with(make(Kind::kIf), binary(kOr)));
      }
    });
    return items;
  }

  Syntax dictionary() {
    Syntax entries = make(Kind::kDictionary);
    until("}", [&] {
      add(entries, expression());
      expect(":");
      add(entries, expression());
    });
    return entries;
  }

  // One item, or with commas, a list of them.
  template <typename ReadItem>
  Syntax several(const ReadItem& read_item) {
    Syntax items = with(make(Kind::kList), read_item());
    while (accept(",")) add(items, read_item());
    return items.children.size() == 1 ? std::move(items.children[0]) : std::move(items);
  }

  template <typename ReadItem>
  void until(std::string_view closing, const ReadItem& read_item) {
    while (!accept(closing)) {
      read_item();
      if (!accept(",")) return expect(closing);
    }
  }

  Syntax make(Kind kind, std::string_view text = "") const {
    return {.kind = kind, .line = words_[at_ > 0 ? at_ - 1 : 0].line, .text = std::string(text)};
  }

  void add(Syntax& parent, Syntax child) const {
    parent.line = std::min(parent.line, child.line);
    parent.depth = std::max(parent.depth, child.depth + 1);
    if (parent.depth > kMaxSyntaxDepth) too_deep();
    parent.children.push_back(std::move(child));
  }

  Syntax with(Syntax parent, Syntax child) const {
    add(parent, std::move(child));
    return parent;
  }

  const Word& next() const { return words_[at_]; }

  bool accept(std::string_view symbol) {
    if (next().kind != Word::Kind::kSymbol || next().text != symbol) return false;
    ++at_;
    return true;
  }

  void expect(std::string_view symbol) {
    if (!accept(symbol)) expected(formatted("'{}'", symbol));
  }

  std::string take(Word::Kind kind, std::string_view what) {
    if (next().kind != kind) expected(what);
    return words_[at_++].text;
  }

  [[noreturn]] void expected(std::string_view what) const {
    const std::string_view quote = next().kind < Word::Kind::kNewline ? "'" : "";
    fail("{}:{}: expected {}, but found {}{}{}", document_.file, next().line, what, quote, next().text, quote);
  }

  [[noreturn]] void too_deep() const {
    fail("{}:{}: nested more than {} deep", document_.file, next().line, kMaxSyntaxDepth);
  }

  struct Nesting {
    explicit Nesting(Parser& parser) : depth(parser.depth_) {
      if (++depth > kMaxSyntaxDepth) parser.too_deep();
    }
    ~Nesting() { --depth; }
    int& depth;
  };

  std::vector<Word> words_;
  size_t at_ = 0;
  int depth_ = 0;
  Document document_;
};

}  // namespace

Document parse_document(std::string_view text, std::string_view file) {
  if (text.size() > kMaxDocumentBytes)
    fail("{} is larger than the limit of {}", file, formatted_bytes(kMaxDocumentBytes));
  return Parser(text, file).parse();
}

}  // namespace ingot::language
