#include "io/pickled_objects.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "io/encodings.h"
#include "io/names.h"
#include "io/pickled_numpy.h"
#include "io/skipped.h"

namespace ulpscope {
namespace {

using Kind = PickleValue::Kind;

// A pickle can use one value many times, so a small file can describe a vast amount.
constexpr size_t kMaxDepth = 100;
constexpr size_t kMaxNameBytes = 1024;
constexpr int64_t kMaxRepeatedVisits = 100'000;
// The budget for elements and bytes of text that are visited, in addition to four for each byte of the file.
constexpr int64_t kMaxRepeatedWork = 1 << 24;

bool is_number(const PickleValue& value) {
  return value.kind == Kind::boolean || value.kind == Kind::integer || value.kind == Kind::real;
}

bool is_builtin(const PickleValue& call, std::string_view name) {
  return call.text == fmt::format("builtins.{}", name) || call.text == fmt::format("__builtin__.{}", name);
}

std::string key_text(const PickleValue& key, bool inside_tuple = false) {
  if (key.kind == Kind::integer || key.kind == Kind::boolean) return std::to_string(key.integer);
  if (key.kind == Kind::real) return fmt::format("{}", key.real);
  if (key.kind == Kind::string) return std::string(key.text.substr(0, kMaxNameBytes + 1));
  if (key.kind != Kind::sequence || inside_tuple) return "?";
  std::string text;
  for (size_t i = 0; i < key.items.size() && text.size() <= kMaxNameBytes; ++i) {
    text = nested_name(text, key_text(*key.items[i], true));
  }
  return text;
}

// Returns the numbers as a tensor, in the format that NumPy would give such a list.
Tensor tensor_of_numbers(const PickleValue::Values& numbers, Shape shape) {
  const auto has = [&](Kind kind) { return std::ranges::find(numbers, kind, &PickleValue::kind) != numbers.end(); };
  if (!has(Kind::real)) {
    std::vector<int64_t> codes(numbers.size());
    std::ranges::transform(numbers, codes.begin(), &PickleValue::integer);
    const Tensor integers(Format::i64, std::move(shape), Bytes::adopt(std::move(codes)));
    return has(Kind::integer) ? integers : Tensor::from_values(Format::boolean, integers.shape(), integers.values());
  }
  std::vector<double> values(numbers.size());
  std::ranges::transform(numbers, values.begin(), [](const PickleValue* number) {
    return number->kind == Kind::real ? number->real : static_cast<double>(number->integer);
  });
  return {Format::f64, std::move(shape), Bytes::adopt(std::move(values))};
}

Tensor with_axes(const Tensor& stored, std::vector<int64_t> axes) {
  const int64_t rank = std::ssize(stored.shape());
  // The axis of a complex number's parts stays last.
  if (std::ssize(axes) == rank - 1) axes.push_back(rank - 1);
  const std::vector<int64_t> stored_strides = row_major_strides(stored.shape());
  Shape shape;
  std::vector<int64_t> strides;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    require(std::ssize(axes) == rank && axes[i] >= 0 && axes[i] < rank && std::ranges::count(axes, i) == 1,
            "its order of axes does not fit {}. Is the file damaged?", shape_text(stored.shape()));
    shape.push_back(stored.shape()[axes[i]]);
    strides.push_back(stored_strides[axes[i]]);
  }
  return strided(stored, shape, strides);
}

class ObjectWalker {
 public:
  ObjectWalker(const Pickle& pickle, const TorchStorages& storages, Trace& trace)
      : storages_(storages),
        trace_(trace),
        visits_left_(std::ssize(pickle.values()) + kMaxRepeatedVisits),
        work_left_(4 * static_cast<int64_t>(pickle.size_in_bytes()) + kMaxRepeatedWork) {
    for (const auto& [key, storage] : storages.by_key) work_left_ += 4 * storage.bytes.size();
  }

  void visit(const PickleValue& value, const std::string& name) {
    require(
        parents_.size() < kMaxDepth && name.size() <= kMaxNameBytes,
        "the saved object is nested more than {} deep, or has a name of more than {} bytes. Save a dict of tensors.",
        kMaxDepth, kMaxNameBytes);
    spend(visits_left_, 1);
    if (std::ranges::find(parents_, &value) != parents_.end()) return;
    parents_.push_back(&value);
    if (value.kind == Kind::call || value.kind == Kind::instance) {
      visit_object(value, name);
    } else if (value.kind == Kind::dict) {
      visit_pairs(value, name);
    } else if (!add_numbers(value, name) && !add_text(value, name)) {
      if (value.kind == Kind::sequence) {
        visit_items(value, name);
      } else {
        add_unread(trace_, name, "bytes, storages, sets and vast integers are not supported. Save a tensor or a list");
      }
    }
    parents_.pop_back();
  }

 private:
  static void spend(int64_t& budget, int64_t amount) {
    require((budget -= amount) >= 0, "the saved object repeats its parts past any real use. Save a dict of tensors.");
  }

  void add(NamedTensor entry) {
    require_tensor_count(trace_.entries.size() + 1);
    trace_.entries.push_back(std::move(entry));
  }

  void visit_items(const PickleValue& value, const std::string& name) {
    for (size_t i = 0; i < value.items.size(); ++i) visit(*value.items[i], nested_name(name, std::to_string(i)));
  }

  void visit_pairs(const PickleValue& value, const std::string& name) {
    for (size_t i = 0; i + 1 < value.pairs.size(); i += 2) {
      visit(*value.pairs[i + 1], nested_name(name, key_text(*value.pairs[i])));
    }
  }

  // A number, or the items of `value` if they are rectangular lists of numbers, become one tensor.
  bool add_numbers(const PickleValue& value, const std::string& name) {
    if (value.kind == Kind::set) return false;
    Shape shape;
    PickleValue::Values level = {&value};
    while (!level[0]->items.empty() && shape.size() < kMaxRank) {
      const size_t extent = level[0]->items.size();
      PickleValue::Values below;
      for (const PickleValue* list : level) {
        if ((list != &value && list->kind != Kind::sequence) || list->items.size() != extent) return false;
        spend(work_left_, std::ssize(list->items));
        below.insert(below.end(), list->items.begin(), list->items.end());
      }
      shape.push_back(static_cast<int64_t>(extent));
      level = std::move(below);
    }
    if (!std::ranges::all_of(level, [](const PickleValue* item) { return is_number(*item); })) return false;
    add({.name = name, .tensor = tensor_of_numbers(level, std::move(shape)), .is_plain_number = true});
    return true;
  }

  bool add_text(const PickleValue& value, const std::string& name) {
    const std::optional<std::string> text = text_of(value);
    if (text) add_label(trace_, name, *text);
    return text.has_value();
  }

  // Returns the value as the text of a label, or nothing if it holds, or may hold, a number.
  std::optional<std::string> text_of(const PickleValue& value, int depth = 0) {
    constexpr int kMaxLabelDepth = 4;
    spend(work_left_, 1 + std::ssize(value.text));
    if (value.kind == Kind::none) return "None";
    if (value.kind == Kind::string || value.kind == Kind::global) return std::string(value.text);
    // Protocol 2 writes bytes as a call with strings.
    const bool is_call = value.kind == Kind::call && value.text != "_codecs.encode" && value.state == nullptr &&
                         value.items.empty() && value.pairs.empty() && value.arguments->kind == Kind::sequence;
    if (depth == kMaxLabelDepth || (!is_call && value.kind != Kind::sequence && value.kind != Kind::set))
      return std::nullopt;
    // Protocols before 4 write a set as a call with a list.
    const bool makes_set = is_call && (is_builtin(value, "set") || is_builtin(value, "frozenset"));
    std::vector<std::string> parts;
    for (const PickleValue* item : makes_set ? value.arguments->item(0).items
                                   : is_call ? value.arguments->items
                                             : value.items) {
      std::optional<std::string> part = text_of(*item, depth + 1);
      if (!part) return std::nullopt;
      parts.push_back(std::move(*part));
    }
    if (makes_set || value.kind == Kind::set) std::ranges::sort(parts);
    return is_call && !makes_set ? fmt::format("{}({})", value.text, join(parts, ", ")) : join(parts, ", ");
  }

  void visit_object(const PickleValue& object, const std::string& name) {
    if (with_context("tensor " + quote(name), [&] { return add_tensor(object, name); }))
      return visit_tensor_attributes(object, name);
    if (const auto array = with_context("array " + quote(name), [&] { return pickled_array(object); })) {
      return add_array(*array, name);
    }
    const PickleValue& arguments = *object.arguments;
    if (is_builtin(object, "complex") && add_numbers(arguments, name)) return add_note_once(trace_, kComplexNote);
    if (object.text == "torch.Size" || object.text == "collections.Counter" ||
        object.text.starts_with("torch.return_types.") || object.text.starts_with("torch.jit._pickle.")) {
      return visit(arguments.item(0), name);
    }
    if (object.state != nullptr && object.state->find("_parameters") != nullptr) {
      return add_unread(trace_, name, fmt::format("a whole {} is not read. Save its state_dict()", object.text));
    }
    // What is put into an object is plain data, and so are the fields of a named tuple. The arguments of any other call
    // mean what its code makes of them, except that those of a dict or a list repeat its members or hold none.
    const bool has_members = !object.items.empty() || !object.pairs.empty();
    if (!has_members && object.kind == Kind::call && !arguments.items.empty()) {
      if (add_text(object, name)) return;
      return add_unread(
          trace_, name,
          fmt::format("ulpscope runs no code, and does not know what {} makes. Save a plain tensor", object.text));
    }
    if (object.kind == Kind::instance) visit_items(arguments, name);
    if (object.items.empty() || !add_numbers(object, name)) visit_items(object, name);
    visit_pairs(object, name);
    if (object.state != nullptr) visit_state(object, *object.state, name);
  }

  // A tensor may have attributes of its own, such as the scales of its codes.
  void visit_tensor_attributes(const PickleValue& call, const std::string& name) {
    if (!call.text.ends_with("_from_type_v2") && !call.text.ends_with("_with_state")) return;
    if (const PickleValue& state = call.arguments->item(3); state.kind != Kind::none) visit_state(call, state, name);
  }

  void visit_state(const PickleValue& object, const PickleValue& state, const std::string& name) {
    // A class with slots has two dicts, of which the first may be None.
    if (state.items.size() == 2 && state.items[1]->kind == Kind::dict &&
        (state.items[0]->kind == Kind::dict || state.items[0]->kind == Kind::none)) {
      for (const PickleValue* attributes : state.items) visit_pairs(*attributes, name);
      return;
    }
    if (state.kind != Kind::dict) return visit(state, name);
    // A model's output has each member as an attribute too.
    std::unordered_set<std::string_view> members;
    spend(work_left_, std::ssize(object.pairs) + std::ssize(state.pairs));
    for (size_t i = 0; i < object.pairs.size(); i += 2) members.insert(object.pairs[i]->text);
    for (size_t i = 0; i + 1 < state.pairs.size(); i += 2) {
      const std::string key = key_text(*state.pairs[i]);
      const PickleValue& attribute = *state.pairs[i + 1];
      if (members.contains(key) || is_bookkeeping(object, key, attribute)) continue;
      // A UserDict, such as a BatchEncoding, keeps its members in this attribute.
      visit(attribute, key == "data" && attribute.kind == Kind::dict ? name : nested_name(name, key));
    }
  }

  // Whether an attribute is bookkeeping and not a result: a private flag, the versions of a state dict's modules, the
  // mode of a TorchScript module, or the tokenizer's own copy of a BatchEncoding.
  static bool is_bookkeeping(const PickleValue& object, std::string_view key, const PickleValue& attribute) {
    if (key.starts_with('_') && (attribute.kind == Kind::boolean || attribute.kind == Kind::none)) return true;
    if (object.text == "collections.OrderedDict") return key == "_metadata";
    if (object.text.starts_with("__torch__.")) return key == "training";
    return object.text.ends_with(".BatchEncoding") && key == "encodings";
  }

  bool add_tensor(const PickleValue& call, const std::string& name) {
    const std::optional<TorchTensor> rebuilt = rebuild_tensor(call, storages_);
    if (!rebuilt) return false;
    spend(work_left_, rebuilt->cost);
    add({.name = name, .tensor = rebuilt->tensor, .checksum = rebuilt->checksum});
    if (rebuilt->is_complex) add_note_once(trace_, kComplexNote);
    return true;
  }

  void add_array(const PickledArray& array, const std::string& name) {
    // An array of objects or of StringDType holds a list. `np.save` puts a dict into one that has no axes.
    if (array.data->kind == Kind::sequence)
      return visit(array.layout.shape.empty() ? array.data->item(0) : *array.data, name);
    with_context("array " + quote(name), [&] {
      const auto [place, is_new] = bytes_.try_emplace(array.data);
      if (is_new) place->second = pickled_bytes(*array.data);
      const size_t count = trace_.entries.size();
      add_numpy_array(byte_tensor(place->second), array.layout, name, trace_);
      if (is_new || trace_.entries.size() == count) spend(work_left_, static_cast<int64_t>(place->second.size()));
      if (trace_.entries.size() == count) return;
      NamedTensor& entry = trace_.entries.back();
      entry.is_plain_number = array.is_scalar;
      if (!array.axes.empty()) entry.tensor = with_axes(entry.tensor, array.axes);
    });
  }

  const TorchStorages& storages_;
  Trace& trace_;
  int64_t visits_left_;
  int64_t work_left_;
  PickleValue::Values parents_;
  // An array that is saved under several names is decoded once.
  std::unordered_map<const PickleValue*, Bytes> bytes_;
};

}  // namespace

void add_pickled(const Pickle& pickle, const TorchStorages& storages, const std::string& name, Trace& trace) {
  ObjectWalker(pickle, storages, trace).visit(pickle.root(), name);
}

}  // namespace ulpscope
