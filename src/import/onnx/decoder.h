#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attributes.h"
#include "graph/operator.h"
#include "io/onnx_tensor.h"
#include "io/protobuf.h"
#include "tensor/model.h"

namespace ulpscope::onnx {

// An AttributeProto, under the name that its node gives it. Inside a function that name can differ from the proto's
// own.
struct NamedAttribute {
  std::string_view name;
  Message proto;
};

// Reads the weights, attributes and input types of a model. Whatever is not supported is recorded and replaced by a
// placeholder, so that one message can list it all.
class ProtoDecoder {
 public:
  explicit ProtoDecoder(const std::string& path) : tensors_(path) {}

  Tensor tensor(const Message& proto);
  // Returns the result of a Constant node.
  Tensor constant(const std::vector<NamedAttribute>& attributes);
  Attributes attributes(const Operator& op, const std::vector<NamedAttribute>& attributes);
  // input, declared and refuse_containers each take a ValueInfoProto. An input must be a tensor of a known type.
  InputInfo input(const Message& proto);
  // What is not declared is taken to be f32, of any shape.
  static InputInfo declared(const Message& proto);
  // Refuses a value that is a sequence, an optional, a map or a sparse tensor, and returns whether it did.
  bool refuse_containers(const Message& proto);
  // Returns the version of the default domain in a list of OperatorSetIdProto, or 0.
  static int64_t opset(const std::vector<Message>& imports);

  void refuse_operator(std::string_view domain, std::string_view name);
  void refuse_attribute(std::string_view op, std::string_view name);
  void refuse_opset(int64_t version);
  void refuse_type(std::string_view name);
  // Throws if anything was refused.
  void report() const;

  std::vector<std::string> external_files() const { return tensors_.files(); }

 private:
  std::optional<Format> format(int64_t data_type);
  std::optional<Attributes::Value> value(const Message& attribute);

  OnnxTensorReader tensors_;
  std::set<std::string> operators_;
  std::set<std::string> attributes_;
  std::set<std::string> opsets_;
  std::set<std::string> types_;
};

inline bool is_default_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

}  // namespace ulpscope::onnx
