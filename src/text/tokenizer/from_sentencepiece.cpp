// Reads tokenizer.model: a protocol buffer, whose field numbers are those of SentencePiece's sentencepiece_model.proto.
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "text/tokenizer/character_map.h"
#include "text/tokenizer/sources.h"

namespace ingot::tokenizer {
namespace {

// Steps through the fields of one message.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) {}

  bool next() {
    enum WireType { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };
    if (rest_.empty()) return false;
    const uint64_t tag = take_varint();
    number_ = tag >> 3;
    integer_ = 0;
    bytes_ = {};
    switch (tag & 7) {
      case kVarint: integer_ = take_varint(); break;
      case kFixed64: take(8); break;
      case kLengthDelimited: bytes_ = take(take_varint()); break;
      case kFixed32: std::memcpy(&integer_, take(4).data(), 4); break;
      default: fail("not a SentencePiece model: field {} has wire type {}", number_, tag & 7);
    }
    return true;
  }

  uint64_t number() const { return number_; }
  int32_t integer() const { return static_cast<int32_t>(integer_); }
  bool flag() const { return integer_ != 0; }
  float real() const { return std::bit_cast<float>(integer()); }
  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view take(uint64_t count) {
    if (count > rest_.size()) fail("truncated, or not a SentencePiece model: a field runs past the end");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  uint64_t take_varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const char byte = take(1)[0];
      value |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if ((byte & 0x80) == 0) return value;
    }
    fail("not a SentencePiece model: an integer has more than 64 bits");
  }

  std::string_view rest_;
  uint64_t number_ = 0;
  uint64_t integer_ = 0;
  std::string_view bytes_;
};

// With the format's defaults.
struct Settings {
  static constexpr int kUnigram = 1;
  static constexpr int kBpe = 2;

  int model_type = kUnigram;
  bool byte_fallback = false;
  int unknown_id = 0;
  int bos_id = 1;
  int eos_id = 2;
  std::string_view character_map;
  SpaceOptions spaces{.collapse = true};
  bool has_normalizer = false;
};

void read_piece(Fields fields, Vocabulary& vocabulary) {
  enum { kPiece = 1, kScore = 2, kType = 3 };
  std::string_view spelling;
  float score = 0;
  TokenKind kind = TokenKind::kNormal;
  while (fields.next()) {
    if (fields.number() == kPiece) spelling = fields.bytes();
    if (fields.number() == kScore) score = fields.real();
    if (fields.number() == kType) kind = token_kind(fields.integer());
  }
  vocabulary.set(vocabulary.size(), spelling, kind, score);
}

void read_trainer_spec(Fields fields, Settings& settings) {
  enum { kModelType = 3, kWhitespaceAsSuffix = 24, kByteFallback = 35, kUnknownId = 40, kBosId = 41, kEosId = 42 };
  while (fields.next()) {
    if (fields.number() == kModelType) settings.model_type = fields.integer();
    if (fields.number() == kWhitespaceAsSuffix && fields.flag()) fail("treat_whitespace_as_suffix is not supported");
    if (fields.number() == kByteFallback) settings.byte_fallback = fields.flag();
    if (fields.number() == kUnknownId) settings.unknown_id = fields.integer();
    if (fields.number() == kBosId) settings.bos_id = fields.integer();
    if (fields.number() == kEosId) settings.eos_id = fields.integer();
  }
}

enum NormalizerField { kCharacterMap = 2, kAddDummyPrefix = 3, kRemoveExtraWhitespaces = 4, kEscapeWhitespaces = 5 };

void refuse_denormalizer(Fields fields) {
  while (fields.next()) {
    if (fields.number() == kCharacterMap && !fields.bytes().empty()) fail("denormalizer_spec is not supported");
  }
}

void read_normalizer_spec(Fields fields, Settings& settings) {
  while (fields.next()) {
    if (fields.number() == kCharacterMap) settings.character_map = fields.bytes();
    if (fields.number() == kAddDummyPrefix) settings.spaces.add_prefix = fields.flag();
    if (fields.number() == kRemoveExtraWhitespaces) settings.spaces.collapse = fields.flag();
    if (fields.number() == kEscapeWhitespaces && !fields.flag()) fail("escape_whitespaces = false is not supported");
  }
}

Settings read_model(Fields fields, Vocabulary& vocabulary) {
  enum { kPiece = 1, kTrainerSpec = 2, kNormalizerSpec = 3, kDenormalizerSpec = 5 };
  Settings settings;
  while (fields.next()) {
    const Fields inner(fields.bytes());
    if (fields.number() == kPiece) read_piece(inner, vocabulary);
    if (fields.number() == kTrainerSpec) read_trainer_spec(inner, settings);
    if (fields.number() == kNormalizerSpec) read_normalizer_spec(inner, settings);
    if (fields.number() == kDenormalizerSpec) refuse_denormalizer(inner);
    settings.has_normalizer |= fields.number() == kNormalizerSpec;
  }
  // It comes after the pieces, so this catches a file that was cut between two fields.
  if (!settings.has_normalizer) fail("truncated, or not a SentencePiece model: it has no normalizer_spec");
  return settings;
}

ModelOptions model_options(const Settings& settings, const Vocabulary& vocabulary) {
  const UnknownOptions unknown{.token = vocabulary.checked(settings.unknown_id),
                               .byte_fallback = settings.byte_fallback};
  if (settings.model_type == Settings::kUnigram) return UnigramOptions{.single_precision = true, .unknown = unknown};
  if (settings.model_type == Settings::kBpe) return BpeOptions{.by_score = true, .unknown = unknown};
  fail("model_type {} is not supported: only 1 (unigram) and 2 (BPE) are", settings.model_type);
}

}  // namespace

Description read_sentencepiece_model(const std::filesystem::path& path, bool prefix_only_at_input_start) {
  const std::string file = File(path).read_to_end(kMaxTextFileBytes);
  return within(path.string(), [&] {
    Description description;
    Vocabulary& vocabulary = description.vocabulary;
    Settings settings = read_model(Fields(file), vocabulary);
    settings.spaces.prefix_only_at_input_start = prefix_only_at_input_start;
    description.add_tokens_by_kind(AddedToken::Stage::kAlreadyNormal);
    if (!settings.character_map.empty()) {
      description.normalizers.push_back(map_longest_matches(settings.character_map, vocabulary));
    }
    description.normalizers.push_back(mark_spaces(settings.spaces));
    description.model = model_options(settings, vocabulary);
    description.decoding = sentencepiece_decoding(settings.spaces.add_prefix);
    if (settings.bos_id >= 0) description.bos = vocabulary.checked(settings.bos_id);
    if (settings.eos_id >= 0) description.eos = vocabulary.checked(settings.eos_id);
    if (description.eos) description.end_tokens.push_back(*description.eos);
    return description;
  });
}

}  // namespace ingot::tokenizer
