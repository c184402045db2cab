// SHA-256, and SHA-1, by which Git names the small files of a repository.
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace ingot {

class Hasher {
 public:
  enum class Algorithm { kSha256, kSha1 };

  explicit Hasher(Algorithm algorithm = Algorithm::kSha256);

  void add(std::string_view bytes);
  std::string finish();  // in lower-case hexadecimal

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace ingot
