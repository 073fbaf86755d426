#include "base/buffer.h"

#include <atomic>
#include <bit>
#include <map>
#include <mutex>
#include <new>
#include <set>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/system.h"

namespace ulpscope {
namespace {

constexpr std::align_val_t kAlignment{64};
constexpr size_t kSmallestKept = size_t{16} << 10;
constexpr size_t kMostKept = size_t{96} << 20;
// The system limits the number of mappings.
constexpr size_t kSmallestInFile = size_t{256} << 10;

class BufferPool {
 public:
  std::byte* take(size_t size) {
    const std::scoped_lock lock(mutex_);
    const auto [first, end] = blocks_.equal_range(size);
    // Of the blocks with this size, the last was freed most recently, and is the likeliest to be in a cache.
    return first == end ? nullptr : remove(std::prev(end));
  }

  void give(std::byte* memory, size_t size) {
    const std::scoped_lock lock(mutex_);
    blocks_.emplace(size, memory);
    kept_ += size;
    drop_largest(std::min(kMostKept, memory_budget() / 16));
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    drop_largest(0);
  }

 private:
  using Blocks = std::multimap<size_t, std::byte*>;

  void drop_largest(size_t most_kept) {
    while (kept_ > most_kept) ::operator delete(remove(std::prev(blocks_.end())), kAlignment);
  }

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

// The pool is never destroyed, because a buffer may outlive static destruction inside a host program.
BufferPool& pool() {
  static BufferPool& instance = *new BufferPool;
  return instance;
}

// Linux grants more than it has, and kills the process that then uses it.
void require_room(size_t in_use) {
  const size_t limit = os::physical_memory() / 8 * 7;
  require(in_use <= limit,
          "the values needed at one time would take more than {:.1f} GiB, which is 7/8 of this machine's memory. Try "
          "smaller inputs.",
          static_cast<double>(limit) * 0x1p-30);
}

std::atomic<size_t> bytes_in_use = 0;
std::atomic<size_t> bytes_in_files = 0;
// This is 0 while no call of with_memory_budget is running.
std::atomic<size_t> requested_budget = 0;

std::shared_ptr<std::byte> buffer_in_file(size_t size) try {
  const std::shared_ptr<std::byte> memory = os::memory_in_file(size);
  bytes_in_files += size;
  return {memory.get(), [memory, size](std::byte*) { bytes_in_files -= size; }};
} catch (const Error& error) {
  fail(
      "the values need more than the {:.3g} GB of --memory, and a temporary file cannot take the rest: {}. Raise it, "
      "or set TMPDIR to a folder with room.",
      static_cast<double>(memory_budget()) / 1e9, error.what());
}

std::byte* allocate(size_t size) { return static_cast<std::byte*>(::operator new(size, kAlignment)); }

}  // namespace

std::shared_ptr<std::byte> allocate_buffer(size_t size) {
  require(size <= kMaxBufferBytes, "one value would take {} GiB, and the limit is {} GiB. Try smaller inputs.",
          size >> 30, kMaxBufferBytes >> 30);
  if (size < kSmallestKept) return {allocate(size), [](std::byte* memory) { ::operator delete(memory, kAlignment); }};
  // Round up to one of eight sizes per power of two, so that requests of nearly equal size can reuse a block.
  const size_t step = std::bit_floor(size) / 8;
  size = (size + step - 1) / step * step;
  require_room(bytes_in_use + bytes_in_files + size);
  if (size >= kSmallestInFile && bytes_in_use + size > memory_budget()) return buffer_in_file(size);
  std::byte* memory = pool().take(size);
  if (memory == nullptr) {
    // Memory use peaks when a block this large is allocated, so the pool is emptied first. Filling the new block costs
    // more than allocating the pooled ones again.
    if (size >= kMostKept / 2) release_freed_memory();
    memory = allocate(size);
  }
  bytes_in_use += size;
  const auto release = [size](std::byte* block) {
    bytes_in_use -= size;
    pool().give(block, size);
  };
  return {memory, release};
}

void release_freed_memory() {
  pool().clear();
  os::trim_heap();
}

size_t memory_budget() {
  const size_t requested = requested_budget;
  return requested > 0 ? requested : os::physical_memory() / 2;
}

void with_memory_budget(size_t bytes, FunctionRef<void()> body) {
  class Request {
   public:
    explicit Request(size_t own) : own_(own) {
      change([&](auto& all) { all.insert(own_); });
    }
    Request(const Request&) = delete;
    Request& operator=(const Request&) = delete;
    ~Request() {
      change([&](auto& all) { all.erase(all.find(own_)); });
    }

   private:
    static void change(FunctionRef<void(std::multiset<size_t>&)> edit) {
      static std::mutex mutex;
      static std::multiset<size_t> all;
      const std::scoped_lock lock(mutex);
      edit(all);
      requested_budget = all.empty() ? 0 : *all.begin();
    }

    size_t own_;
  };
  const Request request(std::max<size_t>(bytes, 1));
  body();
}

}  // namespace ulpscope
