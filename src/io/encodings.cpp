#include "io/encodings.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "numeric/convert.h"

namespace ulpscope {
namespace {

// Calls body(T{}) with the unsigned type of `bytes` bytes.
template <typename Body>
void with_code_type(int bytes, const Body& body) {
  if (bytes == 1) return body(uint8_t{});
  if (bytes == 2) return body(uint16_t{});
  if (bytes == 4) return body(uint32_t{});
  return body(uint64_t{});
}

// An encoding on top of another tensor, which may have one of its own.
class View : public Encoding {
 public:
  View(Tensor source, std::string name) : source_(std::move(source)), name_(std::move(name)) {}

  std::string description() const override {
    if (source_.encoding() == nullptr) return name_;
    return source_.encoding()->description() + (name_.empty() ? "" : ", " + name_);
  }

 protected:
  const Tensor& source() const { return source_; }

 private:
  Tensor source_;
  std::string name_;
};

class Reinterpreted : public View {
 public:
  Reinterpreted(const Tensor& source, int width, int64_t offset) : View(source, ""), width_(width), offset_(offset) {}

  void read(int64_t first, int64_t count, std::byte* codes) const override {
    const int64_t unit = bytes_of(source().format());
    const int64_t begin = offset_ + first * width_;
    const int64_t skipped = begin % unit;
    const Bytes stored = source().codes(begin / unit, (skipped + count * width_ + unit - 1) / unit);
    std::memcpy(codes, stored.data() + skipped, count * width_);
  }

 private:
  int width_;
  int64_t offset_;
};

struct StridedAxis {
  int64_t extent;
  int64_t stride;
};

class Strided : public View {
 public:
  // There are at least two axes.
  Strided(const Tensor& storage, std::vector<StridedAxis> axes, int64_t offset)
      : View(storage, "strided"), axes_(std::move(axes)), offset_(offset) {}

  void read(int64_t first, int64_t count, std::byte* codes) const override {
    const Bytes storage = whole_storage();
    with_code_type(bytes_of(source().format()),
                   [&]<typename Code>(Code) { gather<sizeof(Code)>(storage.data(), first, count, codes); });
  }

 private:
  // In a transposed matrix neighbouring rows share cache lines, so they are copied together.
  static constexpr int64_t kRowsTogether = 16;

  Bytes whole_storage() const {
    const std::scoped_lock lock(mutex_);
    if (storage_.empty()) storage_ = source().codes();
    return storage_;
  }

  int64_t position_of(int64_t index) const {
    int64_t position = offset_;
    for (size_t axis = axes_.size(); axis-- > 0; index /= axes_[axis].extent) {
      position += index % axes_[axis].extent * axes_[axis].stride;
    }
    return position;
  }

  template <int64_t kWidth>
  void gather(const std::byte* storage, int64_t first, int64_t count, std::byte* codes) const {
    const StridedAxis column_axis = axes_.back();
    const StridedAxis row_axis = axes_[axes_.size() - 2];
    while (count > 0) {
      const int64_t columns = std::min(count, column_axis.extent - first % column_axis.extent);
      const int64_t rows_left = row_axis.extent - first / column_axis.extent % row_axis.extent;
      const int64_t rows = columns < column_axis.extent ? 1 : std::min({kRowsTogether, rows_left, count / columns});
      const std::byte* corner = storage + position_of(first) * kWidth;
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = 0; row < rows; ++row) {
          std::memcpy(codes + (row * columns + column) * kWidth,
                      corner + (row * row_axis.stride + column * column_axis.stride) * kWidth, kWidth);
        }
      }
      first += rows * columns;
      count -= rows * columns;
      codes += rows * columns * kWidth;
    }
  }

  std::vector<StridedAxis> axes_;
  int64_t offset_;
  mutable std::mutex mutex_;
  mutable Bytes storage_;
};

// The fewest axes that visit the same elements in the same order.
std::vector<StridedAxis> merged_axes(const Shape& shape, const std::vector<int64_t>& strides) {
  std::vector<StridedAxis> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    if (!axes.empty() && axes.back().stride == shape[i] * strides[i]) {
      axes.back() = {axes.back().extent * shape[i], strides[i]};
    } else {
      axes.push_back({shape[i], strides[i]});
    }
  }
  return axes;
}

bool view_fits(const Shape& shape, const std::vector<int64_t>& strides, int64_t offset, int64_t storage_size) {
  int64_t last = offset;
  for (size_t i = 0; i < shape.size(); ++i) {
    int64_t reach = 0;
    if (strides[i] < 0 || __builtin_mul_overflow(shape[i] - 1, strides[i], &reach)) return false;
    if (__builtin_add_overflow(last, reach, &last)) return false;
  }
  return offset >= 0 && last < storage_size;
}

class ByteSwapped : public View {
 public:
  explicit ByteSwapped(const Tensor& source) : View(source, "big-endian") {}

  void read(int64_t first, int64_t count, std::byte* codes) const override {
    const Bytes stored = source().codes(first, count);
    with_code_type(bytes_of(source().format()), [&]<typename Code>(Code) {
      for (size_t at = 0; at < stored.size(); at += sizeof(Code)) {
        const uint64_t swapped = __builtin_bswap64(load_unaligned<Code>(stored.data() + at)) >> (64 - 8 * sizeof(Code));
        std::memcpy(codes + at, &swapped, sizeof(Code));
      }
    });
  }
};

class BitPacked : public Encoding {
 public:
  BitPacked(Bytes packed, int bits) : packed_(std::move(packed)), bits_(bits) {}

  void read(int64_t first, int64_t count, std::byte* codes) const override {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t bit = (first + i) * bits_;
      auto window = std::to_integer<unsigned>(packed_.data()[bit / 8]);
      if (bit % 8 + bits_ > 8) window |= std::to_integer<unsigned>(packed_.data()[bit / 8 + 1]) << 8;
      codes[i] = static_cast<std::byte>((window >> (bit % 8)) & ((1U << bits_) - 1));
    }
  }

  std::string description() const override { return "packed"; }

 private:
  Bytes packed_;
  int bits_;
};

// Keeps 53 bits of a 64-bit integer, and sets the last of them if any were dropped ("round to odd"). Rounding that to
// a narrower format gives what rounding the integer would; going through the nearest f64 could land on a false tie.
double rounded_to_odd(uint64_t magnitude) {
  const int dropped = std::max(0, static_cast<int>(std::bit_width(magnitude)) - 53);
  const uint64_t kept = magnitude >> dropped;
  return static_cast<double>((kept | uint64_t{kept << dropped != magnitude}) << dropped);
}

double rounded_to_f64(uint64_t magnitude, RoundingMode mode) {
  if (mode == RoundingMode::nearest_even || magnitude >> 53 == 0) return static_cast<double>(magnitude);
  const uint64_t step = uint64_t{1} << (std::bit_width(magnitude) - 53);
  const bool up = mode == RoundingMode::nearest_away && magnitude % step >= step / 2;
  return static_cast<double>(magnitude - magnitude % step) + static_cast<double>(up ? step : 0);
}

// The code for a 64-bit integer, which f64 may not hold.
uint64_t encode_wide_integer(uint64_t code, Format from, Format to, Rounding rounding) {
  const bool negative = from == Format::i64 && static_cast<int64_t>(code) < 0;
  if (to == Format::u64) return negative ? 0 : code;
  if (to == Format::i64) return negative ? code : std::min<uint64_t>(code, INT64_MAX);
  const uint64_t magnitude = negative ? 0 - code : code;
  const double value = to == Format::f64 ? rounded_to_f64(magnitude, rounding.mode) : rounded_to_odd(magnitude);
  return encode(negative ? -value : value, to, rounding);
}

class Converted : public View {
 public:
  Converted(const Tensor& source, Format format, Rounding rounding)
      : View(source, fmt::format("from {}", name_of(source.format()))), format_(format), rounding_(rounding) {}

  void read(int64_t first, int64_t count, std::byte* codes) const override {
    const Bytes stored = source().codes(first, count);
    const int width = bytes_of(source().format());
    parallel_for(count, kPiece, [&](int64_t begin, int64_t end) {
      convert(stored.data() + begin * width, end - begin, codes + begin * bytes_of(format_));
    });
  }

 private:
  static constexpr int64_t kPiece = 4096;

  void convert(const std::byte* stored, size_t count, std::byte* codes) const {
    const Format from = source().format();
    if (from == Format::i64 || from == Format::u64) {
      for (size_t i = 0; i < count; ++i) {
        const uint64_t code = encode_wide_integer(load_unaligned<uint64_t>(stored + 8 * i), from, format_, rounding_);
        std::memcpy(codes + i * bytes_of(format_), &code, bytes_of(format_));
      }
      return;
    }
    std::array<double, kPiece> values;
    decode_array(stored, from, std::span(values.data(), count));
    encode_array(std::span<const double>(values.data(), count), format_, codes, rounding_);
  }

  Format format_;
  Rounding rounding_;
};

}  // namespace

Tensor byte_tensor(const Bytes& bytes) { return {Format::u8, {static_cast<int64_t>(bytes.size())}, bytes}; }

Tensor reinterpreted(const Tensor& source, Format format, Shape shape, int64_t byte_offset) {
  const int64_t needed = element_count(shape) * bytes_of(format);
  const int64_t stored = source.size() * bytes_of(source.format());
  if (byte_offset < 0 || byte_offset > stored || needed > stored - byte_offset) {
    fail("{} {} takes {} bytes from byte {}, but the data ends at byte {}. Was the copy cut short?", name_of(format),
         shape_text(shape), needed, byte_offset, stored);
  }
  if (source.encoding() == nullptr) return {format, std::move(shape), source.codes().slice(byte_offset, needed)};
  return {format, std::move(shape), std::make_shared<Reinterpreted>(source, bytes_of(format), byte_offset)};
}

Tensor strided(const Tensor& storage, Shape shape, const std::vector<int64_t>& strides, int64_t offset) {
  require(strides.size() == shape.size(), "there are {} strides for {} axes", strides.size(), shape.size());
  if (element_count(shape) == 0) return {storage.format(), std::move(shape), Bytes()};
  if (!view_fits(shape, strides, offset, storage.size())) {
    fail("shape {} with strides {} and offset {} reaches outside its storage of {} elements", shape_text(shape),
         shape_text(strides), offset, storage.size());
  }
  std::vector<StridedAxis> axes = merged_axes(shape, strides);
  if (axes.empty() || (axes.size() == 1 && axes[0].stride == 1)) {
    return reinterpreted(storage, storage.format(), std::move(shape), offset * bytes_of(storage.format()));
  }
  if (axes.size() == 1) axes.insert(axes.begin(), {1, 0});
  return {storage.format(), std::move(shape), std::make_shared<Strided>(storage, std::move(axes), offset)};
}

Tensor byte_swapped(const Tensor& source) {
  if (bytes_of(source.format()) == 1) return source;
  return {source.format(), source.shape(), std::make_shared<ByteSwapped>(source)};
}

Tensor bit_packed(Format format, Shape shape, const Bytes& packed) {
  const int bits = info(format).bits;
  const int64_t needed = (element_count(shape) * bits + 7) / 8;
  if (std::cmp_not_equal(packed.size(), needed)) {
    fail("packed {} {} takes {} bytes, but there are {}", name_of(format), shape_text(shape), needed, packed.size());
  }
  return {format, std::move(shape), std::make_shared<BitPacked>(packed, bits)};
}

Tensor converted(const Tensor& source, Format format, Rounding rounding) {
  if (format == source.format() && !rounding.saturate) return source;
  return {format, source.shape(), std::make_shared<Converted>(source, format, rounding)};
}

Shape complex_shape(Shape shape) {
  shape.push_back(2);
  return shape;
}

Tensor strided_complex(const Tensor& parts, const Shape& shape, std::vector<int64_t> strides, int64_t offset) {
  // Clamping avoids an overflow. A stride or an offset that it changes lies outside any storage, before and after.
  const auto doubled = [](int64_t count) { return 2 * std::clamp<int64_t>(count, -1, kMaxElements); };
  std::ranges::transform(strides, strides.begin(), doubled);
  strides.push_back(1);
  return strided(parts, complex_shape(shape), strides, doubled(offset));
}

void for_each_chunk(const Tensor& tensor, FunctionRef<void(const Bytes&)> body) {
  constexpr int64_t kChunk = 1 << 19;
  for (int64_t first = 0; first < tensor.size(); first += kChunk) {
    body(tensor.codes(first, std::min(kChunk, tensor.size() - first)));
  }
}

void write_codes(const Tensor& tensor, OutputFile& file, ProgressCounter& written) {
  for_each_chunk(tensor, [&](const Bytes& codes) {
    file.write(codes.span());
    written.add(static_cast<int64_t>(codes.size()) / bytes_of(tensor.format()));
  });
}

}  // namespace ulpscope
