#include "io/zip_reader.h"

#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "io/byte_reader.h"
#include "io/encodings.h"
#include "io/inflate.h"
#include "io/names.h"

// The records are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.3. minizip is not used here because the version
// in Debian 12 ignores zip64 sizes and offsets, which every checkpoint past 4 GiB has.

namespace ulpscope {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr size_t kEndBytes = 22;
constexpr size_t kLocatorBytes = 20;
constexpr size_t kMaxComment = 0xFFFF;
constexpr size_t kLocalNameLengthAt = 26;
constexpr size_t kLocalNameAt = 30;

constexpr uint16_t kEncryptedFlag = 1;
constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;
constexpr uint16_t kZip64Field = 1;

void expect(ByteReader& reader, std::string_view signature) {
  require(reader.rest().starts_with(signature), "the zip archive is damaged at byte {}. Copy or write the file again.",
          reader.position());
  reader.take(signature.size());
}

ByteReader record_at(std::string_view archive, uint64_t offset, std::string_view signature) {
  ByteReader reader(archive);
  reader.take(offset);
  expect(reader, signature);
  return reader;
}

struct Directory {
  uint64_t entries;
  uint64_t offset;
};

template <typename Count, typename Offset>
Directory read_end_record(ByteReader reader, size_t bytes_before_count) {
  reader.take(bytes_before_count);
  const auto entries = reader.read<Count>();
  reader.take(sizeof(Offset));
  return {entries, reader.read<Offset>()};
}

Directory find_directory(std::string_view archive) {
  const size_t tail = archive.size() - std::min(archive.size(), kEndBytes + kMaxComment);
  const size_t found = archive.substr(tail).rfind(kEnd);
  require(found != std::string_view::npos && archive.size() - (tail + found) >= kEndBytes,
          "the zip archive has no directory at its end. Was the copy cut short?");
  const size_t end = tail + found;
  if (end < kLocatorBytes || !archive.substr(end - kLocatorBytes).starts_with(kEnd64Locator)) {
    return read_end_record<uint16_t, uint32_t>(record_at(archive, end, kEnd), 6);
  }
  const auto end64 = load_unaligned<uint64_t>(&archive[end - kLocatorBytes + 8]);
  return read_end_record<uint64_t, uint64_t>(record_at(archive, end64, kEnd64), 28);
}

struct Entry {
  std::string_view name;
  uint16_t flags;
  uint16_t method;
  uint32_t crc;
  uint64_t stored_size;
  uint64_t size;
  uint64_t offset;
};

// A number that does not fit 32 bits is all ones in the entry, and is given in full in an extra field.
void apply_extra_fields(ByteReader fields, Entry& entry) {
  while (fields.rest().size() >= 4) {
    const auto kind = fields.read<uint16_t>();
    ByteReader field(fields.counted<uint16_t>());
    for (uint64_t* number : {&entry.size, &entry.stored_size, &entry.offset}) {
      if (kind == kZip64Field && *number == UINT32_MAX) *number = field.read<uint64_t>();
    }
  }
}

Entry read_entry(ByteReader& reader) {
  Entry entry{};
  expect(reader, kDirectoryEntry);
  reader.take(4);  // Versions.
  entry.flags = reader.read<uint16_t>();
  entry.method = reader.read<uint16_t>();
  reader.take(4);  // Time and date.
  entry.crc = reader.read<uint32_t>();
  entry.stored_size = reader.read<uint32_t>();
  entry.size = reader.read<uint32_t>();
  const auto name_length = reader.read<uint16_t>();
  const auto extra_length = reader.read<uint16_t>();
  const auto comment_length = reader.read<uint16_t>();
  reader.take(8);  // Disk and attributes.
  entry.offset = reader.read<uint32_t>();
  entry.name = reader.take(name_length);
  apply_extra_fields(ByteReader(reader.take(extra_length)), entry);
  reader.take(comment_length);
  return entry;
}

Tensor bytes_of_entry(const Entry& entry, const Bytes& archive, std::string where) {
  require((entry.flags & kEncryptedFlag) == 0, "it is encrypted. Unpack the archive first.");
  require(entry.method == kStored || entry.method == kDeflated,
          "it uses compression method {}, and only deflate is supported. Unpack the archive first.", entry.method);
  ByteReader header = record_at(archive.text(), entry.offset, kLocalHeader);
  header.take(kLocalNameLengthAt - kLocalHeader.size());
  const size_t name_length = header.read<uint16_t>();
  header.take(name_length + header.read<uint16_t>());
  Bytes stored = archive.slice(header.position(), entry.stored_size);
  if (entry.method == kStored) return byte_tensor(stored);
  return inflated(std::move(stored), entry.size, entry.crc, std::move(where));
}

}  // namespace

std::string_view first_zip_member(std::string_view contents) {
  if (!contents.starts_with(kLocalHeader) || contents.size() < kLocalNameAt) return {};
  return contents.substr(kLocalNameAt, load_unaligned<uint16_t>(&contents[kLocalNameLengthAt]));
}

std::vector<ZipMember> read_zip(const Bytes& contents, const std::string& path) {
  if (!contents.text().starts_with("PK"))
    fail("this is not a zip archive: it starts with {}.", quote(contents.text().substr(0, 8)));
  const Directory directory = find_directory(contents.text());
  ByteReader reader(contents.text());
  reader.take(directory.offset);
  std::vector<ZipMember> members;
  // The count wraps around in archives from old writers, so it is only a least number.
  for (uint64_t index = 0; index < directory.entries || reader.rest().starts_with(kDirectoryEntry); ++index) {
    const Entry entry = read_entry(reader);
    if (entry.name.ends_with('/')) continue;
    require_tensor_count(members.size() + 1);
    const std::string where = "member " + quote(entry.name);
    with_context(where, [&] {
      members.push_back({std::string(entry.name), bytes_of_entry(entry, contents, fmt::format("{}: {}", path, where))});
    });
  }
  return members;
}

}  // namespace ulpscope
