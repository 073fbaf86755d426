#include "io/safetensors.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "io/encodings.h"
#include "io/json_reader.h"
#include "io/names.h"
#include "io/printed_array.h"
#include "io/skipped.h"

namespace ulpscope {
namespace {

constexpr size_t kLengthBytes = 8;
// The format's own limit.
constexpr size_t kMaxHeaderBytes = 100'000'000;
constexpr std::string_view kMetadataKey = "__metadata__";
constexpr std::string_view kManifestKey = "ulpscope";
constexpr int kManifestVersion = 1;

struct Dtype {
  std::string_view name;
  Format format;
};

constexpr Dtype kDtypes[] = {
    {"F64", Format::f64},
    {"F32", Format::f32},
    {"F16", Format::f16},
    {"BF16", Format::bf16},
    {"F8_E4M3", Format::e4m3},
    {"F8_E5M2", Format::e5m2},
    {"F8_E4M3FNUZ", Format::e4m3fnuz},
    {"F8_E5M2FNUZ", Format::e5m2fnuz},
    {"F8_E8M0", Format::e8m0},
    {"F6_E2M3", Format::e2m3},
    {"F6_E3M2", Format::e3m2},
    {"F4", Format::e2m1},
    {"I64", Format::i64},
    {"I32", Format::i32},
    {"I16", Format::i16},
    {"I8", Format::i8},
    {"U64", Format::u64},
    {"U32", Format::u32},
    {"U16", Format::u16},
    {"U8", Format::u8},
    {"BOOL", Format::boolean},
};

bool is_narrow(Format format) { return info(format).bits < 8 && format != Format::boolean; }

void add_stored_tensor(const JsonValue& entry, const Bytes& data, Trace& trace) {
  const std::vector<int64_t> range = entry.at("data_offsets").integers();
  require(range.size() == 2 && range[0] >= 0 && range[0] <= range[1], "its data_offsets are not a start and an end.");
  require(static_cast<size_t>(range[1]) <= data.size(),
          "it ends at byte {} of the data, but the file has only {} bytes of data. Was the copy cut short?", range[1],
          data.size());
  const Bytes codes = data.slice(range[0], range[1] - range[0]);
  Shape shape = entry.at("shape").integers();
  const std::string& dtype = entry.at("dtype").text;
  if (dtype == "C64") {
    trace.entries.push_back({entry.key, Tensor(Format::f32, complex_shape(shape), codes)});
    return add_note_once(trace, kComplexNote);
  }
  const auto* row = std::ranges::find(kDtypes, dtype, &Dtype::name);
  if (row == std::end(kDtypes))
    return add_unread(trace, entry.key, fmt::format("the dtype {} is not supported", quote(dtype)));
  trace.entries.push_back({entry.key, is_narrow(row->format) ? bit_packed(row->format, std::move(shape), codes)
                                                             : Tensor(row->format, std::move(shape), codes)});
}

// The format allows no gaps and no overlaps. Either is a bug in the writer, which would otherwise look like a
// difference in the values.
void check_coverage(const JsonValue& header, size_t data_size) {
  std::multimap<int64_t, const JsonValue*> by_start;
  for (const JsonValue& entry : header.items) {
    if (entry.key == kMetadataKey) continue;
    const std::vector<int64_t> range = entry.at("data_offsets").integers();
    if (range[0] < range[1]) by_start.emplace(range[0], &entry);
  }
  int64_t end = 0;
  for (const auto& [start, entry] : by_start) {
    if (start != end) {
      fail(
          "tensor {} starts at byte {} of the data, but the one before it ends at byte {}. Check the writer's offsets.",
          quote(entry->key), start, end);
    }
    end = entry->at("data_offsets").items[1].integer();
  }
  require(static_cast<size_t>(end) == data_size, "the header describes {} bytes of data, but the file has {}.", end,
          data_size);
}

// Returns false, and changes nothing, if another program has added or removed tensors and kept the metadata.
bool apply_manifest(const JsonValue& manifest, Trace& trace) {
  const int64_t version = manifest.at("version").integer();
  require(version == kManifestVersion, "it has version {}, and this ulpscope reads {}. Use a newer ulpscope.", version,
          kManifestVersion);
  std::map<std::string_view, const Tensor*> unlisted;
  for (const NamedTensor& entry : trace.entries) unlisted[entry.name] = &entry.tensor;
  std::vector<NamedTensor> entries;
  for (const JsonValue& item : manifest.at("tensors").items) {
    const auto stored = unlisted.extract(item.key);
    if (stored.empty()) return false;
    NamedTensor& entry = entries.emplace_back(NamedTensor{item.key, *stored.mapped()});
    if (const JsonValue* name = item.find("name")) entry.name = name->text;
    if (const JsonValue* format = item.find("format"))
      entry.tensor = converted(entry.tensor, parse_format(format->text));
    entry.is_plain_number = item.find("plain_number") != nullptr;
    if (const JsonValue* digits = item.find("printed_digits")) {
      entry.printed_digits = std::clamp<int64_t>(digits->integer(), 0, kMaxPrintedDigits);
      entry.printed_step = parse_printed_number(item.at("printed_step").text).value_or(PrintedNumber{}).value;
    }
  }
  if (!unlisted.empty()) return false;
  trace.entries = std::move(entries);
  trace.ordered = manifest.at("ordered").text == "true";
  return true;
}

// A format that holds every value of `format`, and that every reader of safetensors can load.
Format stored_format(Format format) {
  if (format == Format::tf32) return Format::f32;
  if (!is_narrow(format)) return format;
  if (is_float(format)) return Format::f16;
  return info(format).kind == NumberKind::signed_integer ? Format::i8 : Format::u8;
}

std::string manifest_for(const Trace& trace, const std::vector<std::string>& keys) {
  JsonWriter json;
  json.begin_object()
      .member("version", kManifestVersion)
      .member("ordered", trace.ordered)
      .key("tensors")
      .begin_object();
  for (size_t i = 0; i < keys.size(); ++i) {
    const NamedTensor& entry = trace.entries[i];
    json.key(keys[i]).begin_object();
    if (keys[i] != entry.name) json.member("name", entry.name);
    if (stored_format(entry.tensor.format()) != entry.tensor.format())
      json.member("format", name_of(entry.tensor.format()));
    if (entry.is_plain_number) json.member("plain_number", true);
    if (entry.printed_digits > 0) {
      json.member("printed_digits", entry.printed_digits).member("printed_step", entry.printed_step);
    }
    json.end_object();
  }
  return json.end_object().end_object().text(/*indented=*/false);
}

}  // namespace

bool is_safetensors(std::string_view contents) {
  return contents.size() > kLengthBytes && load_unaligned<uint64_t>(contents.data()) <= kMaxHeaderBytes &&
         contents.substr(kLengthBytes).starts_with("{\"");
}

Trace read_safetensors(const Bytes& contents, const std::string& /*path*/) {
  require(contents.size() > kLengthBytes, "the file ends before its header. Was the copy cut short?");
  if (contents.text()[kLengthBytes] != '{') {
    fail("this is not a safetensors file: it starts with {}.", quote(contents.text().substr(0, 12)));
  }
  const auto length = load_unaligned<uint64_t>(contents.data());
  require(length <= contents.size() - kLengthBytes,
          "the header claims {} bytes, but the file has {}. Was the copy cut short?", length, contents.size());
  require(length <= kMaxHeaderBytes, "the header has {} bytes, and the limit is {}.", length, kMaxHeaderBytes);
  const JsonValue header = parse_json(contents.text().substr(kLengthBytes, length));
  const Bytes data = contents.slice(kLengthBytes + length, contents.size() - kLengthBytes - length);

  Trace trace;
  for (const JsonValue& entry : header.items) {
    if (entry.key == kMetadataKey) continue;
    require_tensor_count(trace.entries.size() + 1);
    with_context("tensor " + quote(entry.key), [&] { add_stored_tensor(entry, data, trace); });
  }
  check_coverage(header, data.size());

  const JsonValue* metadata = header.find(kMetadataKey);
  const JsonValue* manifest = metadata == nullptr ? nullptr : metadata->find(kManifestKey);
  if (manifest == nullptr ||
      !with_context("ulpscope's metadata", [&] { return apply_manifest(parse_json(manifest->text), trace); })) {
    sort_by_name(trace);
  }
  return trace;
}

void write_safetensors(const Trace& trace, OutputFile& file, ProgressCounter& written) {
  require(trace.find(kMetadataKey) == nullptr, "safetensors reserves the name {}. Write a .npz file instead.",
          kMetadataKey);
  const std::vector<std::string> keys = distinct_names(trace);
  JsonWriter json;
  json.begin_object().key(kMetadataKey).begin_object().member(kManifestKey, manifest_for(trace, keys)).end_object();

  // The widest codes come first, which aligns every tensor without any padding.
  std::vector<Tensor> stored;
  int64_t offset = 0;
  for (const int width : {8, 4, 2, 1}) {
    for (size_t i = 0; i < keys.size(); ++i) {
      const Format format = stored_format(trace.entries[i].tensor.format());
      if (bytes_of(format) != width) continue;
      const Tensor& tensor = stored.emplace_back(converted(trace.entries[i].tensor, format));
      json.key(keys[i]).begin_object().member("dtype", std::ranges::find(kDtypes, format, &Dtype::format)->name);
      json.member("shape", tensor.shape()).key("data_offsets").begin_array().value(offset);
      offset += tensor.size() * width;
      json.value(offset).end_array().end_object();
    }
  }

  std::string header = json.end_object().text(/*indented=*/false);
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const uint64_t length = header.size();
  require(length <= kMaxHeaderBytes,
          "the names of {} tensors do not fit a safetensors header. Write a .npz file instead.", keys.size());
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(header);
  for (const Tensor& tensor : stored) write_codes(tensor, file, written);
}

}  // namespace ulpscope
