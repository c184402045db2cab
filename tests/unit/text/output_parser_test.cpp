#include "text/chat/output_parser.h"

#include <gtest/gtest.h>

#include "text/utf8.h"

namespace ingot {
namespace {

constexpr std::string_view kHermes = "<tool_call> tool_calls </think>";
constexpr std::string_view kQwenXml = "<tool_call> <function= <parameter= </think>";
constexpr std::string_view kHarmony = "<|channel|>analysis<|message|> <|channel|>commentary <|call|>";
constexpr std::string_view kLlama = R"(<|start_header_id|> {"name": function name, "parameters")";
constexpr std::string_view kGemma = "<|tool_call>call: <channel|>";

OutputSyntax syntax_of(std::string_view source) {
  const Json parameters = parse_json(R"({"$defs": {"Zip": {"type": "string"}}, "properties": {
      "zip": {"anyOf": [{"$ref": "#/$defs/Zip"}, {"type": "null"}]}, "days": {"type": "integer"}}})",
                                     "test");
  return {.start = OutputSyntax::Part::kOpening,
          .reasoning = find_reasoning_format(source),
          .calls = find_call_format(source),
          .tools = std::make_shared<std::vector<Tool>>(1, Tool{.name = "f", .parameters = parameters})};
}

// The same reply must come of the text whole, cut in two at each place, and a character at a time.
void expect_reply(std::string_view source, std::string_view text, const Reply& expected,
                  const std::vector<std::string>& stops = {}) {
  std::vector<std::vector<std::string_view>> cuttings(1);
  for (size_t at = 0; at < text.size(); at += utf8_length(text[at])) {
    cuttings.front().push_back(text.substr(at, utf8_length(text[at])));
    cuttings.push_back({text.substr(0, at), text.substr(at)});
  }
  for (const std::vector<std::string_view>& pieces : cuttings) {
    OutputParser parser(syntax_of(source), stops);
    Reply reply;
    for (const std::string_view piece : pieces) reply.append(parser.push(piece));
    reply.append(parser.finish());
    ASSERT_TRUE(reply == expected) << text << "\ncut after " << pieces.front().size() << " gave [" << reply.reasoning
                                   << "] [" << reply.text << "] "
                                   << (reply.calls.empty() ? "" : reply.calls.back().arguments);
  }
}

TEST(OutputParser, LeavesPlainTextAlone) {
  for (const char* text : {"", " \n", "  a < b é\n", "<thin", "say <think> and </think>", "a <tool_call> tag\n"}) {
    expect_reply(kHermes, text, {.text = text});
  }
}

TEST(OutputParser, SeparatesReasoning) {
  expect_reply(kHermes, "\n<think>\na b\n</think>\n\nc d", {"a b", "c d"});
  expect_reply(kHermes, "<think>cut </thi", {"cut </thi"});
  expect_reply(kGemma, "<|channel>thought\na<channel|>b", {"a", "b"});
}

TEST(OutputParser, StopsApplyToTheTextAlone) {
  expect_reply(kHermes, "alpha beta gamma", {.text = "alpha be"}, {"ta gam"});
  expect_reply(kHermes, "<think>Question: x</think>4", {"Question: x", "4"}, {"Question:"});
  expect_reply(kHermes, R"(<tool_call>{"name": "f"}</tool_call>)", {.calls = {{"f", "{}"}}}, {"name"});
  expect_reply(kHermes, R"(a. b<tool_call>{"name": "f"}</tool_call>)", {.text = "a"}, {"."});
}

TEST(OutputParser, ACallInUnclosedReasoningCountsAndADraftDoesNot) {
  const std::string call = R"(<tool_call>{"name": "f", "arguments": {}}</tool_call>)";
  expect_reply(kHermes, "<think>x" + call, {"x", "", {{"f", "{}"}}});
  expect_reply(kHermes, "<think>x " + call + " no</think>y", {"x " + call + " no", "y"});
}

TEST(OutputParser, ReadsCallsAmongText) {
  expect_reply(kHermes,
               R"(Use <tool_call> so: <tool_call>{"name": "f", "arguments": {"a": "</tool_call>}"}}</tool_call>)"
               "\n"
               R"(<tool_call>{"name": "g", "arguments": "{\"b\": 1}"}</tool_call> Done)",
               {"", "Use <tool_call> so: Done", {{"f", R"({"a":"</tool_call>}"})"}, {"g", R"({"b":1})"}}});
}

TEST(OutputParser, ACallThatIsCutShortIsText) {
  const char* json = R"(Hm <tool_call>{"name": "f", "arguments": {"a": )";
  expect_reply(kHermes, json, {.text = json});
  const char* xml = "<tool_call>\n<function=f>\n<parameter=days>\n1\n</parameter>\n";
  expect_reply(kQwenXml, xml, {.text = xml});
}

TEST(OutputParser, TheSchemaGivesUnquotedValuesTheirTypes) {
  const auto call = [](const std::string& zip) {
    return "<tool_call>\n<function=f>\n<parameter=zip>\n" + zip +
           "\n</parameter>\n<parameter=days>\n30\n</parameter>\n</function>\n</tool_call>";
  };
  expect_reply(kQwenXml, call("02134"), {.calls = {{"f", R"({"zip":"02134","days":30})"}}});
  expect_reply(kQwenXml, call("12345"), {.calls = {{"f", R"({"zip":"12345","days":30})"}}});
  expect_reply(kQwenXml, call("None"), {.calls = {{"f", R"({"zip":null,"days":30})"}}});
  expect_reply(kQwenXml, call(" a\n"), {.calls = {{"f", R"({"zip":" a\n","days":30})"}}});
}

TEST(OutputParser, BareJsonIsACallOnlyToAKnownTool) {
  expect_reply(kLlama, R"({"name": "f", "parameters": {"a": 1}})", {.calls = {{"f", R"({"a":1})"}}});
  for (const char* text : {R"({"name": "Ann"})", R"(Write {"name": "f"})"}) expect_reply(kLlama, text, {.text = text});
}

TEST(OutputParser, ReadsSectionsOfCalls) {
  expect_reply("<|tool_calls_section_begin|>",
               "<|tool_calls_section_begin|><|tool_call_begin|>functions.f:12<|tool_call_argument_begin|>{}"
               "<|tool_call_end|><|tool_calls_section_end|>",
               {.calls = {{"f", "{}"}}});
  const std::string call = "<｜tool▁call▁begin｜>f<｜tool▁sep｜>{}<｜tool▁call▁end｜>";
  expect_reply("<｜tool▁calls▁begin｜> <｜tool▁sep｜>", "<｜tool▁calls▁begin｜>" + call + call + "<｜tool▁calls▁end｜>",
               {.calls = {{"f", "{}"}, {"f", "{}"}}});
}

TEST(OutputParser, ReadsChannels) {
  const std::string thought = "<|channel|>analysis<|message|>a<|end|><|start|>assistant";
  expect_reply(kHarmony, thought + "<|channel|>final<|message|>b", {"a", "b"});
  for (const char* header :
       {"<|channel|>commentary to=functions.f <|constrain|>json", " to=functions.f<|channel|>commentary json"}) {
    expect_reply(kHarmony, thought + header + R"(<|message|>{"a": 1})", {"a", "", {{"f", R"({"a":1})"}}});
  }
}

}  // namespace
}  // namespace ingot
