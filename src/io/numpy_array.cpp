#include "io/numpy_array.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "io/encodings.h"
#include "io/names.h"
#include "io/skipped.h"

namespace ulpscope {
namespace {

struct NumpyType {
  std::string_view code;
  Format format;
};

// ml_dtypes gives e5m2, alone among its types, the kind "f". The first row of a format is the one that is written.
constexpr NumpyType kNumpyTypes[] = {
    {"f8", Format::f64}, {"f4", Format::f32},     {"f2", Format::f16},  {"i8", Format::i64},  {"i4", Format::i32},
    {"i2", Format::i16}, {"i1", Format::i8},      {"u8", Format::u64},  {"u4", Format::u32},  {"u2", Format::u16},
    {"u1", Format::u8},  {"b1", Format::boolean}, {"f1", Format::e5m2}, {"V2", Format::bf16}, {"V1", Format::u8},
    {"c8", Format::f32}, {"c16", Format::f64},
};

std::optional<Format> format_of(const NumpyLayout& layout) {
  if (layout.stated_format) return layout.stated_format;
  const auto* row = std::ranges::find(kNumpyTypes, layout.type, &NumpyType::code);
  return row == std::end(kNumpyTypes) ? std::nullopt : std::optional(row->format);
}

Tensor array_of(const Tensor& bytes, const NumpyLayout& layout, Format format, bool is_complex) {
  Tensor array =
      reinterpreted(bytes, format, is_complex ? complex_shape(layout.shape) : layout.shape, layout.data_offset);
  const int64_t surplus = bytes.size() - layout.data_offset - array.size() * bytes_of(format);
  if (surplus != 0) {
    fail(
        "{} bytes follow the {} {} that the header describes. Is the header wrong, or were several arrays saved to one "
        "file?",
        surplus, name_of(format), shape_text(layout.shape));
  }
  if (layout.fortran_order) {
    std::vector<int64_t> strides = row_major_strides(Shape(layout.shape.rbegin(), layout.shape.rend()));
    std::ranges::reverse(strides);
    array = is_complex ? strided_complex(array, layout.shape, strides) : strided(array, layout.shape, strides);
  }
  return layout.big_endian ? byte_swapped(array) : array;
}

// Strings are padded with zeros, and those of the kind "U" take four bytes for a character.
void add_strings(const Tensor& bytes, const NumpyLayout& layout, const std::string& name, Trace& trace) {
  const Bytes data = bytes.codes(layout.data_offset, bytes.size() - layout.data_offset);
  const size_t width = std::max<size_t>(data.size() / std::max<int64_t>(element_count(layout.shape), 1), 1);
  for (size_t at = 0; at == 0 || at < data.size(); at += width) {
    std::string text(data.text().substr(at, width));
    std::erase(text, '\0');
    add_label(trace, name, text);
  }
}

}  // namespace

std::string_view numpy_type_of(Format format) {
  const auto* row = std::ranges::find(kNumpyTypes, format, &NumpyType::format);
  return row == std::end(kNumpyTypes) || row->code == "f1" || row->code == "V2" ? "" : row->code;
}

void add_numpy_array(const Tensor& bytes, const NumpyLayout& layout, std::string name, Trace& trace) {
  if (layout.type.starts_with('S') || layout.type.starts_with('U')) return add_strings(bytes, layout, name, trace);
  const std::optional<Format> format = format_of(layout);
  if (!format) {
    return add_unread(
        trace, std::move(name),
        fmt::format("the element type {} is not supported. Save arrays of plain numbers", quote(layout.type)));
  }
  const bool is_complex = layout.type.starts_with('c');
  const bool is_opaque = layout.type.starts_with('V') && !layout.stated_format;
  require_tensor_count(trace.entries.size() + 1);
  trace.entries.push_back(
      {std::move(name), array_of(bytes, layout, *format, is_complex), is_opaque && format == Format::u8});
  if (is_complex) add_note_once(trace, kComplexNote);
  if (!is_opaque) return;
  add_note_once(trace, format == Format::bf16
                           ? "opaque 2-byte elements are read as bf16, which ml_dtypes saves that way"
                           : "opaque 1-byte elements do not say which format they are; add one, as in FILE:e4m3");
}

}  // namespace ulpscope
