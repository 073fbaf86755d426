#include "graph/array.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/buffer.h"
#include "base/error.h"
#include "numeric/convert.h"

namespace ulpscope {
namespace {

Element element_that_holds(Format format) {
  if (!is_float(format)) return Element::i64;
  return format == Format::f64 ? Element::f64 : Element::f32;
}

Format format_of(Element element) {
  if (element == Element::i64) return Format::i64;
  return element == Element::f64 ? Format::f64 : Format::f32;
}

bool can_view(const Tensor& tensor, Element element) {
  return tensor.format() == format_of(element) && tensor.encoding() == nullptr && tensor.size() > 0 &&
         reinterpret_cast<uintptr_t>(tensor.codes().data()) % bytes_of(element) == 0;
}

}  // namespace

struct Array::Source {
  explicit Source(Tensor own) : tensor(std::move(own)) {}

  Tensor tensor;
  std::once_flag once;
  std::shared_ptr<const std::byte> values;
};

Array::Array(Element element, Format declared, Shape shape)
    : shape_(std::move(shape)), size_(element_count(shape_)), element_(element), declared_(declared) {
  data_ = allocate_buffer(size_ * bytes_of(element));
}

Array::Array(const Tensor& tensor, Element element)
    : shape_(tensor.shape()), size_(tensor.size()), element_(element), declared_(tensor.format()), borrowed_(true) {}

Array Array::encoded(const Tensor& tensor, Element element) {
  // A smaller tensor is decoded in about a millisecond.
  constexpr int64_t kSmallestEncoded = 1 << 20;
  if (!ulpscope::is_float(tensor.format())) return element == Element::f64 ? from(tensor).as(element) : from(tensor);
  if (tensor.format() == Format::f64) element = Element::f64;
  if (tensor.size() < kSmallestEncoded || can_view(tensor, element)) return from(tensor).as(element);
  Array array(tensor, element);
  array.source_ = std::make_shared<Source>(tensor);
  return array;
}

const Tensor* Array::source() const { return source_ ? &source_->tensor : nullptr; }

const std::byte* Array::decoded() const {
  if (!source_) return nullptr;
  std::call_once(source_->once, [&] {
    Array values(element_, declared_, shape_);
    if (element_ == Element::f64) source_->tensor.read(0, values.writable<double>());
    if (element_ == Element::f32) source_->tensor.read(0, values.writable<float>());
    source_->values = values.data_;
  });
  return source_->values.get();
}

Array Array::from(const Tensor& tensor) {
  const Element element = element_that_holds(tensor.format());
  if (can_view(tensor, element)) {
    const auto codes = std::make_shared<const Bytes>(tensor.codes());
    Array view(tensor, element);
    view.data_ = {codes, codes->data()};
    return view;
  }
  Array array(element, tensor.format(), tensor.shape());
  if (element == Element::f64) tensor.read(0, array.writable<double>());
  if (element == Element::f32) tensor.read(0, array.writable<float>());
  if (element == Element::i64) tensor.read(0, array.writable<int64_t>());
  require(
      tensor.format() != Format::u64 || std::ranges::none_of(array.values<int64_t>(), [](int64_t x) { return x < 0; }),
      "u64 values from 2^63 up are not supported.");
  return array;
}

Array Array::of(Format declared, Shape shape, std::span<const double> values) {
  Array array(ulpscope::is_float(declared) ? Element::f64 : Element::i64, declared, std::move(shape));
  require(std::ssize(values) == array.size(), "{} values cannot have shape {}.", values.size(),
          shape_text(array.shape()));
  array.write(0, values);
  return array;
}

Array Array::of(Format declared, Shape shape, std::span<const int64_t> values) {
  Array array(Element::i64, declared, {std::ssize(values)});
  std::ranges::copy(values, array.writable<int64_t>().begin());
  return array.reshaped(std::move(shape)).as(ulpscope::is_float(declared) ? Element::f64 : Element::i64);
}

Array Array::scalar(Format declared, double value) { return of(declared, {}, std::span<const double>(&value, 1)); }

std::span<const double> Array::read(int64_t first, std::span<double> scratch) const {
  if (source_) {
    source_->tensor.read(first, scratch);
    return scratch;
  }
  if (element_ == Element::f64) return values<double>().subspan(first, scratch.size());
  decode_array(bytes() + first * bytes_of(element_), format_of(element_), scratch);
  return scratch;
}

void Array::write(int64_t first, std::span<const double> values) {
  encode_array(values, format_of(element_), writable_bytes() + first * bytes_of(element_),
               {.mode = is_float() ? RoundingMode::nearest_even : RoundingMode::toward_zero});
}

void Array::set(int64_t index, double value) {
  if (element_ == Element::f32) {
    writable<float>()[index] = static_cast<float>(value);
  } else {
    writable<double>()[index] = value;
  }
}

std::vector<int64_t> Array::integers() const {
  const auto held = values<int64_t>();
  return {held.begin(), held.end()};
}

Array Array::as(Element element) const {
  if (element == element_) return *this;
  Array result(element, declared_, shape_);
  if (element == Element::f64) {
    read(0, result.writable<double>());
  } else {
    result.write(0, as(Element::f64).values<double>());
  }
  return result;
}

Array Array::reshaped(Shape shape) const {
  if (element_count(shape) != size_) fail("shape {} cannot become {}.", shape_text(shape_), shape_text(shape));
  Array result = *this;
  result.shape_ = std::move(shape);
  return result;
}

Array Array::redeclared(Format declared) const {
  Array result = *this;
  result.declared_ = declared;
  return result;
}

Tensor Array::to_tensor() const {
  if (is_float() || declared_ == Format::i64) {
    const std::span<const std::byte> contents(bytes(), size_ * bytes_of(element_));
    return {format_of(element_), shape_, Bytes(source_ ? source_->values : data_, contents)};
  }
  std::vector<std::byte> codes(size_ * bytes_of(declared_));
  encode_array(values<int64_t>(), declared_, codes.data());
  return {declared_, shape_, Bytes::adopt(std::move(codes))};
}

void Array::expect(Element element) const {
  if (element == element_) return;
  fail("expected {} values, but found {}.", element == Element::i64 ? "integer" : "floating-point", name_of(declared_));
}

Array unshared(Array values, Element element) {
  if (values.element() != element) return values.as(element);
  if (!values.is_shared()) return values;
  Array copy(element, values.declared(), values.shape());
  std::copy_n(values.bytes(), values.size() * bytes_of(element), copy.writable_bytes());
  return copy;
}

}  // namespace ulpscope
