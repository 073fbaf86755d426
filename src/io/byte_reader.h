#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace ulpscope {

// Reads fields one after another, and throws at the end of the data.
class ByteReader {
 public:
  explicit ByteReader(std::string_view data) : data_(data) {}

  size_t position() const { return position_; }
  std::string_view rest() const { return data_.substr(position_); }
  void set_big_endian() { big_endian_ = true; }

  std::string_view take(uint64_t count) {
    require(count <= data_.size() - position_,
            "{} bytes are needed at byte {}, but the data ends at byte {}. Was the copy cut short?", count, position_,
            data_.size());
    position_ += count;
    return data_.substr(position_ - count, count);
  }

  template <typename T>
  T read() {
    std::array<char, sizeof(T)> bytes{};
    take(sizeof(T)).copy(bytes.data(), sizeof(T));
    if (big_endian_) std::ranges::reverse(bytes);
    return std::bit_cast<T>(bytes);
  }

  // Reads a length of the type Length, and then that many bytes.
  template <typename Length>
  std::string_view counted() {
    return take(read<Length>());
  }

 private:
  std::string_view data_;
  size_t position_ = 0;
  bool big_endian_ = false;
};

}  // namespace ulpscope
