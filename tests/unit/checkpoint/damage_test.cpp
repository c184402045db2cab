// A damaged file either opens and reads, or is an Error: nothing else may come of it.
#include <fstream>
#include <random>

#include <gtest/gtest.h>
#include <unistd.h>

#include "base/error.h"
#include "checkpoint/checkpoint.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

template <typename... Numbers>
std::string packed(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

std::string sized(const std::string& text) { return packed(uint64_t{text.size()}) + text; }

std::string small_gguf() {
  std::string bytes = "GGUF" + packed(3U, 2UL, 2UL);
  bytes += sized("general.alignment") + packed(4U, 8U);
  bytes += sized("words") + packed(9U, 8U, 2UL) + sized("a") + sized("bc");
  bytes += sized("floats") + packed(1U, 2UL, 0U, 0UL);
  bytes += sized("q8_0") + packed(2U, 32UL, 1UL, 8U, 8UL);
  bytes.resize((bytes.size() + 7) / 8 * 8);
  return bytes + packed(1.0F, 2.0F) + std::string(34, '\1');
}

std::string small_safetensors() {
  return sized(R"({"floats":{"dtype":"F32","shape":[2],"data_offsets":[0,8]},)"
               R"("mask":{"dtype":"BOOL","shape":[1,3],"data_offsets":[8,11]}})") +
         packed(1.0F, 2.0F) + "abc";
}

class Damage : public testing::TestWithParam<std::string> {
 protected:
  Damage() {
    fs::create_directories(folder_);
    std::ofstream(folder_ / "config.json") << "{}";
  }
  ~Damage() override { fs::remove_all(folder_); }

  static std::string whole() { return GetParam() == "gguf" ? small_gguf() : small_safetensors(); }

  Checkpoint open(const std::string& bytes) const {
    const fs::path path = folder_ / ("model." + GetParam());
    fs::remove(path);
    std::ofstream(path, std::ios::binary) << bytes;
    return open_checkpoint(path);
  }

 private:
  fs::path folder_ = fs::temp_directory_path() / formatted("ingot-damage-{}", getpid());
};

TEST_P(Damage, EveryTruncationIsRefused) {
  const std::string bytes = whole();
  EXPECT_EQ(open(bytes).tensors.at("floats").floats(), (std::vector<float>{1, 2}));
  for (size_t size = 0; size < bytes.size(); ++size) EXPECT_THROW(open(bytes.substr(0, size)), Error) << size;
}

TEST_P(Damage, CorruptionIsRefusedOrStaysWithinTheFile) {
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string bytes = whole();
    for (int i = 0; i <= trial % 3; ++i)
      bytes[random() % bytes.size()] = trial % 2 == 0 ? random() : '0' + random() % 10;
    std::optional<Checkpoint> checkpoint;
    try {
      checkpoint = open(bytes);
    } catch (const Error&) {
      ++refused;
      continue;
    }
    for (const auto& [name, tensor] : checkpoint->tensors) {
      if (tensor.type != nullptr) {
        EXPECT_LE(tensor.floats().size(), 2 * bytes.size());
      }
    }
  }
  EXPECT_GT(refused, 300);
}

INSTANTIATE_TEST_SUITE_P(Checkpoint, Damage, testing::Values("gguf", "safetensors"));

}  // namespace
}  // namespace ingot
