#include "base/sha256.h"

#include <algorithm>
#include <array>

#ifndef __EMSCRIPTEN__
#include <openssl/evp.h>
#endif

#include "base/error.h"
#include "base/file.h"

namespace ingot {

#ifndef __EMSCRIPTEN__  // see web/wasm/hasher.cpp
namespace {

void check(bool succeeded) {
  if (!succeeded) fail(Error::Kind::kSystem, "OpenSSL cannot compute a hash");
}

}  // namespace

struct Hasher::State {
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

Hasher::Hasher(Algorithm algorithm) : state_(new State, [](State* state) { delete state; }) {
  const EVP_MD* digest = algorithm == Algorithm::kSha1 ? EVP_sha1() : EVP_sha256();
  check(state_->context && EVP_DigestInit(state_->context.get(), digest) == 1);
}

void Hasher::add(std::string_view bytes) {
  check(EVP_DigestUpdate(state_->context.get(), bytes.data(), bytes.size()) == 1);
}

std::string Hasher::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  check(EVP_DigestFinal(state_->context.get(), digest.data(), &size) == 1);
  std::string text;
  for (unsigned i = 0; i < size; ++i) text += formatted("{:02x}", digest[i]);
  return text;
}
#endif

std::string sha256(std::string_view bytes) {
  Hasher hasher;
  hasher.add(bytes);
  return hasher.finish();
}

std::string sha256(const File& file, int64_t offset, int64_t size, const std::stop_token& stop) {
  Hasher hasher;
  std::string bytes;
  for (int64_t done = 0; done < size && !stop.stop_requested(); done += bytes.size()) {
    bytes.resize(std::min<int64_t>(size - done, 1 << 18));
    file.read(offset + done, std::as_writable_bytes(std::span(bytes)));
    hasher.add(bytes);
  }
  return hasher.finish();
}

}  // namespace ingot
