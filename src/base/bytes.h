#pragma once

#include <bit>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace ulpscope {

static_assert(std::endian::native == std::endian::little, "tensor files are read in place");

// Immutable bytes that keep their owner alive: a file mapping, a buffer, or a caller's array.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const void> owner, std::span<const std::byte> view) : owner_(std::move(owner)), view_(view) {}

  // Takes over a vector or a string.
  template <typename Container>
  static Bytes adopt(Container container) {
    auto owner = std::make_shared<const Container>(std::move(container));
    const auto view = std::as_bytes(std::span(*owner));
    return {std::move(owner), view};
  }

  const std::byte* data() const { return view_.data(); }
  size_t size() const { return view_.size(); }
  bool empty() const { return view_.empty(); }
  std::span<const std::byte> span() const { return view_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size()}; }

  // Throws if the range is not inside these bytes. File readers check first, to give a message that names the item.
  Bytes slice(size_t offset, size_t length) const;

 private:
  std::shared_ptr<const void> owner_;
  std::span<const std::byte> view_;
};

// Reads a value from an address of any alignment.
template <typename T>
T load_unaligned(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

}  // namespace ulpscope
