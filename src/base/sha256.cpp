#include "base/sha256.h"

#include <array>

#include <openssl/evp.h>

#include "base/error.h"

namespace ingot {
namespace {

void check(bool succeeded) {
  if (!succeeded) fail(Error::Kind::kSystem, "OpenSSL cannot compute a hash");
}

}  // namespace

Hasher::Hasher(Algorithm algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  check(context_ && EVP_DigestInit(context_.get(), algorithm == Algorithm::kSha1 ? EVP_sha1() : EVP_sha256()) == 1);
}

void Hasher::add(std::string_view bytes) { check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1); }

std::string Hasher::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  check(EVP_DigestFinal(context_.get(), digest.data(), &size) == 1);
  std::string text;
  for (unsigned i = 0; i < size; ++i) text += formatted("{:02x}", digest[i]);
  return text;
}

}  // namespace ingot
