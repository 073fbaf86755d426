#include "import/onnx/export.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <protozero/pbf_writer.hpp>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "graph/operator.h"
#include "graph/own_attributes.h"
#include "graph/schedule.h"
#include "import/onnx/fields.h"
#include "io/encodings.h"
#include "io/file.h"
#include "io/onnx_tensor.h"

namespace ulpscope {
namespace onnx {
namespace {

using protozero::pbf_writer;

constexpr int64_t kMostEmbeddedBytes = int64_t{64} << 20;
// Shape inference reads sizes and axes from the model itself, so small tensors always stay there.
constexpr int64_t kLargestSmallTensor = 1024;
// ONNX asks for offsets that can be mapped.
constexpr int64_t kPageBytes = 4096;

int64_t data_type_of(Format format) {
  for (int64_t type = 1; type < 64; ++type) {
    if (onnx_format(type) == format) return type;
  }
  fail("ONNX has no type for {}.", name_of(format));
}

// Returns the oldest IR version that has both the opset and metadata on nodes. Runtimes refuse a version that is newer
// than they are.
int64_t ir_version_for(int opset) { return opset >= 28 ? 14 : std::clamp(opset - 12, 10, 13); }

// Identity nodes are ignored, since they mean the same in each opset and may have been added to the graph later.
int opset_of(const Graph& graph) {
  int opset = 0;
  for (const Node& node : graph.nodes) opset = std::max(opset, node.is("Identity") ? 0 : node.opset);
  return opset == 0 ? 21 : opset;
}

// Codes of 2, 4 and 6 bits are packed, the first in the lowest bits.
std::string raw_data(const Bytes& codes, Format format) {
  const int bits = info(format).bits;
  if (bits >= 8 || format == Format::boolean) return std::string(codes.text());
  std::string packed((codes.size() * bits + 7) / 8, '\0');
  for (size_t i = 0; i < codes.size(); ++i) {
    const int shifted = (codes.text()[i] & ((1 << bits) - 1)) << (i * bits % 8);
    packed[i * bits / 8] |= static_cast<char>(shifted);
    if (shifted >> 8 != 0) packed[i * bits / 8 + 1] = static_cast<char>(shifted >> 8);
  }
  return packed;
}

void add_text(pbf_writer& message, int field, std::string_view text) {
  message.add_string(field, text.data(), text.size());
}

void add_property(pbf_writer& owner, int field, std::string_view key, std::string_view value) {
  if (value.empty()) return;
  pbf_writer entry(owner, field);
  add_text(entry, PropertyField::key, key);
  add_text(entry, PropertyField::value, value);
}

void add_tensor_type(pbf_writer& proto, const Tensor& tensor) {
  for (const int64_t extent : tensor.shape()) proto.add_int64(TensorField::dims, extent);
  proto.add_int64(TensorField::data_type, data_type_of(tensor.format()));
}

void add_value_info(pbf_writer& graph, int field, std::string_view name, const InputInfo& value) {
  pbf_writer proto(graph, field);
  add_text(proto, ValueInfoField::name, name);
  pbf_writer type(proto, ValueInfoField::type);
  pbf_writer tensor(type, TypeField::tensor);
  tensor.add_int64(TensorTypeField::elem_type, data_type_of(value.format));
  if (!value.shape) return;
  // The shape is written separately, since a nested writer leaves out an empty message, and an empty message is the
  // shape of a scalar.
  std::string bytes;
  pbf_writer shape(bytes);
  for (const Dimension& dimension : *value.shape) {
    pbf_writer axis(shape, ShapeField::dim);
    if (dimension.extent) axis.add_int64(DimensionField::value, *dimension.extent);
    if (!dimension.extent) add_text(axis, DimensionField::param, dimension.name);
  }
  tensor.add_message(TensorTypeField::shape, bytes);
}

// Each call writes a value, and returns its AttributeType.
struct AttributeWriter {
  pbf_writer& proto;

  int operator()(int64_t value) const {
    proto.add_int64(AttributeField::i, value);
    return AttributeType::integer;
  }
  int operator()(Format format) const { return (*this)(data_type_of(format)); }
  int operator()(double value) const {
    proto.add_float(AttributeField::f, static_cast<float>(value));
    return AttributeType::number;
  }
  int operator()(const std::string& value) const {
    add_text(proto, AttributeField::s, value);
    return AttributeType::text;
  }
  int operator()(const std::vector<int64_t>& values) const {
    for (const int64_t value : values) proto.add_int64(AttributeField::ints, value);
    return AttributeType::integers;
  }
  int operator()(const std::vector<double>& values) const {
    for (const double value : values) proto.add_float(AttributeField::floats, static_cast<float>(value));
    return AttributeType::numbers;
  }
  int operator()(const std::vector<std::string>& values) const {
    for (const std::string& value : values) add_text(proto, AttributeField::strings, value);
    return AttributeType::texts;
  }
  int operator()(const Tensor& value) const {
    pbf_writer tensor(proto, AttributeField::t);
    add_tensor_type(tensor, value);
    tensor.add_bytes(TensorField::raw_data, raw_data(value.codes(), value.format()));
    return AttributeType::tensor;
  }
};

class Exporter {
 public:
  Exporter(const Graph& graph, const std::string& path) : graph_(graph), path_(path) {
    for (const Value& value : graph.values) value_names_.insert(value.name);
  }

  void write(std::span<const InputInfo> outputs) && {
    std::string bytes;
    pbf_writer model(bytes);
    const int opset = opset_of(graph_);
    model.add_int64(ModelField::ir_version, ir_version_for(opset));
    add_text(model, ModelField::producer_name, "ulpscope");
    add_text(model, ModelField::producer_version, version());
    pbf_writer(model, ModelField::opset_import).add_int64(OpsetField::version, opset);
    add_graph(model, outputs);
    if (external_) external_->commit();
    write_file(path_, bytes);
  }

 private:
  void add_graph(pbf_writer& model, std::span<const InputInfo> outputs) {
    pbf_writer body(model, ModelField::graph);
    add_text(body, GraphField::name, "main");
    for (const Node& node : graph_.nodes) add_node(body, node);
    for (const Value& value : graph_.values) {
      if (value.constant) add_weight(body, value.name, *value.constant);
      add_property(body, GraphField::metadata_props, std::string(kResultPropertyPrefix) + value.name,
                   join(value.modules, "\n"));
    }
    for (const GraphInput& input : graph_.inputs)
      add_value_info(body, GraphField::input, name(input.value), input.info);
    for (size_t i = 0; i < outputs.size(); ++i) {
      add_value_info(body, GraphField::output, name(graph_.outputs[i]), outputs[i]);
    }
  }

  std::string_view name(ValueId id) const { return id == kNoValue ? std::string_view() : graph_.values[id].name; }

  std::string unused_name() {
    std::string name = "unused";
    for (size_t number = value_names_.size(); !value_names_.insert(name).second; ++number) {
      name = fmt::format("unused#{}", number);
    }
    return name;
  }

  void add_node(pbf_writer& body, const Node& node) {
    if (node.guard.condition != kNoValue || node.is("If")) fail("{} is part of a branch.", describe(graph_, node));
    if (node.attributes.has(kKeepsEmptyWindow))
      fail("ONNX cannot express the ceil_mode of {}.", describe(graph_, node));
    pbf_writer proto(body, GraphField::node);
    for (const ValueId id : node.inputs) add_text(proto, NodeField::input, name(id));
    // A result that is not read may be left out only where it is optional.
    const bool needs_all = node.is_any_of({"Split", "TopK"});
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const bool is_required = needs_all || (i == 0 && !node.is_any_of({"LSTM", "GRU", "RNN"}));
      const ValueId id = node.outputs[i];
      add_text(proto, NodeField::output, id == kNoValue && is_required ? unused_name() : name(id));
    }
    if (!node.name.empty() && node_names_.insert(node.name).second) add_text(proto, NodeField::name, node.name);
    add_text(proto, NodeField::op_type, node.op->name);
    for (const auto& [key, value] : node.attributes.entries()) {
      if (is_own_attribute(key)) continue;
      pbf_writer attribute(proto, NodeField::attribute);
      add_text(attribute, AttributeField::name, key);
      const int type = std::visit(AttributeWriter{attribute}, value);
      attribute.add_int64(AttributeField::type, type);
    }
    for (const auto& [key, value] : node.attributes.entries()) {
      const double* number = std::get_if<double>(&value);
      if (number == nullptr || static_cast<float>(*number) == *number) continue;
      add_property(proto, NodeField::metadata_props, std::string(kF64PropertyPrefix) + key, fmt::format("{}", *number));
    }
    if (node.attributes.has(kResamples)) add_property(proto, NodeField::metadata_props, kResamplesProperty, "1");
    add_property(proto, NodeField::metadata_props, kModuleProperty, node.origin.module);
    add_property(proto, NodeField::metadata_props, kLineProperty, node.origin.line);
  }

  void add_weight(pbf_writer& body, const std::string& weight_name, const Tensor& tensor) {
    pbf_writer proto(body, GraphField::initializer);
    add_tensor_type(proto, tensor);
    add_text(proto, TensorField::name, weight_name);
    const int64_t length = tensor.size() * bytes_of(tensor.format());
    if (length <= kLargestSmallTensor || embedded_bytes_ + length <= kMostEmbeddedBytes) {
      embedded_bytes_ += length;
      return proto.add_bytes(TensorField::raw_data, raw_data(tensor.codes(), tensor.format()));
    }
    if (!external_) external_.emplace(path_ + ".data");
    write_external(std::string(-external_bytes_ & (kPageBytes - 1), '\0'));
    const int64_t offset = external_bytes_;
    for_each_chunk(tensor, [&](const Bytes& codes) { write_external(raw_data(codes, tensor.format())); });
    add_property(proto, TensorField::external_data, "location",
                 std::filesystem::path(path_).filename().string() + ".data");
    add_property(proto, TensorField::external_data, "offset", std::to_string(offset));
    add_property(proto, TensorField::external_data, "length", std::to_string(external_bytes_ - offset));
    proto.add_int64(TensorField::data_location, 1);
  }

  void write_external(std::string_view bytes) {
    external_->write(bytes);
    external_bytes_ += std::ssize(bytes);
  }

  const Graph& graph_;
  const std::string& path_;
  std::unordered_set<std::string> value_names_;
  std::unordered_set<std::string> node_names_;
  int64_t embedded_bytes_ = 0;
  int64_t external_bytes_ = 0;
  std::optional<OutputFile> external_;
};

}  // namespace
}  // namespace onnx

void export_onnx(const Graph& graph, std::span<const InputInfo> outputs, const std::string& path) {
  onnx::Exporter(graph, path).write(outputs);
}

}  // namespace ulpscope
