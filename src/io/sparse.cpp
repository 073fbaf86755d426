#include "io/sparse.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "numeric/convert.h"

namespace ulpscope {
namespace {

// A run is the elements of the dense axes at one sparse index. `place` is its position in the dense tensor and
// `stored_at` that among the stored values, both counted in runs.
struct StoredRun {
  int64_t place;
  int64_t stored_at;
};

class SparseEncoding : public Encoding {
 public:
  SparseEncoding(std::vector<StoredRun> runs, int64_t run_length, const Tensor& values)
      : runs_(std::move(runs)), run_length_(run_length), format_(values.format()), values_(values.codes()) {
    std::ranges::stable_sort(runs_, {}, &StoredRun::place);
  }

  void read(int64_t first, int64_t count, std::byte* codes) const override {
    const int64_t width = bytes_of(format_);
    std::memset(codes, 0, count * width);
    auto run = std::ranges::lower_bound(runs_, first / run_length_, {}, &StoredRun::place);
    for (; run != runs_.end() && run->place * run_length_ < first + count; ++run) {
      const int64_t start = run->place * run_length_;
      const int64_t begin = std::max(start, first);
      const int64_t length = std::min(start + run_length_, first + count) - begin;
      const std::byte* stored = values_.data() + (run->stored_at * run_length_ + begin - start) * width;
      std::byte* target = codes + (begin - first) * width;
      if (run != runs_.begin() && std::prev(run)->place == run->place) {
        add(stored, length, target);
      } else {
        std::memcpy(target, stored, length * width);
      }
    }
  }

  std::string description() const override { return "sparse"; }

 private:
  void add(const std::byte* stored, size_t length, std::byte* target) const {
    std::vector<double> sums(length);
    std::vector<double> terms(length);
    decode_array(target, format_, std::span(sums));
    decode_array(stored, format_, std::span(terms));
    for (size_t i = 0; i < length; ++i) sums[i] += terms[i];
    encode_array(std::span<const double>(sums), format_, target);
  }

  std::vector<StoredRun> runs_;
  int64_t run_length_;
  Format format_;
  Bytes values_;
};

void require_fit(bool fits) {
  require(fits, "its sparse indices and values do not fit its shape. Is the file damaged?");
}

std::vector<int64_t> indices_in(const Tensor& tensor) {
  std::vector<int64_t> numbers(tensor.size());
  tensor.read(0, numbers);
  return numbers;
}

Tensor scattered(std::vector<StoredRun> runs, const Tensor& values, const Shape& shape, size_t sparse_axes) {
  const int64_t run_length = element_count(std::span(shape).subspan(sparse_axes));
  require_fit(values.size() % run_length == 0 && values.size() / run_length == std::ssize(runs));
  return {values.format(), shape, std::make_shared<SparseEncoding>(std::move(runs), run_length, values)};
}

}  // namespace

Tensor from_coordinates(const Tensor& indices, const Tensor& values, const Shape& shape) {
  if (element_count(shape) == 0) return {values.format(), shape, Bytes()};
  require_fit(indices.shape().size() == 2 && indices.shape()[0] <= std::ssize(shape) &&
              indices.shape()[1] <= values.size());
  const int64_t axes = indices.shape()[0];
  const int64_t count = indices.shape()[1];
  const std::vector<int64_t> coordinates = indices_in(indices);
  std::vector<StoredRun> runs(count);
  for (int64_t i = 0; i < count; ++i) {
    runs[i].stored_at = i;
    for (int64_t axis = 0; axis < axes; ++axis) {
      const int64_t coordinate = coordinates[axis * count + i];
      require_fit(coordinate >= 0 && coordinate < shape[axis]);
      runs[i].place = runs[i].place * shape[axis] + coordinate;
    }
  }
  return scattered(std::move(runs), values, shape, axes);
}

Tensor from_compressed(const Tensor& starts, const Tensor& indices, const Tensor& values, const Shape& shape,
                       Compression compression) {
  if (element_count(shape) == 0) return {values.format(), shape, Bytes()};
  require_fit(!starts.shape().empty() && indices.shape().size() == starts.shape().size());
  const size_t batch_axes = starts.shape().size() - 1;
  require_fit(shape.size() >= batch_axes + 2 && values.shape().size() >= batch_axes + (compression.in_blocks ? 3 : 1));
  const int64_t batches = element_count(std::span(shape).first(batch_axes));
  const int64_t rows = shape[batch_axes];
  const int64_t columns = shape[batch_axes + 1];
  const int64_t height = compression.in_blocks ? values.shape()[batch_axes + 1] : 1;
  const int64_t width = compression.in_blocks ? values.shape()[batch_axes + 2] : 1;
  require_fit(height > 0 && width > 0 && height <= rows && width <= columns);
  const int64_t lines = compression.by_columns ? columns / width : rows / height;
  const int64_t across = compression.by_columns ? rows / height : columns / width;
  const int64_t count = indices.shape().back();
  require_fit(starts.size() == batches * (lines + 1) && indices.size() / batches == count &&
              indices.size() <= values.size() / (height * width));

  const std::vector<int64_t> bounds = indices_in(starts);
  const std::vector<int64_t> positions = indices_in(indices);
  std::vector<StoredRun> runs;
  const auto add_block = [&](int64_t batch, int64_t row, int64_t column) {
    for (int64_t i = 0; i < height * width; ++i) {
      runs.push_back(
          {(batch * rows + row * height + i / width) * columns + column * width + i % width, std::ssize(runs)});
    }
  };
  for (int64_t batch = 0; batch < batches; ++batch) {
    const std::span bound = std::span(bounds).subspan(batch * (lines + 1), lines + 1);
    require_fit(bound.front() == 0 && bound.back() == count && std::ranges::is_sorted(bound));
    for (int64_t line = 0; line < lines; ++line) {
      for (int64_t i = bound[line]; i < bound[line + 1]; ++i) {
        const int64_t position = positions[batch * count + i];
        require_fit(position >= 0 && position < across);
        add_block(batch, compression.by_columns ? position : line, compression.by_columns ? line : position);
      }
    }
  }
  return scattered(std::move(runs), values, shape, batch_axes + 2);
}

}  // namespace ulpscope
