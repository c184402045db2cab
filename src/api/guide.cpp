#include "api/guide.h"

#include <algorithm>
#include <limits>

#include "base/error.h"

namespace ingot {
namespace {

using Part = OutputSyntax::Part;

bool has_strict_tool(const OutputSyntax& syntax) {
  return syntax.calls != nullptr && std::ranges::any_of(*syntax.tools, &Tool::strict);
}

Grammar arguments_grammar(const Tool& tool, bool by_schema) {
  Json schema = by_schema && tool.parameters.is_object() ? tool.parameters : Json::object();
  schema["type"] = "object";
  return within("the parameters of the tool " + tool.name, [&] { return Grammar::from_json_schema(schema); });
}

}  // namespace

bool Guidance::applies_to(const OutputSyntax& syntax) const {
  const bool reasons = syntax.may_reason || syntax.start == Part::kReasoning;
  return answer || (reasoning_budget && reasons) || syntax.must_call || has_strict_tool(syntax);
}

Guide::Guide(Tokenizer tokenizer, OutputSyntax syntax, const Guidance& guidance)
    : tokenizer_(std::move(tokenizer)),
      syntax_(std::move(syntax)),
      tokens_(guidance.tokens()),
      budget_(guidance.reasoning_budget),
      part_(syntax_.start) {
  if (syntax_.guided && syntax_.reasoning != nullptr && part_ == Part::kText) {
    fail("a message that is being continued cannot be held to a format or a tool_choice");
  }
  std::vector<Grammar> replies;
  if (syntax_.calls != nullptr && (syntax_.guided || has_strict_tool(syntax_))) {
    for (const Tool& tool : *syntax_.tools)
      arguments_.push_back(arguments_grammar(tool, tool.strict || syntax_.must_call));
    replies.push_back(*one_call(""));
  }
  if (guidance.answer && !syntax_.must_call) {
    const std::string_view lead = syntax_.reasoning != nullptr ? syntax_.reasoning->answer_lead : "";
    replies.push_back(Grammar::sequence({spelled(lead), *guidance.answer}));
  }
  if (replies.empty()) return;
  const Grammar reply = Grammar::choice(replies);
  hold_to(reply);  // so that it is refused now, if it ever would be
  if (syntax_.guided) reply_ = reply;
  if (!syntax_.guided || part_ == Part::kReasoning) {
    constraint_.reset();
  } else if (syntax_.may_reason) {
    hold_to(Grammar::choice({spelled(syntax_.reasoning->open), reply}));
  }
}

// Markers may hold control tokens, which a grammar's text never matches.
Grammar Guide::spelled(std::string_view text) const {
  std::vector<Grammar> parts;
  for (const Token token : tokenizer_.encode(text, {.add_special = false})) {
    const std::string_view spelling = tokenizer_.token_bytes(token);
    const size_t at = tokenizer_.is_control(token) ? text.find(spelling) : std::string_view::npos;
    if (at == std::string_view::npos) continue;
    parts.push_back(Grammar::literal(text.substr(0, at)));
    parts.push_back(Grammar::control(token));
    text.remove_prefix(at + spelling.size());
  }
  parts.push_back(Grammar::literal(text));
  return Grammar::sequence(parts);
}

// The rest of a call, of which `begun` has been written from its trigger on. Nothing, if no call begins so.
std::optional<Grammar> Guide::one_call(std::string_view begun) const {
  const CallFormat& format = *syntax_.calls;
  std::vector<Grammar> calls;
  for (size_t i = 0; i < arguments_.size(); ++i) {
    std::string header = format.header((*syntax_.tools)[i].name);
    if (!begun.empty()) header.erase(0, header.find(format.trigger));
    if (header.starts_with(begun))
      calls.push_back(Grammar::sequence({spelled(header.substr(begun.size())), arguments_[i]}));
  }
  if (calls.empty()) return std::nullopt;
  return Grammar::sequence({Grammar::choice(calls), spelled(format.footer())});
}

void Guide::mask(std::span<float> logits) {
  if (part_ == Part::kReasoning && budget_ && *budget_ <= 0 && !constraint_) hold_to(spelled(syntax_.reasoning->close));
  if (constraint_) return constraint_->mask(logits);
  if (arguments_.empty() && !reply_) return;
  if (part_ != Part::kReasoning) return;
  // Ending here would give no answer, or a call that nothing had checked.
  for (const Token token : tokenizer_.end_tokens()) {
    if (token < logits.size()) logits[token] = -std::numeric_limits<float>::infinity();
  }
}

void Guide::accept(Token token, const OutputParser& parser) {
  if (constraint_) constraint_->accept(token);
  if (part_ == Part::kReasoning && budget_) --*budget_;
  if (parser.part() != part_) enter(parser.part(), parser.calls_so_far());
}

void Guide::enter(Part part, std::string_view calls_so_far) {
  const bool reasoning_ended = std::exchange(part_, part) == Part::kReasoning;
  if (reasoning_ended || part == Part::kReasoning) constraint_.reset();
  if (reasoning_ended && reply_) hold_to(Grammar::sequence({spelled(syntax_.reasoning->after), *reply_}));
  if (part != Part::kCalls || constraint_ || arguments_.empty()) return;
  const std::optional<Grammar> rest = one_call(calls_so_far);
  if (rest) return hold_to(*rest);
  if (!syntax_.calls->unmarked)
    fail(Error::Kind::kSystem, "the model began a call that cannot be held to a strict tool");
}

}  // namespace ingot
