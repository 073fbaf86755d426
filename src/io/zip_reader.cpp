#include "io/zip_reader.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "io/byte_reader.h"
#include "io/encodings.h"
#include "io/inflate.h"
#include "io/names.h"
#include "io/zip_names.h"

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
constexpr size_t kEnd64Bytes = 56;
constexpr size_t kLocatorBytes = 20;
constexpr size_t kMaxComment = 0xFFFF;
constexpr size_t kLocalNameLengthAt = 26;
constexpr size_t kLocalNameAt = 30;

constexpr uint16_t kEncryptedFlag = 1;
constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;
constexpr uint16_t kZip64Field = 1;

void require_intact(bool is_intact, size_t position) {
  require(is_intact, "the zip archive is damaged at byte {}. Copy or write the file again.", position);
}

void expect(ByteReader& reader, std::string_view signature) {
  require_intact(reader.rest().starts_with(signature), reader.position());
  reader.take(signature.size());
}

ByteReader record_at(std::string_view archive, uint64_t offset, std::string_view signature) {
  ByteReader reader(archive);
  reader.take(offset);
  expect(reader, signature);
  return reader;
}

struct ZipDirectory {
  uint64_t entries;
  uint64_t start;
  // Where the archive's offsets count from. That is not the start of the file if it follows another archive.
  uint64_t origin;
  bool is_followed = false;
};

// Reads the end-of-directory record at `at`. The directory lies just before it.
template <typename Count, typename Offset>
ZipDirectory read_end_record(std::string_view file, size_t at, std::string_view signature, size_t bytes_before_count) {
  ByteReader reader = record_at(file, at, signature);
  reader.take(bytes_before_count);
  const auto entries = reader.read<Count>();
  const auto size = reader.read<Offset>();
  const auto offset = reader.read<Offset>();
  require_intact(size <= at && offset <= at - size, at);
  return {entries, at - size, at - size - offset};
}

// Finds the directory of the file's last archive.
ZipDirectory find_directory(std::string_view file) {
  const size_t tail = file.size() - std::min(file.size(), kEndBytes + kMaxComment);
  const size_t found = file.substr(tail).rfind(kEnd);
  require(found != std::string_view::npos && file.size() - (tail + found) >= kEndBytes,
          "the zip archive has no directory at its end. Was the copy cut short?");
  const size_t end = tail + found;
  const bool is_zip64 =
      end >= kEnd64Bytes + kLocatorBytes && file.substr(end - kLocatorBytes).starts_with(kEnd64Locator);
  ZipDirectory directory =
      is_zip64 ? read_end_record<uint64_t, uint64_t>(file, end - kLocatorBytes - kEnd64Bytes, kEnd64, 28)
               : read_end_record<uint16_t, uint32_t>(file, end, kEnd, 6);
  // The record ends with the length of a comment, and some writers pad the file with zeros.
  const size_t after = end + kEndBytes + load_unaligned<uint16_t>(&file[end + kEndBytes - 2]);
  directory.is_followed = file.find_first_not_of('\0', after) != std::string_view::npos;
  return directory;
}

struct ZipEntry {
  std::string_view name;
  std::string_view comment;
  uint16_t flags;
  uint16_t method;
  uint32_t crc;
  uint64_t stored_size;
  uint64_t size;
  uint64_t offset;
};

// A number that does not fit 32 bits is all ones in the entry, and is given in full in an extra field.
void apply_extra_fields(ByteReader fields, ZipEntry& entry) {
  while (fields.rest().size() >= 4) {
    const auto kind = fields.read<uint16_t>();
    ByteReader field(fields.counted<uint16_t>());
    for (uint64_t* number : {&entry.size, &entry.stored_size, &entry.offset}) {
      if (kind == kZip64Field && *number == UINT32_MAX) *number = field.read<uint64_t>();
    }
  }
}

ZipEntry read_entry(ByteReader& reader) {
  ZipEntry entry{};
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
  entry.comment = reader.take(comment_length);
  return entry;
}

// The offsets of the result count from the start of the file.
std::vector<ZipEntry> read_entries(std::string_view file, const ZipDirectory& directory) {
  ByteReader reader(file);
  reader.take(directory.start);
  std::vector<ZipEntry> entries;
  // The count wraps around in archives from old writers, so it is only a lower bound.
  while (entries.size() < directory.entries || reader.rest().starts_with(kDirectoryEntry)) {
    require_tensor_count(entries.size() + 1);
    ZipEntry& entry = entries.emplace_back(read_entry(reader));
    require_intact(entry.offset < directory.start - directory.origin, reader.position());
    entry.offset += directory.origin;
  }
  return entries;
}

// No checksum covers a name or a size, but each is written twice, so the two are compared.
Tensor bytes_of_entry(const ZipEntry& entry, const Bytes& file, std::string where) {
  require((entry.flags & kEncryptedFlag) == 0, "it is encrypted. Unpack the archive first.");
  require(entry.method == kStored || entry.method == kDeflated,
          "it uses compression method {}, and only deflate is supported. Unpack the archive first.", entry.method);
  ByteReader header = record_at(file.text(), entry.offset, kLocalHeader);
  header.take(kLocalNameLengthAt - kLocalHeader.size());
  const size_t name_length = header.read<uint16_t>();
  const size_t extra_length = header.read<uint16_t>();
  require_intact(header.take(name_length) == entry.name && (entry.method != kStored || entry.size == entry.stored_size),
                 entry.offset);
  header.take(extra_length);
  Bytes stored = file.slice(header.position(), entry.stored_size);
  if (entry.method == kStored) return byte_tensor(stored);
  return inflated(std::move(stored), entry.size, entry.crc, std::move(where));
}

}  // namespace

std::string_view first_zip_member(std::string_view contents) {
  if (!contents.starts_with(kLocalHeader) || contents.size() < kLocalNameAt) return {};
  return contents.substr(kLocalNameAt, load_unaligned<uint16_t>(&contents[kLocalNameLengthAt]));
}

ZipArchive read_zip(const Bytes& contents, const std::string& path) {
  std::string_view file = contents.text();
  if (!file.starts_with("PK")) fail("this is not a zip archive: it starts with {}.", quote(file.substr(0, 8)));
  ZipArchive archive;
  std::vector<ZipEntry> entries;
  // Archives are found from their ends, so the first is found last.
  do {
    const ZipDirectory directory = find_directory(file);
    entries = read_entries(file, directory);
    file = file.substr(0, entries.empty() ? directory.start : std::ranges::min(entries, {}, &ZipEntry::offset).offset);
    archive.has_surplus = archive.has_surplus || directory.is_followed || !file.empty();
  } while (file.size() >= kEndBytes && file.substr(file.size() - kEndBytes).starts_with(kEnd));

  for (const ZipEntry& entry : entries) {
    const std::string where = "member " + quote(entry.name);
    const Tensor bytes =
        with_context(where, [&] { return bytes_of_entry(entry, contents, fmt::format("{}: {}", path, where)); });
    if (entry.name.ends_with('/')) continue;
    const std::string name(entry.name);
    archive.members.push_back({entry.comment == kEncodedNameComment ? decode_member_name(name) : name, bytes,
                               std::make_shared<const Checksum>(Checksum{path, name, bytes, entry.crc})});
  }
  return archive;
}

}  // namespace ulpscope
