#include "io/torch.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "io/encodings.h"
#include "io/names.h"
#include "io/pickle.h"
#include "io/zip_reader.h"

namespace ulpscope {
namespace {

using Kind = PickleValue::Kind;

// A pickled 80-bit integer that opens a legacy file.
constexpr std::string_view kLegacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::string_view kPickleMember = "/data.pkl";

// A pickle can use one value many times, and a view can repeat one element, so a small file can describe a vast amount.
constexpr size_t kMaxDepth = 100;
constexpr size_t kMaxNameBytes = 1024;
constexpr size_t kMaxRepeatedVisits = 100'000;
constexpr int64_t kMaxExpandedElements = int64_t{1} << 32;

struct StorageType {
  std::string_view name;
  int bytes;
  std::optional<Format> format;
};

constexpr StorageType kStorageTypes[] = {
    {"DoubleStorage", 8, Format::f64},
    {"FloatStorage", 4, Format::f32},
    {"HalfStorage", 2, Format::f16},
    {"BFloat16Storage", 2, Format::bf16},
    {"LongStorage", 8, Format::i64},
    {"IntStorage", 4, Format::i32},
    {"ShortStorage", 2, Format::i16},
    {"CharStorage", 1, Format::i8},
    {"ByteStorage", 1, Format::u8},
    {"BoolStorage", 1, Format::boolean},
    {"UntypedStorage", 1, Format::u8},
    {"ComplexDoubleStorage", 16},
    {"ComplexFloatStorage", 8},
    {"QInt32Storage", 4},
    {"QInt8Storage", 1},
    {"QUInt8Storage", 1},
    {"QUInt4x2Storage", 1},
    {"QUInt2x4Storage", 1},
};

struct Storages {
  std::map<std::string, Tensor, std::less<>> bytes_by_key;
  bool big_endian = false;
};

const PickleValue& item(const PickleValue& tuple, size_t index, Kind kind) {
  require(index < tuple.items.size() && tuple.items[index]->kind == kind,
          "the pickle does not describe a tensor as PyTorch does. Is the file damaged?");
  return *tuple.items[index];
}

std::vector<int64_t> integers(const PickleValue& tuple) {
  std::vector<int64_t> numbers(tuple.items.size());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = item(tuple, i, Kind::integer).integer;
  return numbers;
}

// A storage's persistent id is ("storage", type, key, device, size), and in a legacy file also a view or None.
const std::string& key_of(const PickleValue& id) { return item(id, 2, Kind::string).text; }

const StorageType& type_of(const PickleValue& id) {
  const std::string_view name = item(id, 1, Kind::global).text;
  const auto* row = std::ranges::find(kStorageTypes, name.substr(name.rfind('.') + 1), &StorageType::name);
  if (row == std::end(kStorageTypes)) fail("the storage type {} is not supported.", quote(name));
  return *row;
}

// Walks the saved object and collects its tensors. `rebuild` is the allow-list: any other call is skipped.
class TensorCollector {
 public:
  TensorCollector(const Pickle& pickle, const Storages& storages)
      : storages_(storages), visits_left_(pickle.values().size() + kMaxRepeatedVisits) {
    visit(pickle.root(), "");
  }

  TorchFile finish() {
    std::vector<std::string> skipped_values(scalars_.size());
    std::ranges::transform(scalars_, skipped_values.begin(), &TorchScalar::name);
    if (!skipped_values.empty())
      trace_.notes.push_back("skipped values that are not tensors: " + some_names(skipped_values));
    if (!skipped_objects_.empty())
      trace_.notes.push_back("skipped, without running them, objects that are not plain tensors: " +
                             some_names(skipped_objects_));
    keep_written_order(trace_);
    return {std::move(trace_), std::move(scalars_)};
  }

 private:
  void visit(const PickleValue& value, const std::string& name) {
    require(
        parents_.size() < kMaxDepth && name.size() <= kMaxNameBytes,
        "the saved object is nested more than {} deep, or has a name of more than {} bytes. Save a dict of tensors.",
        kMaxDepth, kMaxNameBytes);
    require(visits_left_-- > 0, "the saved object repeats its parts past any real use. Save a dict of tensors.");
    if (std::ranges::find(parents_, &value) != parents_.end()) return;
    parents_.push_back(&value);
    if (value.kind == Kind::sequence || value.kind == Kind::dict) {
      visit_members(value, name);
    } else if (value.kind == Kind::call) {
      visit_object(value, name);
    } else {
      scalars_.push_back({name, value.kind == Kind::integer ? std::optional(value.integer) : std::nullopt});
    }
    parents_.pop_back();
  }

  void visit_members(const PickleValue& value, const std::string& name) {
    for (size_t i = 0; i < value.items.size(); ++i) visit(*value.items[i], nested_name(name, std::to_string(i)));
    for (size_t i = 0; i + 1 < value.pairs.size(); i += 2)
      visit(*value.pairs[i + 1], nested_name(name, key_text(*value.pairs[i])));
  }

  void visit_object(const PickleValue& call, const std::string& name) {
    if (call.text == "collections.OrderedDict" || !call.items.empty() || !call.pairs.empty()) {
      // The members of a subclass of dict or list, such as a model's output, are plain data in a pickle.
      visit_members(call, name);
    } else if (call.text.starts_with("__torch__.") && call.state != nullptr) {
      // A TorchScript module, which is also what torch::save writes in C++. Its state is a dict of attributes.
      visit(*call.state, name);
    } else if (auto tensor =
                   with_context("tensor " + quote(name), [&] { return rebuild(call.text, *call.arguments); })) {
      require_tensor_count(trace_.entries.size() + 1);
      trace_.entries.push_back({name, std::move(*tensor)});
    } else {
      skipped_objects_.push_back(name.empty() ? call.text : fmt::format("{} ({})", name, call.text));
    }
  }

  static std::string key_text(const PickleValue& key, bool inside_tuple = false) {
    if (key.kind == Kind::integer) return std::to_string(key.integer);
    if (key.kind == Kind::string) return key.text;
    if (key.kind != Kind::sequence || inside_tuple) return "?";
    std::string text;
    for (size_t i = 0; i < key.items.size() && text.size() <= kMaxNameBytes; ++i)
      text = nested_name(text, key_text(*key.items[i], true));
    return text;
  }

  std::optional<Tensor> rebuild(std::string_view function, const PickleValue& arguments, size_t depth = 0) const {
    if (depth == kMaxDepth) return std::nullopt;
    if (function == "torch._utils._rebuild_parameter" || function == "torch._utils._rebuild_parameter_with_state" ||
        function == "torch._utils._rebuild_device_tensor_from_cpu_tensor") {
      const PickleValue& inner = item(arguments, 0, Kind::call);
      return rebuild(inner.text, *inner.arguments, depth + 1);
    }
    if (function == "torch._tensor._rebuild_from_type_v2") {
      return rebuild(item(arguments, 0, Kind::global).text, item(arguments, 2, Kind::sequence), depth + 1);
    }
    const bool has_dtype = function == "torch._utils._rebuild_tensor_v3";
    if (!has_dtype && function != "torch._utils._rebuild_tensor_v2" && function != "torch._utils._rebuild_tensor")
      return std::nullopt;
    // The arguments are (storage, offset, shape, strides, requires_grad, hooks), then a dtype in v3, then any metadata.
    // Metadata marks a view whose values are negated or conjugated.
    const size_t metadata = has_dtype ? 7 : 6;
    if (metadata < arguments.items.size() && !arguments.items[metadata]->pairs.empty()) return std::nullopt;
    const PickleValue& id = *item(arguments, 0, Kind::persistent_id).arguments;
    const std::optional<Format> format =
        has_dtype ? find_format(item(arguments, 6, Kind::global).text) : type_of(id).format;
    if (!format) return std::nullopt;
    return view(id, *format, arguments);
  }

  Tensor view(const PickleValue& id, Format format, const PickleValue& arguments) const {
    const auto bytes = storages_.bytes_by_key.find(key_of(id));
    if (bytes == storages_.bytes_by_key.end()) fail("its storage {} is not in the file.", quote(key_of(id)));
    Tensor storage = reinterpreted(bytes->second, format, {bytes->second.size() / bytes_of(format)});
    // Before PyTorch 0.4.1 a storage could itself be a view: (key, offset, size).
    if (id.items.size() > 5 && id.items[5]->kind == Kind::sequence) {
      storage = strided(storage, {item(*id.items[5], 2, Kind::integer).integer}, {1},
                        item(*id.items[5], 1, Kind::integer).integer);
    }
    const Tensor tensor =
        strided(storage, integers(item(arguments, 2, Kind::sequence)), integers(item(arguments, 3, Kind::sequence)),
                item(arguments, 1, Kind::integer).integer);
    require(tensor.size() <= std::max(storage.size(), kMaxExpandedElements),
            "it expands {} stored elements to {}, and the limit is 2^32.", storage.size(), tensor.size());
    return storages_.big_endian ? byte_swapped(tensor) : tensor;
  }

  const Storages& storages_;
  size_t visits_left_;
  PickleValue::Values parents_;
  Trace trace_;
  std::vector<TorchScalar> scalars_;
  std::vector<std::string> skipped_objects_;
};

// Members are ROOT/data.pkl, ROOT/data/KEY and ROOT/byteorder.
TorchFile read_archive(const Bytes& contents, const std::string& path) {
  const std::vector<ZipMember> members = read_zip(contents, path);
  const auto pickled =
      std::ranges::find_if(members, [](const ZipMember& member) { return member.name.ends_with(kPickleMember); });
  require(pickled != members.end(), "this zip archive has no data.pkl, so torch.save did not write it.");
  const std::string root = pickled->name.substr(0, pickled->name.size() - kPickleMember.size());
  const std::string data_folder = root + "/data/";
  Storages storages;
  for (const ZipMember& member : members) {
    if (member.name.starts_with(data_folder))
      storages.bytes_by_key[member.name.substr(data_folder.size())] = member.bytes;
    if (member.name == root + "/byteorder")
      storages.big_endian = member.bytes.size() == 3 && member.bytes.codes().text() == "big";
  }
  const Bytes pickle = pickled->bytes.codes();
  ByteReader reader(pickle.text());
  return TensorCollector(Pickle(reader), storages).finish();
}

// Five pickles: the magic number, a version, facts about the system, the object, and the keys of the storages. Then
// each storage, after a 64-bit count of its elements.
TorchFile read_legacy(const Bytes& contents) {
  ByteReader reader(contents.text());
  for (int preamble = 0; preamble < 3; ++preamble) Pickle{reader};
  const Pickle object(reader);
  const Pickle keys(reader);

  // Only the ids in the object say how large the elements are.
  std::map<std::string_view, int> widths;
  for (const PickleValue& value : object.values()) {
    if (value.kind != Kind::persistent_id || item(*value.arguments, 0, Kind::string).text != "storage") continue;
    widths.emplace(key_of(*value.arguments), type_of(*value.arguments).bytes);
  }
  Storages storages;
  for (const PickleValue* key : keys.root().items) {
    with_context("storage " + quote(key->text), [&] {
      require(widths.contains(key->text), "nothing in the file says what it holds. Is the file damaged?");
      const int64_t size = element_count(Shape{reader.read<int64_t>()}) * widths[key->text];
      reader.take(size);
      storages.bytes_by_key[key->text] = byte_tensor(contents.slice(reader.position() - size, size));
    });
  }
  return TensorCollector(object, storages).finish();
}

// After the protocol, and from protocol 4 on the length of a frame.
bool is_legacy(std::string_view contents) {
  return contents.starts_with('\x80') &&
         contents.substr(0, 11 + kLegacyMagic.size()).find(kLegacyMagic) != std::string_view::npos;
}

}  // namespace

bool is_torch_file(std::string_view contents) {
  const std::string_view member = first_zip_member(contents);
  return is_legacy(contents) || member.ends_with(kPickleMember) || member.ends_with("/data/0");
}

TorchFile read_torch_file_with_scalars(const Bytes& contents, const std::string& path) {
  if (is_legacy(contents.text())) return read_legacy(contents);
  if (!contents.text().starts_with("PK")) {
    fail("torch.save did not write this file: it starts with {}.", quote(contents.text().substr(0, 8)));
  }
  return read_archive(contents, path);
}

Trace read_torch_file(const Bytes& contents, const std::string& path) {
  return read_torch_file_with_scalars(contents, path).trace;
}

}  // namespace ulpscope
