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
  // Tells of a NodeProto that is yet to be read. Node names are ambiguous unless the others are known.
  void announce(const Message& node);

  // Module paths are those of `named_modules`. What was not recorded stays empty.
  Origin read(const Message& node) const;

 private:
  std::string module_in_name(std::string_view name) const;

  std::unordered_set<std::string_view> scopes_;
};

// The value of a property that starts with kResultPropertyPrefix.
std::vector<std::string> listed_modules(std::string_view lines);

}  // namespace ulpscope::onnx
