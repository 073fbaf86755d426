#include "numeric/convert.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/bytes.h"
#include "base/parallel.h"
#include "numeric/convert_kernels.h"

namespace ulpscope {
namespace {

constexpr int64_t kTask = 1 << 16;
constexpr size_t kChunk = 1024;  // Codes and values of one chunk stay in the L1 cache.

template <typename T>
constexpr Format kFormatOf = sizeof(T) == 8 ? Format::f64 : Format::f32;

uint64_t load_code(const std::byte* codes, size_t index, size_t bytes) {
  if (bytes == 1) return static_cast<uint8_t>(codes[index]);
  if (bytes == 2) return load_unaligned<uint16_t>(codes + 2 * index);
  if (bytes == 4) return load_unaligned<uint32_t>(codes + 4 * index);
  return load_unaligned<uint64_t>(codes + 8 * index);
}

template <typename T>
void encode_piece(const T* values, size_t count, Format format, Rounding rounding, std::byte* codes) {
  const size_t bytes = bytes_of(format);
  if (format == kFormatOf<T> && !rounding.saturate) {
    std::memcpy(codes, values, count * bytes);
    return;
  }
  for (size_t i = encode_vectors(values, count, format, rounding, codes); i < count; ++i) {
    const uint64_t code = encode(values[i], format, rounding);
    std::memcpy(codes + i * bytes, &code, bytes);
  }
}

template <typename T>
void decode_piece(const std::byte* codes, size_t count, Format format, T* values) {
  if (format == kFormatOf<T>) {
    std::memcpy(values, codes, count * sizeof(T));
  } else if (format == Format::f64) {
    // This is reached only with T = float, where decoding an f64 means rounding it.
    std::array<double, kChunk> wide;
    for (size_t first = 0; first < count; first += kChunk) {
      const size_t length = std::min(kChunk, count - first);
      std::memcpy(wide.data(), codes + first * sizeof(double), length * sizeof(double));
      encode_piece(wide.data(), length, kFormatOf<T>, {}, reinterpret_cast<std::byte*>(values + first));
    }
  } else {
    for (size_t i = decode_vectors(codes, count, format, values); i < count; ++i) {
      values[i] = static_cast<T>(decode(load_code(codes, i, bytes_of(format)), format));
    }
  }
}

template <typename T>
void round_piece(const T* values, size_t count, Format format, Rounding rounding, T* results) {
  std::array<std::byte, kChunk * sizeof(double)> codes;
  for (size_t first = 0; first < count; first += kChunk) {
    const size_t length = std::min(kChunk, count - first);
    encode_piece(values + first, length, format, rounding, codes.data());
    decode_piece(codes.data(), length, format, results + first);
  }
}

template <typename T>
void encode_all(std::span<const T> values, Format format, std::byte* codes, Rounding rounding) {
  parallel_for(std::ssize(values), kTask, [&](int64_t begin, int64_t end) {
    encode_piece(values.data() + begin, end - begin, format, rounding, codes + begin * bytes_of(format));
  });
}

template <typename T>
void decode_all(const std::byte* codes, Format format, std::span<T> values) {
  parallel_for(std::ssize(values), kTask, [&](int64_t begin, int64_t end) {
    decode_piece(codes + begin * bytes_of(format), end - begin, format, values.data() + begin);
  });
}

template <typename T>
void round_all(std::span<const T> values, Format format, std::span<T> results, Rounding rounding) {
  parallel_for(std::ssize(values), kTask, [&](int64_t begin, int64_t end) {
    round_piece(values.data() + begin, end - begin, format, rounding, results.data() + begin);
  });
}

template <typename T>
bool holds_each(Format format, std::span<const T> values) {
  if (format == Format::f64 || format == kFormatOf<T>) return true;
  std::array<T, kChunk> rounded;
  for (size_t first = 0; first < values.size(); first += kChunk) {
    const std::span<const T> chunk = values.subspan(first, std::min(kChunk, values.size() - first));
    round_piece(chunk.data(), chunk.size(), format, {}, rounded.data());
    if (std::memcmp(chunk.data(), rounded.data(), chunk.size_bytes()) == 0) continue;
    for (size_t i = 0; i < chunk.size(); ++i) {
      if (chunk[i] != rounded[i] && !std::isnan(chunk[i])) return false;
    }
  }
  return true;
}

}  // namespace

void encode_array(std::span<const double> values, Format format, std::byte* codes, Rounding rounding) {
  encode_all(values, format, codes, rounding);
}

void encode_array(std::span<const float> values, Format format, std::byte* codes, Rounding rounding) {
  encode_all(values, format, codes, rounding);
}

void encode_array(std::span<const int64_t> values, Format format, std::byte* codes) {
  const size_t bytes = bytes_of(format);
  const uint64_t mask = ~uint64_t{0} >> (64 - info(format).bits);
  for (size_t i = 0; i < values.size(); ++i) {
    const uint64_t code = format == Format::boolean ? uint64_t{values[i] != 0} : values[i] & mask;
    std::memcpy(codes + i * bytes, &code, bytes);
  }
}

void decode_array(const std::byte* codes, Format format, std::span<double> values) {
  decode_all(codes, format, values);
}

void decode_array(const std::byte* codes, Format format, std::span<float> values) { decode_all(codes, format, values); }

void decode_array(const std::byte* codes, Format format, std::span<int64_t> values) {
  for (size_t i = 0; i < values.size(); ++i) values[i] = decode_integer(load_code(codes, i, bytes_of(format)), format);
}

void round_array(std::span<const double> values, Format format, std::span<double> results, Rounding rounding) {
  round_all(values, format, results, rounding);
}

void round_array(std::span<const float> values, Format format, std::span<float> results, Rounding rounding) {
  round_all(values, format, results, rounding);
}

bool holds_all(Format format, std::span<const double> values) { return holds_each(format, values); }

bool holds_all(Format format, std::span<const float> values) { return holds_each(format, values); }

}  // namespace ulpscope
