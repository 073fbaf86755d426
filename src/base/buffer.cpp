#include "base/buffer.h"

#include <unistd.h>

#include <atomic>
#include <bit>
#include <map>
#include <mutex>
#include <new>

#include "base/error.h"

namespace ulpscope {
namespace {

constexpr std::align_val_t kAlignment{64};
constexpr size_t kSmallestKept = size_t{16} << 10;
constexpr size_t kMostKept = size_t{192} << 20;

class Pool {
 public:
  std::byte* take(size_t size) {
    const std::scoped_lock lock(mutex_);
    const auto [first, end] = blocks_.equal_range(size);
    // The last of its size was freed last, and is the likeliest to be in a cache.
    return first == end ? nullptr : remove(std::prev(end));
  }

  void give(std::byte* memory, size_t size) {
    const std::scoped_lock lock(mutex_);
    blocks_.emplace(size, memory);
    kept_ += size;
    while (kept_ > kMostKept) ::operator delete(remove(std::prev(blocks_.end())), kAlignment);
  }

 private:
  using Blocks = std::multimap<size_t, std::byte*>;

  std::byte* remove(Blocks::iterator block) {
    std::byte* memory = block->second;
    kept_ -= block->first;
    blocks_.erase(block);
    return memory;
  }

  std::mutex mutex_;
  Blocks blocks_;
  size_t kept_ = 0;
};

// Never destroyed, because a buffer may outlive static destruction inside a host program.
Pool& pool() {
  static Pool& instance = *new Pool;
  return instance;
}

// Linux grants more than it has, and kills the process that then uses it.
void require_room(size_t in_use) {
  static const size_t limit = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE) / 8 * 7;
  require(in_use <= limit,
          "the values needed at one time would take more than {:.1f} GiB, which is 7/8 of this machine's memory. Try "
          "smaller inputs.",
          static_cast<double>(limit) * 0x1p-30);
}

std::atomic<size_t> bytes_in_use = 0;

std::byte* allocate(size_t size) { return static_cast<std::byte*>(::operator new(size, kAlignment)); }

}  // namespace

std::shared_ptr<std::byte> allocate_buffer(size_t size) {
  require(size <= kMaxBufferBytes, "one value would take {} GiB, and the limit is {} GiB. Try smaller inputs.",
          size >> 30, kMaxBufferBytes >> 30);
  if (size < kSmallestKept) return {allocate(size), [](std::byte* memory) { ::operator delete(memory, kAlignment); }};
  // Eight sizes to each power of two, so that near misses share a block.
  const size_t step = std::bit_floor(size) / 8;
  size = (size + step - 1) / step * step;
  require_room(bytes_in_use + size);
  std::byte* memory = pool().take(size);
  if (memory == nullptr) memory = allocate(size);
  bytes_in_use += size;
  const auto release = [size](std::byte* block) {
    bytes_in_use -= size;
    pool().give(block, size);
  };
  return {memory, release};
}

}  // namespace ulpscope
