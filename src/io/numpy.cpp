#include "io/numpy.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "io/encodings.h"
#include "io/names.h"
#include "io/zip_reader.h"
#include "io/zip_writer.h"

namespace ulpscope {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr int64_t kMaxDictBytes = 1 << 20;
// NumPy stores a type that it lacks as opaque bytes. Version 1 of our files names it in a comment, which NumPy ignores.
constexpr std::string_view kFormatComment = "# ulpscope 1 ";

struct NumpyType {
  std::string_view code;
  Format format;
};

// ml_dtypes gives e5m2, alone among its types, the kind "f".
constexpr NumpyType kTypes[] = {
    {"f8", Format::f64}, {"f4", Format::f32},     {"f2", Format::f16},  {"i8", Format::i64}, {"i4", Format::i32},
    {"i2", Format::i16}, {"i1", Format::i8},      {"u8", Format::u64},  {"u4", Format::u32}, {"u2", Format::u16},
    {"u1", Format::u8},  {"b1", Format::boolean}, {"f1", Format::e5m2},
};

struct Header {
  std::string type;  // Without the byte order: "f4".
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
  std::optional<Format> commented_format;
  int64_t data_offset = 0;
};

// The header is a Python dict with three keys. Returns all that follows one of them.
std::string_view value_of(std::string_view dict, std::string_view key) {
  const size_t colon = dict.find(':', dict.find(key));
  const size_t start = colon == std::string_view::npos ? colon : dict.find_first_not_of(" \t", colon + 1);
  require(start != std::string_view::npos, "the header has no '{}'.", key);
  return dict.substr(start);
}

Shape parse_tuple(std::string_view text) {
  const size_t close = text.find(')');
  require(text.starts_with('(') && close != std::string_view::npos, "the header's shape is not a tuple.");
  Shape shape;
  // Python 2 wrote an L after a long integer.
  for (size_t at = 1; (at = text.find_first_not_of(", L", at)) < close;) {
    const auto [end, error] = std::from_chars(&text[at], &text[close], shape.emplace_back());
    if (error != std::errc{}) fail("the header's shape {} is not whole numbers.", quote(text.substr(0, close + 1)));
    at = end - text.data();
  }
  return shape;
}

Header parse_dict(std::string_view dict) {
  Header header;
  std::string_view type = value_of(dict, "descr");
  if (type.starts_with('\'') || type.starts_with('"')) {
    type = type.substr(1, type.find(type[0], 1) - 1);
    header.big_endian = type.starts_with('>');
    header.type = type.substr(std::min(type.find_first_not_of("<>|="), type.size()));
    header.shape = parse_tuple(value_of(dict, "shape"));
  } else {
    header.type = "structured";
  }
  const std::string_view order = value_of(dict, "fortran_order");
  header.fortran_order = order.starts_with("True");
  require(header.fortran_order || order.starts_with("False"), "the header's fortran_order is neither True nor False.");
  if (const size_t comment = dict.find(kFormatComment); comment != std::string_view::npos) {
    const std::string_view name = dict.substr(comment + kFormatComment.size());
    header.commented_format = parse_format(name.substr(0, name.find_first_of(" \n")));
  }
  return header;
}

Header read_header(const Tensor& bytes) {
  const Bytes start = bytes.codes(0, std::min<int64_t>(bytes.size(), 12));
  if (!is_npy(start.text())) fail("this is not a .npy file: it starts with {}.", quote(start.text()));
  require(start.size() == 12, "the file ends inside its header. Was the copy cut short?");
  const int version = std::to_integer<int>(start.data()[6]);
  require(version >= 1 && version <= 3, "this is version {} of the .npy format, and 1 to 3 are supported.", version);
  const int64_t offset = version == 1 ? 10 : 12;
  const int64_t length =
      version == 1 ? load_unaligned<uint16_t>(start.data() + 8) : load_unaligned<uint32_t>(start.data() + 8);
  require(offset + length <= bytes.size(),
          "the header ends at byte {}, but there are {} bytes. Was the copy cut short?", offset + length, bytes.size());
  require(length <= kMaxDictBytes, "the header has {} bytes, and the limit is {}.", length, kMaxDictBytes);
  Header header = parse_dict(bytes.codes(offset, length).text());
  header.data_offset = offset + length;
  return header;
}

std::optional<Format> format_of(const Header& header) {
  if (header.commented_format) return header.commented_format;
  for (const NumpyType& row : kTypes) {
    if (row.code == header.type) return row.format;
  }
  if (header.type == "V2") return Format::bf16;
  if (header.type == "V1") return Format::u8;
  return std::nullopt;
}

Tensor array_of(const Tensor& bytes, const Header& header, Format format) {
  Tensor array = reinterpreted(bytes, format, header.shape, header.data_offset);
  const int64_t surplus = bytes.size() - header.data_offset - array.size() * bytes_of(format);
  if (surplus != 0) {
    fail(
        "{} bytes follow the {} {} that the header describes. Is the header wrong, or were several arrays saved to one "
        "file?",
        surplus, name_of(format), shape_text(header.shape));
  }
  if (header.fortran_order) {
    std::vector<int64_t> strides = row_major_strides(Shape(header.shape.rbegin(), header.shape.rend()));
    std::ranges::reverse(strides);
    array = strided(array, header.shape, strides);
  }
  return header.big_endian ? byte_swapped(array) : array;
}

void add_array(const Tensor& bytes, const Header& header, std::string name, Trace& trace) {
  const std::optional<Format> format = format_of(header);
  if (!format) {
    fail("the element type {} is not supported. Save real numbers, and a complex array as its two parts.",
         quote(header.type));
  }
  const bool opaque = header.type.starts_with('V') && !header.commented_format;
  trace.entries.push_back({std::move(name), array_of(bytes, header, *format), opaque && format == Format::u8});
  if (!opaque) return;
  const std::string_view note =
      format == Format::bf16 ? "opaque 2-byte elements are read as bf16, which ml_dtypes saves that way"
                             : "opaque 1-byte elements do not say which format they are; add one, as in FILE:e4m3";
  if (std::ranges::find(trace.notes, note) == trace.notes.end()) trace.notes.emplace_back(note);
}

bool holds_no_numbers(const Header& header) { return header.type.find_first_of("OSU") == 0; }

std::string header_for(const Tensor& tensor) {
  // tf32 is stored as an f32, so NumPy can read its values.
  const Format stored = tensor.format() == Format::tf32 ? Format::f32 : tensor.format();
  const auto* row = std::ranges::find(kTypes, stored, &NumpyType::format);
  // NumPy cannot load the "f1" that ml_dtypes writes.
  const bool opaque = row == std::end(kTypes) || stored == Format::e5m2;
  const std::string type = opaque ? fmt::format("V{}", bytes_of(stored)) : std::string(row->code);
  const std::string shape = shape_text(tensor.shape());
  std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 opaque || bytes_of(stored) == 1 ? '|' : '<', type, shape.substr(1, shape.size() - 2),
                                 tensor.shape().size() == 1 ? "," : "");
  if (opaque || stored != tensor.format()) dict += fmt::format(" {}{}", kFormatComment, name_of(tensor.format()));
  // The data starts at a multiple of 64 bytes, after 10 bytes, the dict and a line feed.
  dict.append(63 - (10 + dict.size()) % 64, ' ') += '\n';
  return std::string(kNpyMagic) + '\1' + '\0' + static_cast<char>(dict.size()) + static_cast<char>(dict.size() >> 8) +
         dict;
}

}  // namespace

bool is_npy(std::string_view contents) { return contents.starts_with(kNpyMagic); }

Trace read_npy(const Bytes& contents, const std::string& /*path*/) {
  const Tensor bytes = byte_tensor(contents);
  Trace trace{.ordered = true};
  add_array(bytes, read_header(bytes), "", trace);
  return trace;
}

void write_npy(const Tensor& tensor, OutputFile& file) {
  file.write(header_for(tensor));
  for_each_chunk(tensor, [&](const Bytes& codes) { file.write(codes.span()); });
}

bool is_npz(std::string_view contents) { return first_zip_member(contents).ends_with(".npy"); }

Trace read_npz(const Bytes& contents, const std::string& path) {
  constexpr std::string_view kSuffix = ".npy";
  Trace trace;
  std::vector<std::string> skipped;
  for (const ZipMember& member : read_zip(contents, path)) {
    with_context("member " + quote(member.name), [&] {
      const std::optional<Header> header =
          member.name.ends_with(kSuffix) ? std::optional(read_header(member.bytes)) : std::nullopt;
      if (!header || holds_no_numbers(*header)) return skipped.push_back(member.name);
      add_array(member.bytes, *header, member.name.substr(0, member.name.size() - kSuffix.size()), trace);
    });
  }
  if (!skipped.empty()) trace.notes.push_back("skipped what is not an array of numbers: " + some_names(skipped));
  keep_written_order(trace);
  return trace;
}

void write_npz(const Trace& trace, OutputFile& file, bool deflate) {
  const std::vector<std::string> names = distinct_names(trace);
  ZipWriter archive(file, deflate);
  for (size_t i = 0; i < names.size(); ++i) {
    const Tensor& tensor = trace.entries[i].tensor;
    archive.add(names[i] + ".npy", header_for(tensor), tensor);
  }
  archive.finish();
}

}  // namespace ulpscope
