#include "import/coreml/compression.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <numeric>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"
#include "numeric/convert.h"

namespace ulpscope::coreml {
namespace {

// This many elements are expanded together. Their scratch stays in a core's cache.
constexpr int64_t kPiece = 1 << 13;

// Consecutive elements of a weight. They all lie in one block if `step` is 0, and in consecutive blocks if it is 1.
struct Stretch {
  // The start is counted from the first element that was asked for.
  int64_t start;
  int64_t length;
  int64_t block;
  int64_t step;
};

// The blocks that a range of a weight meets.
struct Cover {
  // The blocks of the stretches are counted from `first_block`.
  std::vector<Stretch> stretches;
  int64_t first_block = 0;
  int64_t block_count = 0;

  // Calls body(element, block) for each element of the range.
  template <typename Body>
  void for_each(const Body& body) const {
    for (const auto [start, length, block, step] : stretches) {
      for (int64_t i = 0; i < length; ++i) body(start + i, block + i * step);
    }
  }
};

// A weight cut into a grid of equal blocks, which are numbered in row-major order.
class BlockGrid {
 public:
  BlockGrid(const Shape& shape, const Shape& grid, std::string_view what) {
    const auto divides = [](int64_t extent, int64_t blocks) { return blocks > 0 ? extent % blocks == 0 : extent == 0; };
    require(std::ranges::equal(shape, grid, divides), "{} of shape {} does not cut a weight of shape {} into blocks.",
            what, shape_text(grid), shape_text(shape));
    for (size_t i = 0; i < shape.size(); ++i) {
      const Axis axis{shape[i], std::max<int64_t>(shape[i] / std::max<int64_t>(grid[i], 1), 1)};
      // Merging axes makes the stretches long, even in the weight of a 1 by 1 convolution.
      const bool merges = axis.length == axis.extent || axes_.back().length == 1 || axes_.back().extent == 1;
      if (merges) {
        axes_.back() = {axes_.back().extent * axis.extent, axes_.back().length * axis.length};
      } else {
        axes_.push_back(axis);
      }
    }
  }

  Cover cover(int64_t first, int64_t count) const {
    Cover cover{.first_block = kMaxElements};
    const Axis last = axes_.back();
    const int64_t period = last.length == 1 ? last.extent : last.length;
    const int64_t step = last.length == 1 ? 1 : 0;
    int64_t end_block = 0;
    for (int64_t start = 0; start < count; start += cover.stretches.back().length) {
      const int64_t length = std::min(count - start, period - (first + start) % period);
      const int64_t block = block_of(first + start);
      cover.stretches.push_back({start, length, block, step});
      cover.first_block = std::min(cover.first_block, block);
      end_block = std::max(end_block, block + (length - 1) * step + 1);
    }
    for (Stretch& stretch : cover.stretches) stretch.block -= cover.first_block;
    cover.block_count = end_block - cover.first_block;
    return cover;
  }

 private:
  struct Axis {
    int64_t extent;
    // This is the length of one block.
    int64_t length;
  };

  int64_t block_of(int64_t index) const {
    int64_t block = 0;
    int64_t stride = 1;
    for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
      block += index % axis->extent / axis->length * stride;
      stride *= axis->extent / axis->length;
      index /= axis->extent;
    }
    return block;
  }

  std::vector<Axis> axes_ = {{1, 1}};
};

// Every format that Core ML compresses is exact in f32.
std::vector<float> read_floats(const Tensor& tensor, int64_t first, int64_t count) {
  std::vector<float> values(count);
  tensor.read(first, values);
  return values;
}

// An encoding that makes a piece of values at a time, on any thread.
class Expansion : public Encoding {
 public:
  // `inner` may be compressed itself.
  Expansion(Format format, std::string name, const Tensor& inner) : format_(format), name_(std::move(name)) {
    if (const auto* expansion = dynamic_cast<const Expansion*>(inner.encoding())) name_ += " of " + expansion->name_;
  }

  void read(int64_t first, int64_t count, std::byte* codes) const final {
    prepare();
    parallel_for(count, kPiece, [&](int64_t begin, int64_t end) {
      std::vector<double> values(end - begin);
      expand(first + begin, values);
      encode_array(values, format_, codes + begin * bytes_of(format_));
    });
  }

  std::string description() const final { return name_; }

 private:
  virtual void prepare() const {}
  // `values` starts as zeros.
  virtual void expand(int64_t first, std::span<double> values) const = 0;

  Format format_;
  std::string name_;
};

class Dequantized : public Expansion {
 public:
  Dequantized(const Tensor& data, const Tensor& scale, const std::optional<Tensor>& offset)
      : Expansion(scale.format(), fmt::format("scaled {}", name_of(data.format())), data),
        data_(data),
        scale_{scale, {data.shape(), scale.shape(), "a scale"}} {
    if (offset) offset_ = {*offset, {data.shape(), offset->shape(), "an offset"}};
  }

 private:
  struct Parameter {
    Tensor values;
    BlockGrid grid;

    template <typename Combine>
    void apply(int64_t first, std::span<double> weights, const Combine& combine) const {
      const Cover cover = grid.cover(first, std::ssize(weights));
      const std::vector<float> own = read_floats(values, cover.first_block, cover.block_count);
      cover.for_each([&](int64_t i, int64_t block) { weights[i] = combine(weights[i], own[block]); });
    }
  };

  void expand(int64_t first, std::span<double> values) const override {
    data_.read(first, values);
    if (offset_) offset_->apply(first, values, std::minus<double>());
    scale_.apply(first, values, std::multiplies<double>());
  }

  Tensor data_;
  Parameter scale_;
  std::optional<Parameter> offset_;
};

class LookedUp : public Expansion {
 public:
  LookedUp(const Tensor& indices, const Tensor& tables, const Shape& shape, int vector_axis)
      : Expansion(tables.format(), fmt::format("a palette of {}", tables.shape()[shape.size()]), tables),
        indices_(indices),
        tables_(tables),
        vectors_(shape, indices.shape(), "a tensor of indices"),
        groups_(shape, {tables.shape().begin(), tables.shape().end() - 2}, "a grid of palettes"),
        entries_(tables.shape()[shape.size()]),
        vector_length_(tables.shape().back()),
        vector_stride_(vector_length_ > 1 ? row_major_strides(shape)[vector_axis] : 1) {}

 private:
  void expand(int64_t first, std::span<double> values) const override {
    const int64_t count = std::ssize(values);
    const Cover vectors = vectors_.cover(first, count);
    const Bytes indices = indices_.codes(vectors.first_block, vectors.block_count);
    std::vector<int64_t> places(count);
    vectors.for_each([&](int64_t i, int64_t vector) { places[i] = std::to_integer<int64_t>(indices.data()[vector]); });
    const int64_t highest = std::ranges::max(places);
    require(highest < entries_, "index {} is outside a palette of {} entries.", highest, entries_);
    for (int64_t i = 0; vector_length_ > 1 && i < count; ++i) {
      places[i] = places[i] * vector_length_ + (first + i) / vector_stride_ % vector_length_;
    }

    const int64_t table_size = entries_ * vector_length_;
    const Cover groups = groups_.cover(first, count);
    const std::vector<float> tables =
        read_floats(tables_, groups.first_block * table_size, groups.block_count * table_size);
    groups.for_each([&](int64_t i, int64_t group) { values[i] = tables[group * table_size + places[i]]; });
  }

  Tensor indices_;
  Tensor tables_;
  BlockGrid vectors_;
  BlockGrid groups_;
  int64_t entries_;
  int64_t vector_length_;
  int64_t vector_stride_;
};

class Scattered : public Expansion {
 public:
  Scattered(const Tensor& values, Tensor mask)
      : Expansion(values.format(), "a sparse tensor", values), values_(values), mask_(std::move(mask)) {}

 private:
  int64_t count_set(int64_t first, int64_t count) const {
    return count - std::ranges::count(mask_.codes(first, count).span(), std::byte{0});
  }

  void prepare() const override {
    const std::scoped_lock lock(mutex_);
    if (!set_before_.empty()) return;
    std::vector<int64_t> counts((mask_.size() + kPiece - 1) / kPiece + 1);
    parallel_for(mask_.size(), kPiece,
                 [&](int64_t begin, int64_t end) { counts[begin / kPiece + 1] = count_set(begin, end - begin); });
    std::partial_sum(counts.begin(), counts.end(), counts.begin());
    require(counts.back() == values_.size(), "the mask of a sparse weight sets {} elements, but there are {} values.",
            counts.back(), values_.size());
    set_before_ = std::move(counts);
  }

  void expand(int64_t first, std::span<double> values) const override {
    const int64_t skipped = set_before_[first / kPiece] + count_set(first - first % kPiece, first % kPiece);
    const Bytes mask = mask_.codes(first, std::ssize(values));
    std::vector<float> kept = read_floats(values_, skipped, std::min(std::ssize(values), values_.size() - skipped));
    // The loop has no branch, which would be mispredicted. It may read one past the last value, so a zero is appended.
    kept.push_back(0);
    for (size_t i = 0, next = 0; i < values.size(); ++i) {
      const size_t is_set = mask.data()[i] != std::byte{0} ? 1 : 0;
      const float pair[] = {0, kept[next]};
      values[i] = pair[is_set];
      next += is_set;
    }
  }

  Tensor values_;
  Tensor mask_;
  mutable std::mutex mutex_;
  // For each piece, the number of elements that the mask sets before it.
  mutable std::vector<int64_t> set_before_;
};

class Masked : public Expansion {
 public:
  Masked(const Tensor& values, const Tensor& mask)
      : Expansion(values.format(), "a sparse tensor", values),
        values_(values),
        mask_(mask),
        grid_(values.shape(), mask.shape(), "a mask") {}

 private:
  void expand(int64_t first, std::span<double> values) const override {
    values_.read(first, values);
    const Cover cover = grid_.cover(first, std::ssize(values));
    const Bytes mask = mask_.codes(cover.first_block, cover.block_count);
    cover.for_each([&](int64_t i, int64_t block) { values[i] = mask.data()[block] != std::byte{0} ? values[i] : 0; });
  }

  Tensor values_;
  Tensor mask_;
  BlockGrid grid_;
};

class BitStream : public Encoding {
 public:
  BitStream(Bytes stream, int bits) : stream_(std::move(stream)), bits_(bits) {}

  // Eight codes fill a whole number of bytes, and fit one word.
  void read(int64_t first, int64_t count, std::byte* codes) const override {
    const uint64_t mask = (uint64_t{1} << bits_) - 1;
    const int bits = bits_;
    for (int64_t index = first; index < first + count;) {
      const size_t start = index / 8 * bits;
      uint64_t word = 0;
      if (start + sizeof(word) <= stream_.size()) {
        word = load_unaligned<uint64_t>(stream_.data() + start);
      } else {
        std::memcpy(&word, stream_.data() + start, stream_.size() - start);
      }
      word >>= index % 8 * bits;
      for (const int64_t end = std::min(index / 8 * 8 + 8, first + count); index < end; ++index, word >>= bits) {
        *codes++ = static_cast<std::byte>(word & mask);
      }
    }
  }

  std::string description() const override { return fmt::format("{} bits each", bits_); }

 private:
  Bytes stream_;
  int bits_;
};

void require_small_integers(const Tensor& tensor, std::string_view what) {
  require(!is_float(tensor.format()) && bytes_of(tensor.format()) == 1, "{} must have at most 8 bits, but is {}.", what,
          name_of(tensor.format()));
}

}  // namespace

Tensor from_bit_stream(const Bytes& stream, int bits, Format format, Shape shape) {
  const int64_t needed = (element_count(shape) * bits + 7) / 8;
  require(std::cmp_equal(stream.size(), needed), "shape {} at {} bits each takes {} bytes, but there are {}.",
          shape_text(shape), bits, needed, stream.size());
  if (bits == 8) return {format, std::move(shape), stream};
  return {format, std::move(shape), std::make_shared<BitStream>(stream, bits)};
}

Tensor dequantized(const Tensor& data, const Tensor& scale, const std::optional<Tensor>& offset) {
  require(is_float(scale.format()), "a scale must be floating-point, but is {}.", name_of(scale.format()));
  return {scale.format(), data.shape(), std::make_shared<Dequantized>(data, scale, offset)};
}

Tensor looked_up(const Tensor& indices, const Tensor& tables, int vector_axis) {
  require_small_integers(indices, "an index of a palette");
  Shape shape = indices.shape();
  require(tables.shape().size() == shape.size() + 2 && tables.size() > 0,
          "palettes of shape {} do not suit indices of shape {}.", shape_text(tables.shape()), shape_text(shape));
  if (tables.shape().back() > 1) {
    require(vector_axis >= 0 && vector_axis < std::ssize(shape), "a palette of vectors needs a vector_axis.");
    shape[vector_axis] = element_count({{shape[vector_axis], tables.shape().back()}});
  }
  // Refuses a shape that is too large, before anything is derived from it.
  element_count(shape);
  return {tables.format(), shape, std::make_shared<LookedUp>(indices, tables, shape, vector_axis)};
}

Tensor scattered(const Tensor& values, const Tensor& mask) {
  require_small_integers(mask, "a mask");
  return {values.format(), mask.shape(), std::make_shared<Scattered>(values, mask)};
}

Tensor masked(const Tensor& values, const Tensor& mask) {
  require_small_integers(mask, "a mask");
  return {values.format(), values.shape(), std::make_shared<Masked>(values, mask)};
}

}  // namespace ulpscope::coreml
