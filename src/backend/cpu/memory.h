// Memory straight from the system: zeroed, aligned for any vector, on huge pages, and free of cost until it is touched.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/platform.h"

namespace ingot::cpu {

constexpr int kCacheLine = 64;

template <typename T>
constexpr T divide_up(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return divide_up(value, multiple) * multiple;
}

inline void prefetch_bytes(const void* data, int64_t size) {
  if constexpr (kInBrowser) return;  // WebAssembly has no such instruction
  for (int64_t offset = 0; offset < size; offset += kCacheLine) {
    __builtin_prefetch(static_cast<const char*>(data) + offset);
    asm volatile("");  // or the compiler may drop a loop that does nothing else
  }
}

class Mapping {
 public:
  Mapping() = default;
  explicit Mapping(size_t size);

  std::byte* data() const { return data_.get(); }
  size_t size() const { return data_.get_deleter().size; }

 private:
  struct Unmap {
    size_t size;
    void operator()(std::byte* data) const;
  };

  std::unique_ptr<std::byte, Unmap> data_;
};

// What using the start of a mapping costs: whole huge pages, if it is large enough to have them.
int64_t touched_bytes(int64_t used);

// Scratch that grows on demand.
template <typename T>
class Buffer {
 public:
  // Growing loses the contents.
  T* reserve(size_t count) {
    if (count * sizeof(T) > mapping_.size()) mapping_ = Mapping(std::bit_ceil(count * sizeof(T)));
    return data();
  }
  T* data() const { return reinterpret_cast<T*>(mapping_.data()); }

 private:
  Mapping mapping_;
};

// Allocations that last as long as the arena. They share huge pages, so small ones waste none.
class Arena {
 public:
  std::byte* allocate(size_t size);

 private:
  std::vector<Mapping> slabs_;
  size_t used_ = 0;  // of the last slab
};

}  // namespace ingot::cpu
