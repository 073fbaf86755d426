#include "io/dump.h"

#include "base/error.h"
#include "base/text.h"
#include "io/byte_reader.h"
#include "io/names.h"
#include "io/skipped.h"

namespace ulpscope {
namespace {

constexpr std::string_view kDumpMagic = "\x89ULPDMP";
constexpr int kDumpVersion = 1;
constexpr size_t kDumpFormatBytes = 12;

size_t padded_to_words(size_t size) { return (size + 7) / 8 * 8; }

// Returns false if the file ends first. The entry then has its name, if that much was written.
bool read_record(ByteReader& reader, const Bytes& contents, NamedTensor& entry) {
  const auto has = [&](size_t size) { return size <= reader.rest().size(); };
  if (!has(kDumpFormatBytes + 2 * sizeof(uint16_t))) return false;
  const std::string_view field = reader.take(kDumpFormatBytes);
  const auto format = find_format(field.substr(0, field.find('\0')));
  Shape shape(reader.read<uint16_t>());
  const size_t name_length = reader.read<uint16_t>();
  require(format && shape.size() <= kMaxRank && name_length > 0,
          "no tensor starts here. Did two processes write to one file? Give each its own ULPSCOPE_DUMP.");

  if (!has(shape.size() * sizeof(int64_t) + padded_to_words(name_length))) return false;
  for (int64_t& extent : shape) extent = reader.read<int64_t>();
  entry.name = reader.take(padded_to_words(name_length)).substr(0, name_length);

  const size_t size = element_count(shape) * bytes_of(*format);
  if (!has(padded_to_words(size))) return false;
  entry.tensor = Tensor(*format, shape, contents.slice(reader.position(), size));
  reader.take(padded_to_words(size));
  return true;
}

}  // namespace

bool is_dump(std::string_view contents) { return contents.starts_with(kDumpMagic); }

Trace read_dump(const Bytes& contents, const std::string& /*path*/) {
  ByteReader reader(contents.text());
  require(is_dump(contents.text()), "this was not written by dump.h: it starts with {}.",
          quote(contents.text().substr(0, kDumpMagic.size())));
  reader.take(kDumpMagic.size());
  const int version = reader.read<uint8_t>();
  require(version == kDumpVersion, "it has version {}, and this ulpscope reads {}. Use a newer ulpscope.", version,
          kDumpVersion);
  Trace trace{.ordered = true};
  while (!reader.rest().empty()) {
    NamedTensor entry;
    const bool is_whole =
        with_context(fmt::format("byte {}", reader.position()), [&] { return read_record(reader, contents, entry); });
    if (!is_whole) {
      add_unread(trace, entry.name, "the dump ends inside a tensor. Did the port crash there?");
      break;
    }
    require_tensor_count(trace.entries.size() + 1);
    trace.entries.push_back(std::move(entry));
  }
  return trace;
}

}  // namespace ulpscope
