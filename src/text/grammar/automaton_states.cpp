// Making the automaton's states, each in its simplest form and only once.
#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "text/grammar/automaton.h"

namespace ingot::grammar {

Automaton::Automaton(const Form& form) {
  intern({Kind::kDead});
  intern({Kind::kEmpty});
  intern({.kind = Kind::kExcept, .parts = {kDead}, .is_finite = false});
  start_ = import(form);
  // Importing a rule's target may find more rules.
  for (size_t index = 0; index < rules_.size(); ++index) {  // NOLINT(modernize-loop-convert)
    const auto [state, rule] = rules_[index];
    const State target = import(*rule->target.lock());
    nodes_[state].parts = {target};
  }
  for (const auto& [state, rule] : rules_) facts(state);
}

State Automaton::import(const Form& form) {
  if (const auto found = imported_.find(&form); found != imported_.end()) return found->second;
  const State state = import_new(form);
  nodes_[state].any_plain_character |= form.any_plain_character;
  return imported_[&form] = state;
}

State Automaton::import_new(const Form& form) {
  std::vector<State> parts;
  parts.reserve(form.parts.size());
  for (const FormPointer& part : form.parts) parts.push_back(import(*part));
  State state = kEmpty;
  switch (form.kind) {
    case Form::Kind::kByte: return byte(form.bytes);
    case Form::Kind::kText:
      for (const uint8_t value : form.text | std::views::reverse) state = pair(byte(Bytes().set(value)), state);
      return state;
    case Form::Kind::kSequence:
      for (const State part : parts | std::views::reverse) state = pair(part, state);
      return state;
    case Form::Kind::kChoice: return choice(parts);
    case Form::Kind::kRepeat: return repeat(parts[0], form.least, form.most);
    case Form::Kind::kBoth:
      state = both(parts[0], parts[1]);
      return nodes_[state].has_rule ? state : unless_hopeless(state);
    case Form::Kind::kExcept: return except(parts[0]);
    case Form::Kind::kRule:
      state =
          intern({.kind = Kind::kRule, .least = static_cast<int>(rules_.size()), .is_finite = false, .has_rule = true});
      rules_.emplace_back(state, &form);
      return state;
    case Form::Kind::kOwner: return parts[0];
  }
  return kDead;
}

bool Automaton::Node::same_as(const Node& other) const {
  return kind == other.kind && parts == other.parts && least == other.least && most == other.most &&
         (kind != Kind::kByte || facts.first == other.facts.first);
}

size_t Automaton::Node::hash() const {
  size_t hash = kind == Kind::kByte ? std::hash<Bytes>()(facts.first) : static_cast<size_t>(kind);
  const auto mix = [&](size_t value) { hash = (hash ^ (hash >> 29) ^ value) * 0x9E3779B97F4A7C15; };
  mix(least);
  mix(most);
  std::ranges::for_each(parts, mix);
  return hash;
}

State Automaton::intern(Node node) {
  const size_t hash = node.hash();
  for (auto [found, end] = by_hash_.equal_range(hash); found != end; ++found) {
    if (nodes_[found->second].same_as(node)) return found->second;
  }
  weight_ += 1 + static_cast<int64_t>(node.parts.size()) / 32;
  if (weight_ > kMaxStates) fail("the grammar needs more than {} states", kMaxStates);
  for (const State part : node.parts) {
    node.is_finite &= nodes_[part].is_finite;
    node.has_rule |= nodes_[part].has_rule;
    node.has_both |= nodes_[part].has_both;
  }
  by_hash_.emplace(hash, nodes_.size());
  nodes_.push_back(std::move(node));
  rows_of_.push_back(-1);
  return nodes_.size() - 1;
}

State Automaton::byte(const Bytes& bytes) { return intern({.kind = Kind::kByte, .facts = {.first = bytes}}); }

State Automaton::pair(State first, State second) {
  if (first == kDead || second == kDead) return kDead;
  if (first == kEmpty || second == kEmpty) return first == kEmpty ? second : first;
  return intern({Kind::kPair, {first, second}});
}

State Automaton::choice(const std::vector<State>& options) {
  std::vector<State> flat;
  for (const State option : options) {
    if (nodes_[option].kind == Kind::kChoice) {
      flat.insert(flat.end(), nodes_[option].parts.begin(), nodes_[option].parts.end());
    } else if (option != kDead) {
      flat.push_back(option);
    }
  }
  std::ranges::sort(flat);
  flat.erase(std::ranges::unique(flat).begin(), flat.end());
  if (flat.size() <= 1) return flat.empty() ? kDead : flat[0];
  return intern({Kind::kChoice, std::move(flat)});
}

State Automaton::repeat(State part, int least, int most) {
  if (most == 0 || part == kEmpty || part == kDead) return part == kDead && least > 0 ? kDead : kEmpty;
  if (least == 1 && most == 1) return part;
  return intern(
      {.kind = Kind::kRepeat, .parts = {part}, .least = least, .most = most, .is_finite = most != kUnbounded});
}

State Automaton::both(State first, State second) {
  if (first == kDead || second == kDead) return kDead;
  if (first == second || second == kAnything) return first;
  if (first == kAnything) return second;
  const State state = intern({.kind = Kind::kBoth, .parts = {first, second}, .has_both = true});
  return nodes_[state].is_dead ? kDead : state;
}

State Automaton::except(State part) { return intern({.kind = Kind::kExcept, .parts = {part}, .is_finite = false}); }

}  // namespace ingot::grammar
