// SHA-256, as FIPS 180-4 defines it. A browser's own takes only a whole message, and cannot be waited for.
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/sha256.h"

namespace ingot {
namespace {

constexpr size_t kBlockBytes = 64;
using Words = std::array<uint32_t, 8>;

// The first 32 bits of the fractional parts of a root of each of the first primes.
template <size_t kCount>
std::array<uint32_t, kCount> fractions_of(double (*root)(double)) {
  std::array<uint32_t, kCount> fractions{};
  for (int number = 2, found = 0; found < kCount; ++number) {
    int divisor = 2;
    while (number % divisor != 0) ++divisor;
    if (divisor == number) fractions[found++] = static_cast<uint32_t>(std::fmod(root(number), 1) * 0x1p32);
  }
  return fractions;
}

void compress(Words& hash, const char* block) {
  using std::rotr;
  static const std::array<uint32_t, 64> kConstants = fractions_of<64>(std::cbrt);
  std::array<uint32_t, 16> schedule;
  std::memcpy(schedule.data(), block, kBlockBytes);
  auto [a, b, c, d, e, f, g, h] = hash;
#pragma GCC unroll 64
  for (int round = 0; round < 64; ++round) {
    uint32_t& word = schedule[round % 16];
    const uint32_t early = schedule[(round + 1) % 16], late = schedule[(round + 14) % 16];
    word = round < 16 ? __builtin_bswap32(word)
                      : word + (rotr(early, 7) ^ rotr(early, 18) ^ early >> 3) + schedule[(round + 9) % 16] +
                            (rotr(late, 17) ^ rotr(late, 19) ^ late >> 10);
    const uint32_t first =
        h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + (g ^ (e & (f ^ g))) + kConstants[round] + word;
    const uint32_t second = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) | (c & (a | b)));
    h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
  }
  for (int index = 0; const uint32_t word : {a, b, c, d, e, f, g, h}) hash[index++] += word;
}

}  // namespace

struct Hasher::State {
  Words hash = fractions_of<8>(std::sqrt);
  std::array<char, kBlockBytes> block{};
  uint64_t bytes = 0;
};

Hasher::Hasher(Algorithm algorithm) : state_(new State, [](State* state) { delete state; }) {
  if (algorithm != Algorithm::kSha256) fail("a browser's module has only SHA-256");
}

void Hasher::add(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t held = state_->bytes % kBlockBytes, count = bytes.copy(&state_->block[held], kBlockBytes - held);
    bytes.remove_prefix(count);
    state_->bytes += count;
    if (held + count == kBlockBytes) compress(state_->hash, state_->block.data());
  }
}

std::string Hasher::finish() {
  const auto bits = std::bit_cast<std::array<char, 8>>(__builtin_bswap64(state_->bytes * 8));
  add("\x80");
  while (state_->bytes % kBlockBytes != kBlockBytes - bits.size()) add(std::string(1, '\0'));
  add({bits.data(), bits.size()});
  std::string text;
  for (const uint32_t word : state_->hash) text += formatted("{:08x}", word);
  return text;
}

}  // namespace ingot
