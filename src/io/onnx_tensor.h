#pragma once

// ONNX's TensorProto: a `.pb` file of its own, or a weight inside a model.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "io/protobuf.h"
#include "tensor/trace.h"

namespace ulpscope {

// The format of a TensorProto.DataType. Unset for strings, complex numbers and unknown types.
std::optional<Format> onnx_format(int64_t data_type);
// Names a type that has no format, for messages.
std::string onnx_type_name(int64_t data_type);

std::string_view onnx_tensor_name(const Message& tensor);
int64_t onnx_tensor_type(const Message& tensor);

// The value of `key` in a list of StringStringEntryProto.
std::optional<std::string_view> onnx_property(const Message& owner, int field, std::string_view key);

// Reads the tensors of one file. Those with external data are mapped from files in the same folder or below it.
class OnnxTensorReader {
 public:
  explicit OnnxTensorReader(std::string path) : path_(std::move(path)) {}

  Tensor read(const Message& tensor);
  // The external files that have been mapped.
  std::vector<std::string> files() const;

 private:
  Bytes external_bytes(const Message& tensor, int64_t expected_length);

  std::string path_;
  std::map<std::string, Bytes> mapped_;
};

Trace read_onnx_tensor(const Bytes& contents, const std::string& path);

}  // namespace ulpscope
