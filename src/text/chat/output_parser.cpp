#include "text/chat/output_parser.h"

#include <algorithm>
#include <utility>

#include "text/chat/call_reader.h"

namespace ingot {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

struct Sighting {
  size_t at = 0;            // the text's length, if there is nothing
  std::string_view marker;  // empty unless all of it is there
};

// The first of the markers in `text`, counting one that more text could complete.
Sighting first_marker(std::string_view text, const std::vector<std::string_view>& markers, bool ended) {
  Sighting first{text.size()};
  for (const std::string_view marker : markers) {
    if (const size_t at = text.find(marker); at < first.at) first = {at, marker};
    for (size_t at = text.size() - std::min(text.size(), marker.size() - 1); at < first.at && !ended; ++at) {
      if (marker.starts_with(text.substr(at))) first = {at};
    }
  }
  return first;
}

size_t leading_space(std::string_view text) { return std::min(text.size(), text.find_first_not_of(kWhiteSpace)); }

// Where the white space that ends at `end` begins.
size_t before_space(std::string_view text, size_t end) { return text.substr(0, end).find_last_not_of(kWhiteSpace) + 1; }

}  // namespace

OutputParser::OutputParser(OutputSyntax syntax, std::vector<std::string> stops)
    : syntax_(std::move(syntax)),
      stops_(std::move(stops)),
      part_(syntax_.start),
      after_marker_(part_ == Part::kReasoning) {}

Reply OutputParser::push(std::string_view text) {
  held_ += text;
  while (!stop() && advance()) continue;
  return std::exchange(piece_, {});
}

Reply OutputParser::finish() {
  ended_ = true;
  while (!stop() && advance()) continue;
  if (!stop()) finish_calls();
  piece_.text += stops_.finish();
  return std::exchange(piece_, {});
}

std::string_view OutputParser::calls_so_far() const { return std::string_view(held_).substr(leading_space(held_)); }

std::string OutputParser::take(size_t length) {
  std::string taken = held_.substr(0, length);
  held_.erase(0, length);
  return taken;
}

bool OutputParser::advance() {
  switch (part_) {
    case Part::kOpening: return read_opening();
    case Part::kReasoning: return read_reasoning();
    case Part::kText: return read_text();
    default: return false;
  }
}

std::vector<std::string_view> OutputParser::text_markers() const {
  std::vector<std::string_view> markers;
  if (is_verbatim()) return markers;
  const bool opening = part_ == Part::kOpening;
  if (syntax_.reasoning != nullptr) markers = syntax_.reasoning->framing;
  if (syntax_.reasoning != nullptr && opening) markers.push_back(syntax_.reasoning->open);
  if (syntax_.calls != nullptr && (opening || !syntax_.calls->unmarked)) markers.push_back(syntax_.calls->trigger);
  return markers;
}

bool OutputParser::read_opening() {
  to_skip_ -= take(to_skip_).size();
  if (after_marker_ && !syntax_.guided) take(leading_space(held_));
  const size_t start = leading_space(held_);
  const auto [at, marker] = first_marker(std::string_view(held_).substr(start), text_markers(), ended_);
  if (at == 0 && marker.empty() && !ended_) return false;
  if (at > 0 || marker.empty()) {
    part_ = Part::kText;
  } else if (syntax_.calls != nullptr && marker == syntax_.calls->trigger) {
    part_ = Part::kCalls;
  } else {
    take(start + marker.size());
    after_marker_ = true;
    if (marker == syntax_.reasoning->open) part_ = Part::kReasoning;
  }
  return true;
}

// What looks like a call is held back: it is one if the reasoning is never closed, and otherwise it was a draft.
bool OutputParser::read_reasoning() {
  if (after_marker_) take(leading_space(held_));
  const std::string_view close = syntax_.reasoning->close;
  if (const size_t at = held_.find(close); at != kNowhere) {
    const std::string last = take(at + close.size());
    piece_.reasoning += last.substr(0, before_space(last, at));
    // The rest of this token, which no grammar saw, and then what the grammar puts before the answer.
    if (syntax_.guided) to_skip_ = held_.size() + syntax_.reasoning->after.size();
    part_ = Part::kOpening;
    after_marker_ = true;
    return true;
  }
  std::vector<std::string_view> markers = {close};
  if (syntax_.calls != nullptr && !syntax_.calls->unmarked) markers.push_back(syntax_.calls->trigger);
  const std::string certain = take(before_space(held_, first_marker(held_, markers, ended_).at));
  after_marker_ &= certain.empty();
  piece_.reasoning += certain;
  return false;
}

bool OutputParser::read_text() {
  const auto [at, marker] = first_marker(held_, text_markers(), ended_);
  const bool may_call = syntax_.calls != nullptr && !is_verbatim();
  const bool is_call = may_call && marker == syntax_.calls->trigger;
  const bool may_precede_call = is_call || (may_call && marker.empty() && !ended_);
  piece_.text += stops_.push(take(may_precede_call ? before_space(held_, at) : at));
  if (is_call) {
    part_ = Part::kCalls;
  } else {
    take(marker.size());
  }
  return !marker.empty();
}

void OutputParser::finish_calls() {
  constexpr int kMostFalseStarts = 64;  // each may read all that is left
  const auto pass_on = [&](std::string_view words) {
    if (words.find_first_not_of(kWhiteSpace) == kNowhere) return;
    if (part_ == Part::kReasoning && piece_.calls.empty()) {
      piece_.reasoning += words;
    } else {
      piece_.text += stops_.push(words);
    }
  };
  std::string_view rest = held_;
  size_t from = 0;
  for (int false_starts = 0; syntax_.calls != nullptr && false_starts < kMostFalseStarts;) {
    const size_t at = rest.find(syntax_.calls->trigger, from);
    if (at == kNowhere) break;
    std::string_view after = rest.substr(at);
    const std::vector<ToolCall> calls = read_calls(after, *syntax_.calls, *syntax_.tools);
    if (calls.empty()) {
      false_starts += syntax_.calls->unmarked ? kMostFalseStarts : 1;
      from = at + 1;
      continue;
    }
    pass_on(rest.substr(0, before_space(rest, at)));
    if (stop()) break;
    piece_.append({.calls = calls});
    rest = after;
    from = 0;
  }
  pass_on(rest);
  if (syntax_.one_call && piece_.calls.size() > 1) piece_.calls.resize(1);
}

}  // namespace ingot
