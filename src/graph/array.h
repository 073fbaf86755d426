#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "numeric/format.h"
#include "tensor/shape.h"
#include "tensor/tensor.h"

namespace ulpscope {

// What an Array holds its values in. Integers and booleans of every width are i64.
enum class Element : uint8_t { f64, f32, i64 };

constexpr size_t bytes_of(Element element) { return element == Element::f32 ? 4 : 8; }

// A value inside the evaluator: dense, row-major and aligned. Copies share their contents, which only the code that
// made the Array may write to.
//
// `declared` is the format that the model gives the value. The contents need not be representable in it: rounding is up
// to the Precision.
class Array {
 public:
  // Makes an Array with no value, as for an omitted operand.
  Array() = default;
  // The contents are uninitialised.
  Array(Element element, Format declared, Shape shape);

  // Converts a tensor exactly. Floats narrower than f64 are held as f32, in place where the file's bytes allow it.
  static Array from(const Tensor& tensor);
  // Works like `from`, but a large tensor that would have to be converted stays in its own format, since a weight is
  // mostly read a panel at a time. It is decoded once all of it is asked for. `element` may be wider than the tensor
  // needs.
  static Array encoded(const Tensor& tensor, Element element = Element::f32);
  static Array of(Format declared, Shape shape, std::span<const double> values);
  static Array of(Format declared, Shape shape, std::span<const int64_t> values);
  static Array scalar(Format declared, double value);

  explicit operator bool() const { return data_ != nullptr || source_ != nullptr; }
  Element element() const { return element_; }
  Format declared() const { return declared_; }
  bool is_float() const { return element_ != Element::i64; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }

  // Whether another Array or a file has the same contents. If not, the holder may write to them.
  bool is_shared() const { return borrowed_ || data_.use_count() > 1; }

  // Returns the tensor behind an encoded array, and null for any other array. The tensor may have another shape.
  const Tensor* source() const;

  const std::byte* bytes() const { return data_ ? data_.get() : decoded(); }
  std::byte* writable_bytes() { return const_cast<std::byte*>(data_.get()); }
  // Each throws unless T is the element type.
  template <typename T>
  std::span<const T> values() const {
    expect(element_for<T>());
    return {reinterpret_cast<const T*>(bytes()), static_cast<size_t>(size_)};
  }
  template <typename T>
  std::span<T> writable() {
    expect(element_for<T>());
    return {reinterpret_cast<T*>(writable_bytes()), static_cast<size_t>(size_)};
  }

  // Returns a range as f64, whatever the element type. The result is a view if the array holds f64, and otherwise a
  // copy in `scratch`.
  std::span<const double> read(int64_t first, std::span<double> scratch) const;
  // Stores a range of f64 values as the element type. For i64 they are truncated and clamped.
  void write(int64_t first, std::span<const double> values);
  double at(int64_t index) const {
    if (element_ == Element::i64) return static_cast<double>(values<int64_t>()[index]);
    return element_ == Element::f64 ? values<double>()[index] : values<float>()[index];
  }
  // The array must hold floating-point values.
  void set(int64_t index, double value);
  // Throws unless the values are integers.
  std::vector<int64_t> integers() const;

  // Each shares the contents where it can.
  Array as(Element element) const;
  Array reshaped(Shape shape) const;
  Array redeclared(Format declared) const;

  // Returns the values as they are held, without rounding: as f64, f32, or the declared integer format.
  Tensor to_tensor() const;

 private:
  // Makes an array that borrows the contents of `tensor`. The caller sets `data_` or `source_`.
  Array(const Tensor& tensor, Element element);

  template <typename T>
  static constexpr Element element_for() {
    static_assert(std::is_same_v<T, double> || std::is_same_v<T, float> || std::is_same_v<T, int64_t>);
    if (std::is_same_v<T, int64_t>) return Element::i64;
    return std::is_same_v<T, double> ? Element::f64 : Element::f32;
  }
  void expect(Element element) const;
  const std::byte* decoded() const;

  struct Source;

  std::shared_ptr<const std::byte> data_;
  std::shared_ptr<Source> source_;
  Shape shape_;
  int64_t size_ = 0;
  Element element_ = Element::f64;
  Format declared_ = Format::f64;
  bool borrowed_ = false;
};

// Returns the values in an Array of the given element type that may be written to. No copy is made if `values` has that
// type and is not shared.
Array unshared(Array values, Element element);

}  // namespace ulpscope
