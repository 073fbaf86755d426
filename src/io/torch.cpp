#include "io/torch.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "io/encodings.h"
#include "io/names.h"
#include "io/pickled_objects.h"
#include "io/skipped.h"
#include "io/zip_reader.h"

namespace ulpscope {
namespace {

using Kind = PickleValue::Kind;

// A pickled 80-bit integer that opens a legacy file.
constexpr std::string_view kLegacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::string_view kPickleMember = "/data.pkl";

// ROOT/data.pkl has its storages in ROOT/data/, and TorchScript's ROOT/constants.pkl has them in ROOT/constants/.
void add_archived_pickle(const ZipArchive& archive, const std::string& root, std::string_view stem, Trace& trace) {
  const std::string folder = fmt::format("{}/{}/", root, stem);
  const ZipMember* pickled = nullptr;
  TorchStorages storages;
  for (const ZipMember& member : archive.members) {
    if (member.name.starts_with(folder)) storages.by_key[member.name.substr(folder.size())] = member;
    if (member.name == fmt::format("{}/{}.pkl", root, stem)) pickled = &member;
    if (member.name != root + "/byteorder") continue;
    verify_checksum(member.checksum.get());
    storages.big_endian = member.bytes.size() == 3 && member.bytes.codes().text() == "big";
  }
  if (pickled == nullptr) return;
  verify_checksum(pickled->checksum.get());
  const Bytes bytes = pickled->bytes.codes();
  ByteReader reader(bytes.text());
  const Pickle pickle(reader);
  if (stem == "data") return add_pickled(pickle, storages, "", trace);
  if (!pickle.root().items.empty()) add_pickled(pickle, storages, std::string(stem), trace);
}

Trace read_archive(const Bytes& contents, const std::string& path) {
  ZipArchive archive = read_zip(contents, path);
  const auto pickled = std::ranges::find_if(
      archive.members, [](const ZipMember& member) { return member.name.ends_with(kPickleMember); });
  require(pickled != archive.members.end(), "this zip archive has no data.pkl, so torch.save did not write it.");
  // After torch.serialization.set_crc32_options(False), every checksum is 0.
  if (std::ranges::all_of(archive.members, [](const ZipMember& member) { return member.checksum->crc == 0; })) {
    for (ZipMember& member : archive.members) member.checksum.reset();
  }
  const std::string root = pickled->name.substr(0, pickled->name.size() - kPickleMember.size());
  Trace trace;
  for (const std::string_view stem : {"data", "constants"}) add_archived_pickle(archive, root, stem, trace);
  if (archive.has_surplus) add_unread(trace, "", kFurtherSaves);
  return trace;
}

// A legacy file has five pickles: the magic number, a version, facts about the system, the object, and the keys of the
// storages. Each storage follows, after a 64-bit count of its elements.
Trace read_legacy(const Bytes& contents) {
  ByteReader reader(contents.text());
  for (int preamble = 0; preamble < 3; ++preamble) Pickle{reader};
  const Pickle object(reader);
  const Pickle keys(reader);

  // Only the ids in the object say how large the elements are.
  std::map<std::string_view, int> widths;
  for (const PickleValue& value : object.values()) {
    if (value.kind != Kind::persistent_id || value.arguments->item(0, Kind::string).text != "storage") continue;
    widths.emplace(storage_key(*value.arguments), storage_element_bytes(*value.arguments));
  }
  TorchStorages storages;
  for (const PickleValue* key : keys.root().items) {
    with_context("storage " + quote(key->text), [&] {
      require(widths.contains(key->text), "nothing in the file says what it holds. Is the file damaged?");
      const int64_t size = element_count(Shape{reader.read<int64_t>()}) * widths[key->text];
      reader.take(size);
      storages.by_key[std::string(key->text)].bytes = byte_tensor(contents.slice(reader.position() - size, size));
    });
  }
  Trace trace;
  add_pickled(object, storages, "", trace);
  if (!reader.rest().empty()) add_unread(trace, "", kFurtherSaves);
  return trace;
}

// The magic number follows the protocol and, from protocol 4 on, the length of a frame.
bool is_legacy(std::string_view contents) {
  return contents.starts_with('\x80') &&
         contents.substr(0, 11 + kLegacyMagic.size()).find(kLegacyMagic) != std::string_view::npos;
}

}  // namespace

bool is_torch_file(std::string_view contents) {
  const std::string_view member = first_zip_member(contents);
  return is_legacy(contents) || member.ends_with(kPickleMember) || member.ends_with("/data/0");
}

Trace read_torch_file(const Bytes& contents, const std::string& path) {
  if (!is_legacy(contents.text()) && !contents.text().starts_with("PK")) {
    fail("torch.save did not write this file: it starts with {}.", quote(contents.text().substr(0, 8)));
  }
  Trace trace = is_legacy(contents.text()) ? read_legacy(contents) : read_archive(contents, path);
  keep_written_order(trace);
  return trace;
}

}  // namespace ulpscope
