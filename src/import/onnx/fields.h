#pragma once

// The field numbers of onnx.proto that the importer reads and the exporter writes, by message.

#include <cstdint>
#include <string_view>

namespace ulpscope::onnx {

struct ModelField {
  enum : uint8_t {
    ir_version = 1,
    producer_name = 2,
    producer_version = 3,
    graph = 7,
    opset_import = 8,
    functions = 25
  };
};
struct OpsetField {
  enum : uint8_t { domain = 1, version = 2 };
};
struct GraphField {
  enum : uint8_t {
    node = 1,
    name = 2,
    initializer = 5,
    input = 11,
    output = 12,
    sparse_initializer = 15,
    metadata_props = 16
  };
};
struct FunctionField {
  enum : uint8_t {
    name = 1,
    input = 4,
    output = 5,
    node = 7,
    opset_import = 9,
    domain = 10,
    attribute_proto = 11,
    overload = 13,
  };
};
struct NodeField {
  enum : uint8_t {
    input = 1,
    output = 2,
    name = 3,
    op_type = 4,
    attribute = 5,
    doc_string = 6,
    domain = 7,
    overload = 8,
    metadata_props = 9,
  };
};
struct AttributeField {
  enum : uint8_t {
    name = 1,
    f = 2,
    i = 3,
    s = 4,
    t = 5,
    g = 6,
    floats = 7,
    ints = 8,
    strings = 9,
    type = 20,
    ref = 21
  };
};
// The values of AttributeField::type.
struct AttributeType {
  enum : uint8_t { number = 1, integer = 2, text = 3, tensor = 4, graph = 5, numbers = 6, integers = 7, texts = 8 };
};
struct ValueInfoField {
  enum : uint8_t { name = 1, type = 2 };
};
struct TypeField {
  enum : uint8_t { tensor = 1, sequence = 4, map = 5, sparse_tensor = 8, optional = 9 };
};
struct TensorTypeField {
  enum : uint8_t { elem_type = 1, shape = 2 };
};
struct ShapeField {
  enum : uint8_t { dim = 1 };
};
struct DimensionField {
  enum : uint8_t { value = 1, param = 2 };
};
// These fields are for writing tensors. io/onnx_tensor.cpp has the fields for reading them.
struct TensorField {
  enum : uint8_t { dims = 1, data_type = 2, name = 8, raw_data = 9, external_data = 13, data_location = 14 };
};
struct PropertyField {
  enum : uint8_t { key = 1, value = 2 };
};

// The keys under which the exporter keeps a node's Origin.
inline constexpr std::string_view kModuleProperty = "ulpscope.module";
inline constexpr std::string_view kLineProperty = "ulpscope.line";
// A node with this key has the attribute kResamples.
inline constexpr std::string_view kResamplesProperty = "ulpscope.resamples";
// The exporter appends a value's name to this prefix. The property has a line for each module that returned the value.
inline constexpr std::string_view kResultPropertyPrefix = "ulpscope.result_of:";
// The exporter appends the name of a node's attribute to this prefix. The property has the digits that ONNX's f32
// attributes cannot hold.
inline constexpr std::string_view kF64PropertyPrefix = "ulpscope.f64:";

}  // namespace ulpscope::onnx
