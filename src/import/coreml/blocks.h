#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "import/coreml/emitter.h"
#include "import/coreml/files.h"
#include "import/coreml/operation.h"

namespace ulpscope::coreml {

// Counts the operations of a block for Outline::operations. Throws one message that lists all those that are not
// supported.
std::map<std::string, int64_t> count_operations(const Message& block);

// Lowers the operations of a function in order. Branches are guarded, and loops are unrolled.
class BlockReader {
 public:
  BlockReader(PackageFiles& files, Emitter& out, int opset, std::optional<std::span<const Tensor>> inputs)
      : files_(files), out_(out), opset_(opset), inputs_(inputs) {}

  void define(std::string_view name, Symbol symbol);
  // Returns the outputs. The last value of each state that is written becomes the stage NAME.updated.
  Values read_function(const Message& block);
  const std::vector<std::string>& notes() const { return notes_; }
  // See Outline::needs_inputs.
  bool needs_inputs() const { return needs_inputs_; }

 private:
  using SymbolTable = std::unordered_map<std::string, Symbol>;

  const Symbol& find(std::string_view name) const;
  Symbol to_symbol(const Message& value, std::string_view name);
  Parameters parameters_of(const Message& operation);
  Values read_operations(const Message& block);
  Values read_nested(const Message& block, const Values& arguments);
  void read_operation(const Message& operation);
  Values lower(const Message& operation, Parameters& in);

  void decompress(const Message& operation, const Parameters& in);
  void classify(const Message& operation, const Parameters& in);
  Values branch(const Message& operation, const Parameters& in);
  std::optional<bool> goes_on(const Values& conditions);
  Values unroll(const Message& operation, const Parameters& in);

  PackageFiles& files_;
  Emitter& out_;
  int opset_;
  std::optional<std::span<const Tensor>> inputs_;
  // The innermost scope is the last.
  std::vector<SymbolTable> scopes_ = {{}};
  // Maps the input that stands for a state to the value that was last written to the state.
  std::map<ValueId, ValueId> written_states_;
  std::vector<std::string> notes_;
  size_t unrolled_bytes_ = 0;
  int measured_loops_ = 0;
  bool needs_inputs_ = false;
};

}  // namespace ulpscope::coreml
