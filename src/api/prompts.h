// Makes a prompt's tokens from its text, and finds places among them for its images.
#pragma once

#include "api/completion.h"
#include "text/chat/chat_format.h"

namespace ingot {

constexpr int kMaxPromptImages = 256;

// These are safe on many threads, once the model's tokenizer has been read. Only the images' headers are read here: the
// engine asks for their rows if its cache lacks them.

Prompt chat_prompt(Model& model, const ChatFormat& format, const Chat& chat);
// Images go where the text has the model's marker for one, or else before it.
Prompt raw_prompt(Model& model, std::string_view text, std::span<const ImageFile> images = {});
// The tokens hold a placeholder for each row of each image.
Prompt token_prompt(Model& model, std::vector<Token> tokens, std::span<const ImageFile> images);

std::vector<ImageFile> read_image_files(std::span<const std::string> paths);

}  // namespace ingot
