// Jinja's filters of lists and dicts.
#include <algorithm>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/text.h"

namespace ingot::jinja {
namespace {

Value generator(Items items) { return {std::move(items), List::Kind::kGenerator}; }

Items items_of(const Value& subject) {
  Items items = subject.iterated().list()->items;
  spend_steps(items.size());
  return items;
}

// `path` is an index, or names and indexes joined by dots; if it is not given, this is `value` itself.
Value at_path(Value value, const Value& path, const Value& otherwise = {}) {
  if (!path.is_given()) return value;
  for (const Value& step : path.is_integer() ? Items{path} : items_of(string_methods().at("split")(path, {{"."}}))) {
    const bool is_index = step.is_integer() || string_methods().at("isdigit")(step, {}).is_true();
    value = item(value, is_index ? apply_filter("int", step, {}) : step);
    if (value.is_undefined() && otherwise.is_given()) value = otherwise;
  }
  return value;
}

Value sort_key(const Value& item, const Value& path, const Value& case_sensitive) {
  const Value key = at_path(item, path);
  return key.string() != nullptr && !case_sensitive.is_true() ? in_case(key.marked(), Case::kLower) : key;
}

Items sorted(const Items& items, const std::function<Value(const Value&)>& key_of, bool reverse) {
  Members keyed;
  for (const Value& item : items) keyed.emplace_back(key_of(item), item);
  std::stable_sort(keyed.begin(), keyed.end(), [&](const auto& left, const auto& right) {
    return reverse ? less(right.first, left.first) : less(left.first, right.first);
  });
  Items ordered;
  for (auto& [key, item] : keyed) ordered.push_back(std::move(item));
  return ordered;
}

Value sort(const Value& subject, const Arguments& arguments) {
  const auto [reverse, case_sensitive, path] = arguments.take("reverse", "case_sensitive", "attribute");
  const Items paths = path.string() != nullptr ? items_of(string_methods().at("split")(path, {{","}})) : Items{path};
  const auto key_of = [&](const Value& item) {
    Items keys;
    for (const Value& one : paths) keys.push_back(sort_key(item, one, case_sensitive));
    return Value(std::move(keys));
  };
  return sorted(items_of(subject), key_of, reverse.is_true());
}

Value sort_dict(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, by, reverse] = arguments.take("case_sensitive", "by", "reverse");
  if (by.is_given() && !equal(by, "key") && !equal(by, "value")) fail("dictsort sorts by key or by value");
  const auto key_of = [&](const Value& pair) { return sort_key(pair, equal(by, "value") ? 1 : 0, case_sensitive); };
  return sorted(pairs_of(subject), key_of, reverse.is_true());
}

Value unique(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.take("case_sensitive", "attribute");
  Members seen;
  Items kept;
  for (const Value& item : items_of(subject)) {
    set_member(seen, sort_key(item, path, case_sensitive), nullptr);
    if (seen.size() > kept.size()) kept.push_back(item);
  }
  return generator(std::move(kept));
}

template <bool kLargest>
Value extreme(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.take("case_sensitive", "attribute");
  const auto key_of = [&](const Value& item) { return sort_key(item, path, case_sensitive); };
  return item(sorted(items_of(subject), key_of, kLargest), 0);
}

Value sum(const Value& subject, const Arguments& arguments) {
  const auto [path, start] = arguments.take("attribute", "start");
  Value total = start.is_undefined() ? 0 : start;
  for (const Value& item : items_of(subject)) total = operate(Operator::kAdd, total, at_path(item, path));
  return total;
}

Value join(const Value& subject, const Arguments& arguments) {
  const auto [separator, path] = arguments.take("d", "attribute");
  Items items = items_of(subject);
  for (Value& item : items) item = at_path(item, path);
  return joined_items(items, separator);
}

// The arguments from the `count`th on.
Arguments after(const Arguments& arguments, size_t count) {
  return {{arguments.positional.begin() + count, arguments.positional.end()}, arguments.named};
}

Value map(const Value& subject, const Arguments& arguments) {
  Items items = subject.is_true() ? items_of(subject) : Items();
  for (Value& item : items) {
    if (arguments.positional.empty()) {
      const auto [path, otherwise] = arguments.take("attribute", "default");
      if (!path.is_given()) fail("map needs a filter or an attribute");
      item = at_path(item, path, otherwise);
    } else {
      item = apply_filter(arguments.positional[0].text(), item, after(arguments, 1));
    }
  }
  return generator(std::move(items));
}

template <bool kKeep, bool kByAttribute>
Value select(const Value& subject, const Arguments& arguments) {
  const Items& given = arguments.positional;
  constexpr size_t kTestPlace = kByAttribute ? 1 : 0;
  if (kByAttribute && given.empty()) fail("the name of an attribute is missing");
  Items items = subject.is_true() ? items_of(subject) : Items();
  std::erase_if(items, [&](const Value& item) {
    const Value tested = kByAttribute ? at_path(item, given[0]) : item;
    if (given.size() == kTestPlace) return tested.is_true() != kKeep;
    return apply_test(given[kTestPlace].text(), tested, after(arguments, kTestPlace + 1)) != kKeep;
  });
  return generator(std::move(items));
}

Value batch(const Value& subject, const Arguments& arguments) {
  const auto [size, filler] = arguments.take("linecount", "fill_with");
  if (size.index() < 1) fail("a batch must hold at least one item");
  const Value all = items_of(subject);
  Items batches;
  for (int64_t first = 0; first < all.length(); first += size.index()) {
    const Value some = slice(all, first, first + size.index(), nullptr);
    const Value filling =
        operate(Operator::kMultiply, filler.is_given() ? Items{filler} : Items(), size.index() - some.length());
    batches.push_back(operate(Operator::kAdd, some, filling));
  }
  return generator(std::move(batches));
}

Value first(const Value& subject, const Arguments& /*arguments*/) {
  if (subject.string() != nullptr) return item(subject, 0);
  const Value all = subject.list() != nullptr ? subject : subject.iterated();
  const List& list = *all.list();
  if (list.taken == list.items.size()) return {};
  return list.items[list.kind == List::Kind::kGenerator ? list.taken++ : 0];
}

Value last(const Value& subject, const Arguments& /*arguments*/) {
  if (subject.length() == 0) return {};
  return subject.string() != nullptr ? item(subject, -1) : subject.iterated().list()->items.back();
}

Value reverse(const Value& subject, const Arguments& /*arguments*/) {
  if (subject.string() != nullptr) return slice(subject, nullptr, nullptr, -1);
  Items items = items_of(subject);
  std::ranges::reverse(items);
  return {std::move(items), subject.is_list(List::Kind::kGenerator) ? List::Kind::kList : List::Kind::kGenerator};
}

Value length(const Value& subject, const Arguments& /*arguments*/) { return subject.length(); }
Value list(const Value& subject, const Arguments& /*arguments*/) { return items_of(subject); }

Value items(const Value& subject, const Arguments& /*arguments*/) {
  return generator(subject.is_undefined() ? Items() : pairs_of(subject));
}

}  // namespace

const Builtins& sequence_filters() {
  static const Builtins kFilters = {
      {"batch", batch},
      {"count", length},
      {"dictsort", sort_dict},
      {"first", first},
      {"items", items},
      {"join", join},
      {"last", last},
      {"length", length},
      {"list", list},
      {"map", map},
      {"max", extreme<true>},
      {"min", extreme<false>},
      {"reject", select<false, false>},
      {"rejectattr", select<false, true>},
      {"reverse", reverse},
      {"select", select<true, false>},
      {"selectattr", select<true, true>},
      {"sort", sort},
      {"sum", sum},
      {"unique", unique},
  };
  return kFilters;
}

}  // namespace ingot::jinja
