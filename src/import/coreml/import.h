#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "import/coreml/features.h"
#include "import/coreml/type.h"

namespace ulpscope::coreml {

// What a package says about one of its functions, beyond the graph.
struct Outline {
  // This is the path of the package.
  std::string path;
  std::string function;
  // All that the package has.
  std::vector<std::string> functions;
  // 5 for CoreML5.
  int opset = 0;
  // One for each input of the graph.
  std::vector<Feature> inputs;
  // For each value of the graph, what the program declares, if it is one of the program's own.
  std::vector<std::optional<Type>> types;
  // How often each operation occurs, without the plain constants.
  std::map<std::string, int64_t> operations;
  // What a user should hear at each run.
  std::vector<std::string> notes;
  // A loop's length follows from the inputs, and the graph has one turn of it. To run, import it again with them.
  bool needs_inputs = false;
};

struct Program {
  Graph graph;
  Outline outline;
};

// Reads a function of an ML Program, or its default one if `function` is empty, as one flat graph. Values keep their
// names and declared formats, and weights stay in their file, compressed or not.
//
// Throws one message that lists every operation that is not supported.
Program import_package(const std::string& path, const std::string& function,
                       std::optional<std::span<const Tensor>> inputs = std::nullopt);

}  // namespace ulpscope::coreml
