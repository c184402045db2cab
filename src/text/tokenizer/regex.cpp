#include "text/tokenizer/regex.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>
#include <string>
#include <utility>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.h"
#include "text/utf8.h"

namespace ingot::tokenizer {
namespace {

// One search may backtrack this much, which published patterns never approach.
constexpr size_t kMaxSteps = 10'000'000;
constexpr size_t kMaxStepsPerByte = 64;
constexpr size_t kMaxStackBytes = size_t{64} << 20;  // mapped apart from the thread's stack, and touched as needed

template <typename Type>
using Owned = std::unique_ptr<Type, void (*)(Type*)>;

struct Translation {
  std::string_view from;
  std::string_view to;
  bool only_outside_class = false;
};

// Where the dialects differ. PCRE2's \s takes in U+180E, its \w leaves out spacing marks, and its scripts are extended.
// Oniguruma's bare \w has Latin-1's superscripts and fractions too.
constexpr Translation kTranslations[] = {
    {R"(\s)", R"(\p{White_Space})"},
    {R"(\S)", R"(\P{White_Space})"},
    {R"(\w)", R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}²³¹¼-¾])", true},
    {R"(\W)", R"([^\p{Alphabetic}\p{M}\p{Nd}\p{Pc}²³¹¼-¾])", true},
    {R"(\w)", R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}])"},
    {R"(\W)", R"([^\p{Alphabetic}\p{M}\p{Nd}\p{Pc}])"},
    {R"(\h)", "[0-9A-Fa-f]"},
    {R"(\H)", "[^0-9A-Fa-f]"},
    {R"(\v)", R"(\x0B)"},
    {R"(\p{Han})", R"(\p{Script=Han})"},
    {R"(\p{Hiragana})", R"(\p{Script=Hiragana})"},
    {R"(\p{Katakana})", R"(\p{Script=Katakana})"},
    {R"(\p{Hangul})", R"(\p{Script=Hangul})"},
};

std::string translated(std::string_view pattern) {
  std::string out;
  int open_classes = 0;
  while (!pattern.empty()) {
    const Translation* found = std::ranges::find_if(kTranslations, [&](const Translation& translation) {
      return pattern.starts_with(translation.from) && (open_classes == 0 || !translation.only_outside_class);
    });
    const std::string_view item = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
    const Translation step = found != std::end(kTranslations) ? *found : Translation{item, item};
    if (item == "[") ++open_classes;
    if (item == "]" && open_classes > 0) --open_classes;
    out += step.to;
    pattern.remove_prefix(step.from.size());
  }
  return out;
}

std::string message_of(int code) {
  std::array<char, 256> message{};
  pcre2_get_error_message(code, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

// A thread's working memory. It keeps nothing between searches, so a match's handler may search too.
struct Scratch {
  Owned<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  Owned<pcre2_jit_stack> stack{pcre2_jit_stack_create(1 << 15, kMaxStackBytes, nullptr), pcre2_jit_stack_free};

  Scratch() {
    if (!data || !context) throw std::bad_alloc();
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
  }
};

}  // namespace

struct Regex::Compiled {
  std::string pattern;
  Owned<pcre2_code> code;
};

Regex::Regex(std::string_view pattern) {
  // As in Oniguruma, ^ and $ hold at each line, and classes nest and intersect. \C could end a match inside a
  // character.
  constexpr uint32_t kOptions =
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_ALT_EXTENDED_CLASS | PCRE2_NEVER_BACKSLASH_C;
  const std::string source = translated(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  Owned<pcre2_code> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), kOptions, &error, &offset, nullptr),
      pcre2_code_free);
  if (!code) fail("cannot compile the pattern {}: {}", pattern, message_of(error));
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);  // where the system forbids this, matching is only slower
  compiled_ = std::make_shared<Compiled>(std::string(pattern), std::move(code));
}

void Regex::for_each_match(std::string_view text, const OnMatch& on_match) const {
  thread_local const Scratch scratch;
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(scratch.data.get());
  const size_t steps = std::min<size_t>(kMaxSteps + kMaxStepsPerByte * text.size(), UINT32_MAX);
  size_t last_end = std::string_view::npos;
  for (size_t from = 0; from < text.size();) {
    pcre2_set_match_limit(scratch.context.get(), steps);
    const int result = pcre2_match(compiled_->code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                   PCRE2_NO_UTF_CHECK, scratch.data.get(), scratch.context.get());
    if (result == PCRE2_ERROR_NOMATCH) return;
    if (result < 0) fail("cannot match the pattern {}: {}", compiled_->pattern, message_of(result));
    const size_t begin = bounds[0];
    const size_t end = bounds[1];
    if (end == last_end) {  // an empty match where the last one ended
      from += utf8_length(text[from]);
      continue;
    }
    on_match(begin, end);
    from = last_end = end;
  }
}

}  // namespace ingot::tokenizer
