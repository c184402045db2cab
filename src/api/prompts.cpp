#include "api/prompts.h"

#include <algorithm>

#include "api/image_encoder.h"
#include "base/error.h"
#include "base/file.h"
#include "base/sha256.h"

namespace ingot {
namespace {

PromptImage describe(const std::shared_ptr<ImageEncoder>& encoder, const ImageFile& file, int start) {
  const ImageSize grid = encoder->token_grid(encoder->fitted_size(file));
  Hasher hasher;
  hasher.add(formatted("{} x {}:", grid.width, grid.height));
  hasher.add(*file.bytes);
  const std::string digest = hasher.finish();
  const auto rows = [encoder, file, digest](uint64_t cache_scope) {
    return encoder->encode_once(formatted("{} {}", cache_scope, digest), file);
  };
  const Tower& tower = encoder->tower();
  return {start, static_cast<int>(grid.pixels()), tower.grid_positions ? grid.width : 0, tower.bidirectional, digest,
          rows};
}

// Where the template, and not a user, has written `marker`.
std::vector<size_t> find_markers(const MarkedText& text, std::string_view marker) {
  std::vector<size_t> places;
  for (size_t at = 0; (at = text.text.find(marker, at)) != std::string::npos; at += marker.size()) {
    if (is_trusted_between(text.untrusted, at, at + marker.size())) places.push_back(at);
  }
  return places;
}

// The text from `begin` to `end`, between two trusted ones.
MarkedText part_of(const MarkedText& text, const std::string& lead, size_t begin, size_t end, const std::string& tail) {
  MarkedText part{lead + text.text.substr(begin, end - begin) + tail};
  for (const MarkedText::Range& range : ranges_between(text.untrusted, begin, end)) {
    part.untrusted.push_back({range.begin - begin + lead.size(), range.end - begin + lead.size()});
  }
  return part;
}

// Each part begins and ends at a control token, so it has the tokens that it would within the whole.
void append(Model& model, const MarkedText& text, std::span<const ImageFile> images, Prompt& prompt) {
  const std::shared_ptr<ImageEncoder> encoder = model.image_encoder();
  const Tower& tower = encoder->tower();
  require_between("the count of images", images.size(), 1, kMaxPromptImages);
  const std::vector<size_t> places = find_markers(text, tower.marker);
  if (places.size() != images.size()) {
    fail("there are {} images, but the prompt has {} places for one ({})", images.size(), places.size(), tower.marker);
  }
  for (size_t i = 0; i <= images.size(); ++i) {
    const size_t begin = i > 0 ? places[i - 1] + tower.marker.size() : 0;
    const bool is_last = i == images.size();
    const MarkedText part = part_of(text, i > 0 ? tower.after : "", begin, is_last ? text.text.size() : places[i],
                                    is_last ? "" : tower.before);
    std::ranges::copy(model.tokenizer().encode(part), std::back_inserter(prompt.tokens));
    if (is_last) break;
    prompt.images.push_back(describe(encoder, images[i], prompt.tokens.size()));
    prompt.tokens.resize(prompt.images.back().end(), tower.placeholder);
  }
}

}  // namespace

Prompt chat_prompt(Model& model, const ChatFormat& format, const Chat& chat) {
  std::vector<ImageFile> images;
  for (const Message& message : chat.messages) {
    for (const Message::Image& image : message.images) images.push_back(image.file);
  }
  if (!images.empty()) model.image_encoder();  // a text-only model's template would fail less clearly
  ChatPrompt rendered = format.prompt(chat);
  if (images.empty()) return {model.tokenizer().encode(rendered.text), std::move(rendered.syntax)};
  Prompt prompt{.syntax = std::move(rendered.syntax)};
  append(model, rendered.text, images, prompt);
  return prompt;
}

Prompt raw_prompt(Model& model, std::string_view text, std::span<const ImageFile> images) {
  if (images.empty()) return {model.tokenizer().encode(text)};
  const std::string& marker = model.image_encoder()->tower().marker;
  MarkedText whole;
  for (size_t i = 0; i < images.size() && text.find(marker) == std::string::npos; ++i) whole.text += marker;
  whole.text += text;
  Prompt prompt{model.tokenizer().encode("")};
  append(model, whole, images, prompt);
  return prompt;
}

Prompt token_prompt(Model& model, std::vector<Token> tokens, std::span<const ImageFile> images) {
  Prompt prompt{std::move(tokens)};
  if (images.empty()) return prompt;
  const std::shared_ptr<ImageEncoder> encoder = model.image_encoder();
  const Token placeholder = encoder->tower().placeholder;
  auto next = prompt.tokens.begin();
  for (const ImageFile& file : images) {
    next = std::find(next, prompt.tokens.end(), placeholder);
    const int count = prompt.images.emplace_back(describe(encoder, file, next - prompt.tokens.begin())).count;
    const auto found =
        std::find_if(next, prompt.tokens.end(), [&](Token token) { return token != placeholder; }) - next;
    if (found < count)
      fail("{} needs {} placeholders (token {}) in a row, not {}", file.name, count, placeholder, found);
    next += count;
  }
  if (const auto spare = std::count(next, prompt.tokens.end(), placeholder); spare > 0) {
    fail("the tokens have {} more placeholders (token {}) than the images need", spare, placeholder);
  }
  return prompt;
}

std::vector<ImageFile> read_image_files(std::span<const std::string> paths) {
  std::vector<ImageFile> files;
  for (const std::string& path : paths) {
    files.push_back({path, std::make_shared<const std::string>(File(path).read_to_end(kMaxImageFileBytes))});
  }
  return files;
}

}  // namespace ingot
