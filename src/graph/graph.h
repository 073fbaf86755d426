#pragma once

// The one intermediate form: a flat list of nodes with ONNX's operator semantics, in an order that can be executed.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attributes.h"
#include "tensor/model.h"
#include "tensor/tensor.h"

namespace ulpscope {

struct Operator;
enum class Family : uint8_t;

// An index into Graph::values.
using ValueId = int32_t;
// This marks an omitted operand or result.
inline constexpr ValueId kNoValue = -1;

// The ONNX operator sets whose semantics the operators have. Nodes that we build ourselves use the newest.
inline constexpr int kOldestOpset = 11;
inline constexpr int kNewestOpset = 29;

struct Value {
  std::string name;
  // The contents of a weight or a literal. The bytes are not touched before a node needs them.
  std::optional<Tensor> constant;
  // Whether the value is an intermediate of a source operation that was lowered to several nodes. It is then not a
  // stage, and is not rounded.
  bool temporary = false;
  // See StageInfo::parts.
  std::vector<std::string> parts;
  // The modules that returned the value, outermost first. If no value has any, they are inferred from the nodes'
  // origins.
  std::vector<std::string> modules;
};

// Where a node came from, as far as the exporter recorded it.
struct Origin {
  // The path of the module, such as "encoder.layer.3.attention".
  std::string module;
  // The source line, such as "model.py:88".
  std::string line;
  // The source operation, where that is not the node's own operator.
  std::string operation;
};

// Branches are not nested graphs. Their nodes stand in the list, and run only if `condition` has been computed and
// equals `when`. An If node then takes (condition, the then results..., the else results...) and passes on one half.
struct Guard {
  ValueId condition = kNoValue;
  bool when = true;
};

struct Node {
  const Operator* op = nullptr;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Attributes attributes;
  std::string name;
  int opset = kNewestOpset;
  Guard guard;
  Origin origin;

  // Returns the name that the user's model has for the node's work: the source operation, or else the operator.
  std::string_view operation() const;
  bool is(std::string_view op_name) const;
  bool is_any_of(std::initializer_list<std::string_view> op_names) const;
  bool is(Family family) const;
  // Each returns the attribute of that name, or else the operator's default. The axis may count from the end.
  int64_t axis() const;
  double epsilon() const;
};

struct GraphInput {
  ValueId value = kNoValue;
  InputInfo info;
};

// What was taken for granted about the port in making a graph, such as a branch that it takes.
struct Assumption {
  std::string text;
  // The size of rounding error, in standard deviations, that a correct port would need for the assumption to hold.
  double margin = 0;
};

struct Graph {
  std::vector<Value> values;
  // Each node reads only inputs, constants and the results of earlier nodes. Each value has one writer.
  std::vector<Node> nodes;
  std::vector<GraphInput> inputs;
  std::vector<ValueId> outputs;
  // The files that were read.
  std::vector<std::string> files;
  // Whether the graph was traced from code that read the outcomes of choices, and so may not fit other outcomes.
  bool holds_for_one_branch = false;
  std::vector<Assumption> assumptions;

  ValueId add(Value value) {
    values.push_back(std::move(value));
    return static_cast<ValueId>(values.size() - 1);
  }
};

// Returns, for each value, the node that computes it, or null.
std::vector<const Node*> writers(const Graph& graph);

}  // namespace ulpscope
