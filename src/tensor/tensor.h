#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "numeric/format.h"
#include "numeric/rounding.h"
#include "tensor/shape.h"

namespace ulpscope {

// How elements are laid out when they are not a plain row-major array: strides, another byte order, packed bits,
// quantised blocks, compression.
class Encoding {
 public:
  virtual ~Encoding() = default;

  // Writes the codes of `count` elements from row-major index `first`, in the tensor's format. The range is inside the
  // tensor and not empty. Several threads may call this at once.
  virtual void read(int64_t first, int64_t count, std::byte* codes) const = 0;

  // What `inspect` shows, such as "Q4_K" or "deflated".
  virtual std::string description() const = 0;
};

// A number format, a shape and shared, immutable contents. Copies are cheap, and nothing is read until it is asked for.
class Tensor {
 public:
  // Makes a tensor with no elements.
  Tensor() = default;
  // Takes row-major, little-endian codes. Throws unless their size matches the shape.
  Tensor(Format format, Shape shape, Bytes codes);
  Tensor(Format format, Shape shape, std::shared_ptr<const Encoding> encoding);

  static Tensor from_values(Format format, Shape shape, std::span<const double> values, Rounding rounding = {});

  Format format() const { return format_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }
  // Returns null for a plain row-major array.
  const Encoding* encoding() const { return encoding_.get(); }

  // Returns the same elements in the same order under another shape.
  Tensor reshaped(Shape shape) const;

  // Each reads a range that starts at the row-major index `first`. See decode_array for what is exact.
  void read(int64_t first, std::span<double> values) const;
  void read(int64_t first, std::span<float> values) const;
  void read(int64_t first, std::span<int64_t> values) const;

  // Returns the codes of a range, which may have any alignment. They are a view where they are stored plainly, and
  // otherwise a decoded copy.
  Bytes codes(int64_t first, int64_t count) const;
  Bytes codes() const { return codes(0, size_); }

  std::vector<double> values() const;

 private:
  template <typename T>
  void read_as(int64_t first, std::span<T> values) const;

  Format format_ = Format::f32;
  Shape shape_ = {0};
  int64_t size_ = 0;
  Bytes plain_;
  std::shared_ptr<const Encoding> encoding_;
};

}  // namespace ulpscope
