// What RDRR manifests call "blake3". It has BLAKE3's tree and rounds, but other digests: the last four words of a state
// start mixed with the IV, and the root's halves are not folded together.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/format.h"

namespace ingot::doppler {

using Words = std::array<uint32_t, 16>;

constexpr Words kIv = {0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A, 0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19};
constexpr uint32_t kChunkStart = 1, kChunkEnd = 2, kParent = 4, kRoot = 8;
constexpr int64_t kChunkBytes = 1024, kBlockBytes = 64;

// The first eight words of the result are the next chaining value, or under kRoot the digest.
inline Words compress(const Words& chain, Words message, uint64_t counter, uint32_t length, uint32_t flags) {
  Words state = chain;
  std::copy_n(kIv.begin(), 8, &state[8]);
  state[12] ^= counter;
  state[13] ^= counter >> 32;
  state[14] ^= length;
  state[15] ^= flags;
#pragma GCC unroll 7
  for (int round = 0; round < 7; ++round) {
#pragma GCC unroll 16
    for (int half = 0; half < 16; ++half) {
      const int column = half / 2 % 4, slant = half / 8;
      uint32_t &a = state[column], &b = state[4 + (column + slant) % 4];
      uint32_t &c = state[8 + (column + 2 * slant) % 4], &d = state[12 + (column + 3 * slant) % 4];
      a += b + message[half];
      d = std::rotr(d ^ a, half % 2 == 0 ? 16 : 8);
      c += d;
      b = std::rotr(b ^ c, half % 2 == 0 ? 12 : 7);
    }
    const Words m = message;
    message = {m[2], m[6], m[3], m[10], m[7], m[0], m[4], m[13], m[1], m[11], m[12], m[5], m[9], m[14], m[15], m[8]};
  }
  for (int i = 0; i < 8 && (flags & kRoot) == 0; ++i) state[i] ^= state[i + 8];
  return state;
}

// Of the `size` bytes from `start` on. `bytes` holds them, or is null until a subtree is small enough to read at once.
inline Words subtree(const File& file, int64_t start, int64_t size, const std::byte* bytes, uint32_t root) {
  std::vector<std::byte> buffer;
  if (bytes == nullptr && size <= 1 << 20) {
    buffer.resize(size + 1);
    file.read(start, std::span(buffer).first(size));
    bytes = buffer.data();
  }
  if (size > kChunkBytes) {
    const int64_t left = std::bit_floor<uint64_t>(size - 1);
    Words children = subtree(file, start, left, bytes, 0);
    std::copy_n(subtree(file, start + left, size - left, bytes ? bytes + left : nullptr, 0).begin(), 8, &children[8]);
    return compress(kIv, children, 0, kBlockBytes, kParent | root);
  }
  Words chain = kIv;
  for (int64_t at = 0; at == 0 || at < size; at += kBlockBytes) {
    Words block{};
    const int64_t length = std::min(kBlockBytes, size - at);
    std::memcpy(block.data(), bytes + at, length);
    const uint32_t flags = (at == 0 ? kChunkStart : 0) | (at + length == size ? kChunkEnd | root : 0);
    chain = compress(chain, block, start / kChunkBytes, length, flags);
  }
  return chain;
}

inline std::string hash(const File& file) {
  const auto digest = std::bit_cast<std::array<uint8_t, 64>>(subtree(file, 0, file.size(), nullptr, kRoot));
  std::string text;
  for (int i = 0; i < 32; ++i) text += formatted("{:02x}", digest[i]);
  return text;
}

}  // namespace ingot::doppler
