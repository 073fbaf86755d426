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
  // The names of all the functions in the package.
  std::vector<std::string> functions;
  // The number of the opset, such as 5 for CoreML5.
  int opset = 0;
  // There is one Feature for each input of the graph.
  std::vector<Feature> inputs;
  // The declared type of each value of the graph. It is unset for a value that the lowering added.
  std::vector<std::optional<Type>> types;
  // How often each operation occurs, without the plain constants.
  std::map<std::string, int64_t> operations;
  // Remarks that are shown to the user at each run.
  std::vector<std::string> notes;
  // Whether a loop's length follows from the inputs. The graph then has one iteration of the loop, and must be imported
  // again with the inputs before it can run.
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
