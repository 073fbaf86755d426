#include "tensor/tensor.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "numeric/convert.h"

namespace ulpscope {
namespace {

// Bounds the scratch memory of reading an encoded tensor.
constexpr size_t kChunk = size_t{1} << 18;

}  // namespace

Tensor::Tensor(Format format, Shape shape, Bytes codes)
    : format_(format), shape_(std::move(shape)), size_(element_count(shape_)), plain_(std::move(codes)) {
  if (std::cmp_not_equal(plain_.size(), size_ * bytes_of(format))) {
    fail("{} {} takes {} bytes, but there are {}", name_of(format), shape_text(shape_), size_ * bytes_of(format),
         plain_.size());
  }
}

Tensor::Tensor(Format format, Shape shape, std::shared_ptr<const Encoding> encoding)
    : format_(format), shape_(std::move(shape)), size_(element_count(shape_)), encoding_(std::move(encoding)) {}

Tensor Tensor::from_values(Format format, Shape shape, std::span<const double> values, Rounding rounding) {
  std::vector<std::byte> codes(values.size() * bytes_of(format));
  encode_array(values, format, codes.data(), rounding);
  return {format, std::move(shape), Bytes::adopt(std::move(codes))};
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size_) fail("cannot reshape {} to {}", shape_text(shape_), shape_text(shape));
  Tensor result = *this;
  result.shape_ = std::move(shape);
  return result;
}

Bytes Tensor::codes(int64_t first, int64_t count) const {
  require(first >= 0 && count >= 0 && count <= size_ - first, "{} elements from index {} are outside a tensor of {}",
          count, first, size_);
  const size_t length = count * bytes_of(format_);
  if (!encoding_) return plain_.slice(first * bytes_of(format_), length);
  const std::shared_ptr<std::byte[]> buffer = std::make_unique_for_overwrite<std::byte[]>(length);
  if (count > 0) encoding_->read(first, count, buffer.get());
  return {buffer, {buffer.get(), length}};
}

template <typename T>
void Tensor::read_as(int64_t first, std::span<T> values) const {
  const size_t step = encoding_ ? kChunk : values.size();
  for (size_t done = 0; done < values.size(); done += step) {
    const std::span<T> part = values.subspan(done, std::min(step, values.size() - done));
    decode_array(codes(first + static_cast<int64_t>(done), std::ssize(part)).data(), format_, part);
  }
}

void Tensor::read(int64_t first, std::span<double> values) const { read_as(first, values); }

void Tensor::read(int64_t first, std::span<float> values) const { read_as(first, values); }

void Tensor::read(int64_t first, std::span<int64_t> values) const {
  require(!is_float(format_), "integers are needed here, but the tensor holds {}", name_of(format_));
  read_as(first, values);
}

std::vector<double> Tensor::values() const {
  std::vector<double> result(size_);
  read(0, result);
  return result;
}

}  // namespace ulpscope
