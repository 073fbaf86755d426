#include "import/onnx/decoder.h"

#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "import/onnx/fields.h"

namespace ulpscope::onnx {
namespace {

// The integer attributes that hold a TensorProto.DataType.
constexpr std::string_view kTypeAttributes =
    "to dtype output_datatype output_dtype precision softmax_precision stash_type";

bool lists(std::string_view words, std::string_view word) {
  return !word.empty() && word.find(' ') == std::string_view::npos &&
         fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

Tensor float_list(const Message& attribute) {
  Bytes codes = attribute.fixed_width(AttributeField::floats);
  const Shape shape = {static_cast<int64_t>(codes.size() / sizeof(float))};
  return {Format::f32, shape, std::move(codes)};
}

Tensor integer_tensor(std::vector<int64_t> values, bool scalar) {
  const Shape shape = scalar ? Shape() : Shape{std::ssize(values)};
  return {Format::i64, shape, Bytes::adopt(std::move(values))};
}

std::vector<Dimension> dimensions(const Message& shape) {
  std::vector<Dimension> result;
  for (const Message& dimension : shape.messages(ShapeField::dim)) {
    result.push_back({.name = std::string(dimension.text(DimensionField::param))});
    // Some exporters write -1 for a free extent.
    const int64_t extent = dimension.integer(DimensionField::value);
    if (dimension.has(DimensionField::value) && extent >= 0) result.back().extent = extent;
  }
  return result;
}

}  // namespace

std::optional<Format> ProtoDecoder::format(int64_t data_type) {
  const std::optional<Format> found = onnx_format(data_type);
  if (!found) refuse_type(onnx_type_name(data_type));
  return found;
}

Tensor ProtoDecoder::tensor(const Message& proto) {
  if (!format(onnx_tensor_type(proto))) return {};
  return with_context("tensor " + quote(onnx_tensor_name(proto)), [&] { return tensors_.read(proto); });
}

Tensor ProtoDecoder::constant(const std::vector<NamedAttribute>& attributes) {
  require(attributes.size() == 1, "it must have one attribute, but has {}.", attributes.size());
  const auto& [name, proto] = attributes.front();
  if (name == "value") return tensor(proto.message(AttributeField::t));
  if (name == "value_int") return integer_tensor({proto.integer(AttributeField::i)}, true);
  if (name == "value_ints") return integer_tensor(proto.integers(AttributeField::ints), false);
  if (name == "value_floats") return float_list(proto);
  if (name == "value_float") return {Format::f32, {}, Bytes::adopt(std::vector{proto.number(AttributeField::f)})};
  refuse_attribute("Constant", name);
  return {};
}

std::optional<Attributes::Value> ProtoDecoder::value(const Message& attribute) {
  switch (attribute.integer(AttributeField::type)) {
    case AttributeType::number: return double{attribute.number(AttributeField::f)};
    case AttributeType::integer: return attribute.integer(AttributeField::i);
    case AttributeType::text: return std::string(attribute.text(AttributeField::s));
    case AttributeType::tensor: return tensor(attribute.message(AttributeField::t));
    case AttributeType::numbers: return float_list(attribute).values();
    case AttributeType::integers: return attribute.integers(AttributeField::ints);
    case AttributeType::texts: {
      const auto texts = attribute.texts(AttributeField::strings);
      return std::vector<std::string>(texts.begin(), texts.end());
    }
    default: return std::nullopt;
  }
}

Attributes ProtoDecoder::attributes(const Operator& op, const std::vector<NamedAttribute>& attributes) {
  Attributes result;
  for (const auto& [name, proto] : attributes) {
    std::optional<Attributes::Value> decoded = lists(op.attributes, name) ? value(proto) : std::nullopt;
    if (!decoded) {
      refuse_attribute(op.name, name);
    } else if (!lists(kTypeAttributes, name)) {
      result.set(name, std::move(*decoded));
    } else if (const int64_t data_type = proto.integer(AttributeField::i); data_type != 0) {
      result.set(name, format(data_type).value_or(Format::f32));
    }
  }
  return result;
}

bool ProtoDecoder::refuse_containers(const Message& proto) {
  const Message type = proto.message(ValueInfoField::type);
  const std::string_view name = type.has(TypeField::sequence)        ? "sequence"
                                : type.has(TypeField::optional)      ? "optional"
                                : type.has(TypeField::map)           ? "map"
                                : type.has(TypeField::sparse_tensor) ? "sparse tensor"
                                                                     : "";
  if (!name.empty()) refuse_type(name);
  return !name.empty();
}

InputInfo ProtoDecoder::declared(const Message& proto) {
  const Message type = proto.message(ValueInfoField::type).message(TypeField::tensor);
  InputInfo value{.name = std::string(proto.text(ValueInfoField::name)),
                  .format = onnx_format(type.integer(TensorTypeField::elem_type)).value_or(Format::f32)};
  if (type.has(TensorTypeField::shape)) value.shape = dimensions(type.message(TensorTypeField::shape));
  return value;
}

InputInfo ProtoDecoder::input(const Message& proto) {
  const Message type = proto.message(ValueInfoField::type);
  if (!refuse_containers(proto)) format(type.message(TypeField::tensor).integer(TensorTypeField::elem_type));
  return declared(proto);
}

int64_t ProtoDecoder::opset(const std::vector<Message>& imports) {
  for (const Message& entry : imports) {
    if (is_default_domain(entry.text(OpsetField::domain))) return entry.integer(OpsetField::version);
  }
  return 0;
}

void ProtoDecoder::refuse_operator(std::string_view domain, std::string_view name) {
  operators_.insert(printable(is_default_domain(domain) ? std::string(name) : fmt::format("{}.{}", domain, name)));
}

void ProtoDecoder::refuse_attribute(std::string_view op, std::string_view name) {
  attributes_.insert(printable(fmt::format("{}.{}", op, name)));
}

void ProtoDecoder::refuse_opset(int64_t version) { opsets_.insert(std::to_string(version)); }

void ProtoDecoder::refuse_type(std::string_view name) { types_.emplace(name); }

void ProtoDecoder::report() const {
  std::vector<std::string> groups;
  for (const auto& [kind, names] : {std::pair("opset", &opsets_), std::pair("operator", &operators_),
                                    std::pair("attribute", &attributes_), std::pair("type", &types_)}) {
    if (!names->empty())
      groups.push_back(fmt::format("{}{} {}", kind, names->size() > 1 ? "s" : "", join(*names, ", ")));
  }
  if (groups.empty()) return;
  if (!opsets_.empty()) {
    fail(
        "not supported: {}. Export the model with an opset from {} to {}, or convert it with `onnx.version_converter`.",
        join(groups, "; "), kOldestOpset, kNewestOpset);
  }
  fail("not supported: {}. Export the model without these, or cut out the rest with `onnx.utils.extract_model`.",
       join(groups, "; "));
}

}  // namespace ulpscope::onnx
