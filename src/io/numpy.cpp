#include "io/numpy.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "io/encodings.h"
#include "io/names.h"
#include "io/numpy_array.h"
#include "io/pickled_objects.h"
#include "io/skipped.h"
#include "io/zip_reader.h"
#include "io/zip_writer.h"

namespace ulpscope {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr int64_t kMaxDictBytes = 1 << 20;
// NumPy stores a type that it lacks as opaque bytes. Version 1 of our files names it in a comment, which NumPy ignores.
constexpr std::string_view kFormatComment = "# ulpscope 1 ";

// The header is a Python dict with three keys. Returns the rest of the header from the value of `key` on.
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

NumpyLayout parse_dict(std::string_view dict) {
  NumpyLayout header;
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
    header.stated_format = parse_format(name.substr(0, name.find_first_of(" \n")));
  }
  return header;
}

NumpyLayout read_header(const Tensor& bytes) {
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
  NumpyLayout header = parse_dict(bytes.codes(offset, length).text());
  header.data_offset = offset + length;
  return header;
}

// An array of Python objects, as `np.save` makes of a dict or of ragged lists, is a pickle.
void add_objects(const Tensor& bytes, const NumpyLayout& header, const std::string& name, Trace& trace) {
  const Bytes data = bytes.codes(header.data_offset, bytes.size() - header.data_offset);
  ByteReader reader(data.text());
  try {
    add_pickled(Pickle(reader), {}, name, trace);
    if (!reader.rest().empty()) add_unread(trace, name, kFurtherSaves);
  } catch (const Error& error) {
    add_unread(trace, name, error.what());
  }
}

void add_npy(const Tensor& bytes, const std::string& name, Trace& trace) {
  const NumpyLayout header = read_header(bytes);
  if (header.type.starts_with('O')) return add_objects(bytes, header, name, trace);
  add_numpy_array(bytes, header, name, trace);
}

std::string header_for(const Tensor& tensor) {
  // tf32 is stored as an f32, so NumPy can read its values.
  const Format stored = tensor.format() == Format::tf32 ? Format::f32 : tensor.format();
  const bool opaque = numpy_type_of(stored).empty();
  const std::string type = opaque ? fmt::format("V{}", bytes_of(stored)) : std::string(numpy_type_of(stored));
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
  Trace trace{.ordered = true};
  add_npy(byte_tensor(contents), "", trace);
  return trace;
}

void write_npy(const Tensor& tensor, OutputFile& file, ProgressCounter& written) {
  file.write(header_for(tensor));
  write_codes(tensor, file, written);
}

bool is_npz(std::string_view contents) { return first_zip_member(contents).ends_with(".npy"); }

Trace read_npz(const Bytes& contents, const std::string& path) {
  constexpr std::string_view kSuffix = ".npy";
  const ZipArchive archive = read_zip(contents, path);
  Trace trace;
  for (const ZipMember& member : archive.members) {
    const size_t entries = trace.entries.size();
    const size_t skipped = trace.skipped.size();
    if (member.name.ends_with(kSuffix)) {
      with_context("member " + quote(member.name),
                   [&] { add_npy(member.bytes, member.name.substr(0, member.name.size() - kSuffix.size()), trace); });
    } else {
      add_unread(trace, member.name, "only the .npy members of an archive are read");
    }
    if (trace.entries.size() != entries + 1 || trace.skipped.size() != skipped) {
      verify_checksum(member.checksum.get());
    } else if (member.bytes.encoding() == nullptr) {
      // A deflated array is verified while its values are read.
      trace.entries.back().checksum = member.checksum;
    }
  }
  if (archive.has_surplus) add_unread(trace, "", kFurtherSaves);
  keep_written_order(trace);
  return trace;
}

void write_npz(const Trace& trace, OutputFile& file, bool deflate, ProgressCounter& written) {
  const std::vector<std::string> names = distinct_names(trace);
  ZipWriter archive(file, deflate);
  for (size_t i = 0; i < names.size(); ++i) {
    const Tensor& tensor = trace.entries[i].tensor;
    archive.add(names[i] + ".npy", header_for(tensor), tensor, written);
  }
  archive.finish();
}

}  // namespace ulpscope
