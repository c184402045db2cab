#include "text/tokenizer/normalizers.h"

#include <utility>

#include "base/error.h"

namespace ingot::tokenizer {
namespace {

// NFKC's worst case is 11 times. The allowance is for prefixes.
constexpr size_t kMaxGrowth = 32;
constexpr size_t kGrowthAllowance = 1024;

// The blocks that BERT counts as Chinese.
constexpr std::string_view kChinese =
    R"([\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F})"
    R"(\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}])";

// `append` writes what takes each match's place.
template <typename Append>
Normalizer rewrite_matches(Regex pattern, Append append) {
  return [pattern = std::move(pattern), append = std::move(append)](Fragment fragment) {
    std::string out;
    size_t done = 0;
    pattern.for_each_match(fragment.text, [&](size_t begin, size_t end) {
      out += fragment.slice(done, begin).text;
      append(out, fragment.slice(begin, end).text);
      done = end;
    });
    out += fragment.text.substr(done);
    return out;
  };
}

Normalizer in_sequence(std::vector<Normalizer> steps) {
  return [steps = std::move(steps)](Fragment fragment) { return normalized(steps, fragment); };
}

}  // namespace

std::string normalized(std::span<const Normalizer> steps, Fragment fragment) {
  std::string text(fragment.text);
  for (const Normalizer& step : steps) {
    text = step({.text = text, .starts_input = fragment.starts_input});
    if (text.size() > kMaxGrowth * fragment.text.size() + kGrowthAllowance) {
      fail("the tokenizer's normalizer makes the text more than {} times as long", kMaxGrowth);
    }
  }
  return text;
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string out;
  for (size_t found = text.find(from); found != std::string_view::npos; found = text.find(from)) {
    out.append(text.substr(0, found)).append(to);
    text.remove_prefix(found + from.size());
  }
  out += text;
  return out;
}

Normalizer normal_form(NormalForm form) {
  return [form](Fragment fragment) { return to_normal_form(fragment.text, form); };
}

Normalizer lowercase() {
  return [](Fragment fragment) { return to_lowercase(fragment.text); };
}

Normalizer replace(std::string from, std::string to) {
  if (from.empty()) fail("the text to replace is empty");
  return [from = std::move(from), to = std::move(to)](Fragment fragment) { return replaced(fragment.text, from, to); };
}

Normalizer replace(Regex from, std::string to) {
  return rewrite_matches(std::move(from), [to = std::move(to)](std::string& out, std::string_view) { out += to; });
}

Normalizer strip_white_space(bool left, bool right) {
  return [left, right](Fragment fragment) {
    std::string_view text = fragment.text;
    if (left) text.remove_prefix(leading_white_space(text));
    if (right) text.remove_suffix(trailing_white_space(text));
    return std::string(text);
  };
}

Normalizer prepend(std::string prefix, bool only_at_input_start) {
  return [prefix = std::move(prefix), only_at_input_start](Fragment fragment) {
    const bool wanted = !fragment.text.empty() && (fragment.starts_input || !only_at_input_start);
    std::string out = wanted ? prefix : "";
    out += fragment.text;
    return out;
  };
}

Normalizer bert_normalizer(BertOptions options) {
  std::vector<Normalizer> steps;
  if (options.clean_text) {
    steps.push_back(replace(Regex(R"([\x{FFFD}\p{Cc}\p{Cf}\p{Co}&&[^\t\n\r]])"), ""));
    steps.push_back(replace(Regex(R"([^\S ])"), " "));
  }
  if (options.isolate_chinese) {
    const auto pad = [](std::string& out, std::string_view character) {
      out.append(" ").append(character).append(" ");
    };
    steps.push_back(rewrite_matches(Regex(kChinese), pad));
  }
  if (options.strip_accents) {
    steps.push_back(normal_form(NormalForm::kNfd));
    steps.push_back(replace(Regex(R"(\p{Mn})"), ""));
  }
  if (options.lowercase) steps.push_back(lowercase());
  return in_sequence(std::move(steps));
}

Normalizer mark_spaces(SpaceOptions options) {
  std::vector<Normalizer> steps;
  if (options.collapse) steps.push_back(replace(Regex(R"(\A +|(?<= ) +)"), ""));
  if (options.add_prefix) steps.push_back(prepend(" ", options.prefix_only_at_input_start));
  steps.push_back(replace(" ", std::string(kSpaceMark)));
  if (options.collapse) {
    steps.emplace_back([](Fragment fragment) {
      while (fragment.text.ends_with(kSpaceMark)) fragment.text.remove_suffix(kSpaceMark.size());
      return std::string(fragment.text);
    });
  }
  return in_sequence(std::move(steps));
}

}  // namespace ingot::tokenizer
