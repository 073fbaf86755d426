#pragma once

// What PyTorch's two exporters record about where a node came from.

#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "graph/graph.h"
#include "io/protobuf.h"

namespace ulpscope::onnx {

class OriginReader {
 public:
  // Registers a NodeProto before it is read. The module in a node's name is ambiguous unless the other names are known.
  void announce(const Message& node);

  // Module paths are those of `named_modules`. What was not recorded stays empty.
  Origin read(const Message& node) const;

 private:
  std::string module_in_name(std::string_view name) const;

  std::unordered_set<std::string_view> scopes_;
};

// Parses the value of a property whose key starts with kResultPropertyPrefix.
std::vector<std::string> listed_modules(std::string_view lines);

}  // namespace ulpscope::onnx
