// SHA-256, and SHA-1, by which Git names the small files of a repository.
#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

namespace ingot {

class File;

class Hasher {
 public:
  enum class Algorithm { kSha256, kSha1 };

  explicit Hasher(Algorithm algorithm = Algorithm::kSha256);

  void add(std::string_view bytes);
  std::string finish();  // in lower-case hexadecimal

 private:
  struct State;

  std::unique_ptr<State, void (*)(State*)> state_;
};

std::string sha256(std::string_view bytes);
// Of part of a file. After a stop is requested, the result means nothing.
std::string sha256(const File& file, int64_t offset, int64_t size, const std::stop_token& stop = {});

}  // namespace ingot
