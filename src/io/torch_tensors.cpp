#include "io/torch_tensors.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "io/encodings.h"
#include "io/sparse.h"
#include "numeric/convert.h"

namespace ulpscope {
namespace {

using Kind = PickleValue::Kind;

// A view can repeat one element, and a sparse tensor leaves out its zeros, so a small file can describe a vast amount.
constexpr int64_t kMaxExpandedElements = int64_t{1} << 32;
// A sparse parameter takes five calls, and a cycle would take any number.
constexpr int kMaxCallsForTensor = 8;

struct ElementType {
  std::string_view name;
  int bytes;
  // A complex type has the format of its parts, and a quantised type that of its codes.
  std::optional<Format> format;
  bool is_complex = false;
};

constexpr ElementType kElementTypes[] = {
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
    {"ComplexDoubleStorage", 16, Format::f64, true},
    {"ComplexFloatStorage", 8, Format::f32, true},
    {"complex32", 4, Format::f16, true},
    {"QInt32Storage", 4, Format::i32},
    {"QInt8Storage", 1, Format::i8},
    {"QUInt8Storage", 1, Format::u8},
    {"QUInt4x2Storage", 1},
    {"QUInt2x4Storage", 1},
};

// `global` is a class of storage or a dtype. An unknown one has no size and no format.
ElementType element_type(const PickleValue& global) {
  const auto* row =
      std::ranges::find(kElementTypes, global.text.substr(global.text.rfind('.') + 1), &ElementType::name);
  return row != std::end(kElementTypes) ? *row : ElementType{global.text, 0, find_format(global.text)};
}

// Each element is a function of the source's element and of its index.
class Mapped : public Encoding {
 public:
  using Function = std::function<double(double value, int64_t index)>;

  static Tensor of(const Tensor& source, Format format, std::string name, Function function) {
    return {format, source.shape(), std::make_shared<Mapped>(source, format, std::move(name), std::move(function))};
  }

  Mapped(Tensor source, Format format, std::string name, Function function)
      : source_(std::move(source)), format_(format), name_(std::move(name)), function_(std::move(function)) {}

  void read(int64_t first, int64_t count, std::byte* codes) const override {
    constexpr int64_t kPiece = 1 << 14;
    std::vector<double> values;
    for (int64_t done = 0; done < count; done += kPiece) {
      values.resize(std::min(kPiece, count - done));
      source_.read(first + done, values);
      for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = function_(values[i], first + done + i);
      encode_array(std::span<const double>(values), format_, codes + done * bytes_of(format_));
    }
  }

  std::string description() const override { return name_; }

 private:
  Tensor source_;
  Format format_;
  std::string name_;
  Function function_;
};

class Rebuilder {
 public:
  explicit Rebuilder(const TorchStorages& storages) : storages_(storages) {}

  std::optional<TorchTensor> rebuild(std::string_view function, const PickleValue& arguments) {
    if (++calls_ > kMaxCallsForTensor) return std::nullopt;
    if (function == "torch._tensor._rebuild_from_type_v2") {
      return rebuild(arguments.item(0, Kind::global).text, arguments.item(2, Kind::sequence));
    }
    constexpr std::string_view kPrefix = "torch._utils._rebuild_";
    if (!function.starts_with(kPrefix)) return std::nullopt;
    function.remove_prefix(kPrefix.size());
    if (function == "parameter" || function == "parameter_with_state" || function == "device_tensor_from_cpu_tensor") {
      return inner(arguments, 0);
    }
    if (function == "tensor" || function == "tensor_v2") return dense(arguments, /*has_dtype=*/false);
    if (function == "tensor_v3") return dense(arguments, /*has_dtype=*/true);
    if (function == "qtensor") return quantised(arguments);
    if (function == "sparse_tensor") return sparse(arguments);
    return std::nullopt;
  }

 private:
  std::optional<TorchTensor> inner(const PickleValue& tuple, size_t index) {
    const PickleValue& call = tuple.item(index, Kind::call);
    return rebuild(call.text, *call.arguments);
  }

  // Indices and scales are decoded at once, so they are verified first, and may not be larger than what is stored.
  std::optional<TorchTensor> part(const PickleValue& tuple, size_t index) {
    std::optional<TorchTensor> result = inner(tuple, index);
    if (!result || result->tensor.size() > stored_bytes_) return std::nullopt;
    verify_checksum(result->checksum.get());
    decoded_ += result->tensor.size();
    return result;
  }

  // The arguments start with (storage, offset, shape, strides).
  std::optional<TorchTensor> view(const PickleValue& arguments, const PickleValue* dtype) {
    // A plain pickle has a call here, whose bytes hold the storage.
    if (arguments.item(0).kind == Kind::call) return std::nullopt;
    const PickleValue& id = *arguments.item(0, Kind::persistent_id).arguments;
    const ElementType type = element_type(dtype != nullptr ? *dtype : id.item(1, Kind::global));
    if (!type.format) return std::nullopt;
    const auto found = storages_.by_key.find(storage_key(id));
    if (found == storages_.by_key.end()) fail("its storage {} is not in the file.", quote(storage_key(id)));
    const ZipMember& member = found->second;
    stored_bytes_ = member.bytes.size();
    Tensor storage = reinterpreted(member.bytes, *type.format, {member.bytes.size() / bytes_of(*type.format)});
    // Before PyTorch 0.4.1 a storage could itself be a view: (key, offset, size).
    if (id.items.size() > 5 && id.items[5]->kind == Kind::sequence) {
      storage = strided(storage, {id.items[5]->item(2, Kind::integer).integer}, {1},
                        id.items[5]->item(1, Kind::integer).integer);
    }
    const int64_t offset = arguments.item(1, Kind::integer).integer;
    const Shape shape = arguments.item(2, Kind::sequence).integers();
    const std::vector<int64_t> strides = arguments.item(3, Kind::sequence).integers();
    const Tensor tensor =
        type.is_complex ? strided_complex(storage, shape, strides, offset) : strided(storage, shape, strides, offset);
    require(tensor.size() <= std::max(storage.size(), kMaxExpandedElements),
            "it expands {} stored elements to {}, and the limit is 2^32.", storage.size(), tensor.size());
    return TorchTensor{storages_.big_endian ? byte_swapped(tensor) : tensor, member.checksum, type.is_complex};
  }

  // After the arguments of `view` come requires_grad and hooks, a dtype in v3, and any metadata, which marks a negated
  // or conjugated view.
  std::optional<TorchTensor> dense(const PickleValue& arguments, bool has_dtype) {
    std::optional<TorchTensor> result = view(arguments, has_dtype ? &arguments.item(6, Kind::global) : nullptr);
    const size_t place = has_dtype ? 7 : 6;
    if (!result || place >= arguments.items.size() || arguments.item(place).pairs.empty()) return result;
    const PickleValue& metadata = arguments.item(place);
    const auto is_set = [&](std::string_view key) {
      return metadata.find(key) != nullptr && metadata.find(key)->integer != 0;
    };
    const bool is_negated = is_set("neg");
    const bool is_conjugated = is_set("conj") && result->is_complex;
    const size_t known = (is_negated ? 1 : 0) + (is_conjugated ? 1 : 0);
    if (metadata.pairs.size() != 2 * known || !is_float(result->tensor.format())) return std::nullopt;
    result->tensor = Mapped::of(
        result->tensor, result->tensor.format(), is_conjugated ? "conjugated" : "negated",
        [=](double value, int64_t index) { return is_negated != (is_conjugated && index % 2 == 1) ? -value : value; });
    return result;
  }

  // After the arguments of `view` comes (scheme, scale, zero point), or (scheme, scales, zero points, axis) for
  // per-channel quantisation.
  std::optional<TorchTensor> quantised(const PickleValue& arguments) {
    std::optional<TorchTensor> result = view(arguments, nullptr);
    if (!result) return std::nullopt;
    const PickleValue& parameters = arguments.item(4, Kind::sequence);
    const std::string_view scheme = parameters.item(0, Kind::global).text;
    const Shape& shape = result->tensor.shape();
    std::vector<double> scales;
    std::vector<double> zeros;
    int64_t channel_stride = 1;
    if (scheme == "torch.per_tensor_affine") {
      // PyTorch rounds a per-tensor scale to f32 before it multiplies. It does not round per-channel scales.
      scales = {round_to(parameters.item(1, Kind::real).real, Format::f32)};
      zeros = {static_cast<double>(parameters.item(2, Kind::integer).integer)};
    } else if (scheme.starts_with("torch.per_channel_affine") && parameters.item(1).kind == Kind::call) {
      const auto scale_part = part(parameters, 1);
      const auto zero_part = part(parameters, 2);
      if (!scale_part || !zero_part) return std::nullopt;
      scales = scale_part->tensor.values();
      zeros = zero_part->tensor.values();
      const int64_t axis = parameters.item(3, Kind::integer).integer;
      require(
          axis >= 0 && axis < std::ssize(shape) && std::ssize(scales) == shape[axis] && zeros.size() == scales.size(),
          "its {} scales do not fit axis {} of {}. Is the file damaged?", scales.size(), axis, shape_text(shape));
      channel_stride = row_major_strides(shape)[axis];
    } else {
      return std::nullopt;
    }
    const std::string name = fmt::format("dequantised {}", name_of(result->tensor.format()));
    result->tensor =
        Mapped::of(result->tensor, Format::f32, name, [scales, zeros, channel_stride](double code, int64_t index) {
          const size_t channel = index / channel_stride % scales.size();
          return static_cast<float>(code - zeros[channel]) * scales[channel];
        });
    result->cost = decoded_;
    return result;
  }

  // The arguments are (layout, (indices, values, shape)), with two tensors of indices in the compressed layouts.
  std::optional<TorchTensor> sparse(const PickleValue& arguments) {
    const std::string_view layout = arguments.item(0, Kind::call).arguments->item(0, Kind::string).text;
    const PickleValue& data = arguments.item(1, Kind::sequence);
    const bool is_compressed = layout != "torch.sparse_coo";
    const Compression compression{.by_columns = layout.ends_with("sc"),
                                  .in_blocks = layout.starts_with("torch.sparse_bs")};
    std::vector<TorchTensor> parts;
    while (parts.size() < (is_compressed ? 3 : 2)) {
      std::optional<TorchTensor> next = part(data, parts.size());
      if (!next) return std::nullopt;
      parts.push_back(std::move(*next));
    }
    const TorchTensor& values = parts.back();
    Shape shape = data.item(parts.size(), Kind::call).arguments->item(0, Kind::sequence).integers();
    if (values.is_complex) shape = complex_shape(shape);
    const auto times = [](double size, int64_t extent) { return size * static_cast<double>(extent); };
    if (std::accumulate(shape.begin(), shape.end(), 1.0, times) > kMaxExpandedElements) return std::nullopt;
    return TorchTensor{
        .tensor = is_compressed ? from_compressed(parts[0].tensor, parts[1].tensor, values.tensor, shape, compression)
                                : from_coordinates(parts[0].tensor, values.tensor, shape),
        .is_complex = values.is_complex,
        .cost = decoded_};
  }

  const TorchStorages& storages_;
  int calls_ = 0;
  // The size of the storage that was viewed last.
  int64_t stored_bytes_ = 0;
  int64_t decoded_ = 0;
};

}  // namespace

std::string_view storage_key(const PickleValue& id) { return id.item(2, Kind::string).text; }

int storage_element_bytes(const PickleValue& id) {
  const ElementType type = element_type(id.item(1, Kind::global));
  require(type.bytes > 0, "the storage type {} is not supported.", quote(type.name));
  return type.bytes;
}

std::optional<TorchTensor> rebuild_tensor(const PickleValue& call, const TorchStorages& storages) {
  return Rebuilder(storages).rebuild(call.text, *call.arguments);
}

}  // namespace ulpscope
