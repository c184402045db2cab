// What a state matches, and the state that follows it.
#include "text/grammar/automaton.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ingot::grammar {
namespace {

constexpr size_t kMaxRows = 1 << 14;  // 16 MB of transitions, which can be learnt again

class Descent {
 public:
  explicit Descent(int& depth) : depth_(depth) {
    if (depth >= kMaxFormDepth) fail("the grammar, or the text under it, is nested more than {} deep", kMaxFormDepth);
    ++depth;
  }
  ~Descent() { --depth_; }

 private:
  int& depth_;
};

}  // namespace

const Automaton::Facts& Automaton::facts(State state) {
  Node& node = nodes_[state];
  if (node.studied == Mark::kYes) return node.facts;
  if (node.studied == Mark::kUnderWay && node.kind == Kind::kRule) {
    fail("the rule '{}' can begin with itself, which is not supported", rules_[node.least].second->text);
  }
  const Descent descent(depth_);
  node.studied = Mark::kUnderWay;
  node.facts = study(node);
  node.studied = Mark::kYes;
  return node.facts;
}

Automaton::Facts Automaton::study(const Node& node) {
  Facts result;
  const auto include = [&](const Facts& part) {
    result.first |= part.first;
    result.cuts |= part.cuts;
    result.plain_run = std::max(result.plain_run, part.plain_run);
    return part.nullable;
  };
  switch (node.kind) {
    case Kind::kDead: break;
    case Kind::kEmpty: result.nullable = true; break;
    case Kind::kByte: return {.first = node.facts.first, .cuts = node.facts.first ^ (node.facts.first << 1)};
    case Kind::kPair: result.nullable = include(facts(node.parts[0])) && include(facts(node.parts[1])); break;
    case Kind::kRule:
    case Kind::kChoice:
      for (const State part : node.parts) result.nullable |= include(facts(part));
      break;
    case Kind::kRepeat:
      result.nullable = include(facts(node.parts[0])) || node.least == 0;
      if (nodes_[node.parts[0]].any_plain_character) result.plain_run = node.most;
      break;
    case Kind::kBoth: {
      const Facts &first = facts(node.parts[0]), &second = facts(node.parts[1]);
      result = {first.nullable && second.nullable, 0, first.first & second.first, first.cuts | second.cuts};
      // Excluding a few texts leaves a way on from every prefix.
      const Node& other = nodes_[node.parts[1]];
      if (first.plain_run == kUnbounded && other.kind == Kind::kExcept && nodes_[other.parts[0]].is_finite) {
        result.plain_run = kUnbounded;
      }
      break;
    }
    case Kind::kExcept: return {!facts(node.parts[0]).nullable, 0, Bytes().set(), facts(node.parts[0]).cuts};
  }
  return result;
}

State Automaton::learn(State state, uint8_t byte) {
  if (rows_of_[state] < 0) {
    if (rows_.size() == kMaxRows) {
      rows_.clear();
      derivatives_.clear();
      std::ranges::fill(rows_of_, -1);
    }
    rows_of_[state] = rows_.size();
    const Bytes& first = facts(state).first;
    auto& row = rows_.emplace_back();
    for (int value = 0; value < 256; ++value) row[value] = first[value] ? kUnknown : kDead;
  }
  const Bytes& cuts = facts(state).cuts;
  int first = byte, end = byte + 1;
  while (first > 0 && !cuts[first]) --first;
  while (end < 256 && !cuts[end]) ++end;
  const State following = derive(state, first);
  std::fill_n(&rows_[rows_of_[state]][first], end - first, following);
  return following;
}

State Automaton::derive(State state, uint8_t byte) {
  if (!facts(state).first[byte]) return kDead;
  const Node& node = nodes_[state];
  if (node.kind == Kind::kByte) return kEmpty;
  if (node.kind == Kind::kPair && nodes_[node.parts[0]].kind == Kind::kByte) return node.parts[1];
  const int64_t key = int64_t{state} << 8 | byte;
  if (const auto found = derivatives_.find(key); found != derivatives_.end()) return found->second;
  const Descent descent(depth_);
  const State derived = derive_new(node, byte);
  // During a search, states are not yet known to be alive.
  if (!searching_ || !node.has_both) derivatives_[key] = derived;
  return derived;
}

State Automaton::derive_new(const Node& node, uint8_t byte) {
  const State first = derive(node.parts[0], byte);
  switch (node.kind) {
    case Kind::kPair: {
      const State through = pair(first, node.parts[1]);
      return can_end(node.parts[0]) ? choice({through, derive(node.parts[1], byte)}) : through;
    }
    case Kind::kChoice: {
      std::vector<State> options;
      for (const State part : node.parts) {
        if (const State option = derive(part, byte); option != kDead) options.push_back(option);
      }
      return choice(options);
    }
    case Kind::kRepeat: {
      const int least = can_end(node.parts[0]) ? 0 : std::max(0, node.least - 1);
      return pair(first, repeat(node.parts[0], least, node.most == kUnbounded ? kUnbounded : node.most - 1));
    }
    case Kind::kBoth: return first == kDead ? kDead : unless_hopeless(both(first, derive(node.parts[1], byte)));
    case Kind::kExcept: return except(first);
    default: return first;
  }
}

// Two languages can have no text in common though neither is empty, and a model must not be led into such a state. This
// searches for a way to the end. If that takes too long it assumes one: at worst, the request then fails.
State Automaton::unless_hopeless(State state) {
  constexpr size_t kMostVisits = 300;
  if (nodes_[state].kind != Kind::kBoth || nodes_[state].is_alive || searching_) return state;
  searching_ = true;
  std::unordered_map<State, State> came_from = {{state, kDead}};
  std::deque<State> pending = {state};
  State reached = kDead;
  while (!pending.empty()) {
    const State here = pending.front();
    pending.pop_front();
    if (nodes_[here].is_alive || can_end(here) || came_from.size() > kMostVisits) {
      reached = here;
      break;
    }
    const Bytes tried = (facts(here).cuts | Bytes(1)) & facts(here).first;
    for (int value = 0; value < 256; ++value) {
      if (!tried[value]) continue;
      const State following = derive(here, value);
      if (following != kDead && came_from.try_emplace(following, here).second) pending.push_back(following);
    }
  }
  searching_ = false;
  for (State step = reached; step != kDead; step = came_from[step]) nodes_[step].is_alive = true;
  if (reached != kDead) return state;
  for (const auto& [visited, parent] : came_from) nodes_[visited].is_dead = true;
  return kDead;
}

}  // namespace ingot::grammar
