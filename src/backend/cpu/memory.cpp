#include "backend/cpu/memory.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include <sys/mman.h>

#include "base/error.h"

namespace ingot::cpu {
namespace {

// A browser's memory has no huge pages, and costs as much whether or not it is touched.
constexpr size_t kSmallPage = 4096, kHugePage = kInBrowser ? kSmallPage : size_t{2} << 20;
constexpr size_t kSlabBytes = kInBrowser ? 0 : size_t{256} << 20;

std::byte* map(size_t size) {
  void* data = kInBrowser ? std::aligned_alloc(kCacheLine, size)
                          : mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == nullptr || data == MAP_FAILED)
    fail(Error::Kind::kOutOfMemory, "cannot allocate {} of memory", formatted_bytes(size));
  if (kInBrowser) std::memset(data, 0, size);
  return static_cast<std::byte*>(data);
}

// A huge page must be aligned, so this maps one too many and trims the ends.
std::byte* map_huge(size_t size) {
  std::byte* mapped = map(size + kHugePage);
  const size_t before = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  if (before > 0) munmap(mapped, before);
  munmap(mapped + before + size, kHugePage - before);
  madvise(mapped + before, size, MADV_HUGEPAGE);
  return mapped + before;
}

}  // namespace

int64_t touched_bytes(int64_t used) { return round_up(used, used >= kHugePage ? kHugePage : kSmallPage); }

Mapping::Mapping(size_t size) {
  size = touched_bytes(size);
  data_ = {size >= kHugePage && !kInBrowser ? map_huge(size) : map(size), Unmap{size}};
}

void Mapping::Unmap::operator()(std::byte* data) const {
  if constexpr (kInBrowser) return std::free(data);
  munmap(data, size);
}

std::byte* Arena::allocate(size_t size) {
  size = round_up(size, kCacheLine);
  if (slabs_.empty() || used_ + size > slabs_.back().size()) {
    slabs_.emplace_back(std::max(size, kSlabBytes));
    used_ = 0;
  }
  used_ += size;
  return slabs_.back().data() + used_ - size;
}

}  // namespace ingot::cpu
