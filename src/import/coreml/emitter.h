#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/builder.h"
#include "import/coreml/type.h"

namespace ulpscope::coreml {

using Integers = NodeBuilder::Integers;
using Values = NodeBuilder::Values;

// Writes the nodes that Core ML's operations stand for. What an operation computes on the way is a temporary, so that
// it rounds once. Arithmetic on a few known integers is done at once: a lowering is written for shapes that are
// computed, and leaves no trace of that where they are fixed.
class Emitter : public GraphBuilder {
 public:
  // For each value, what the program declares, if it is one of the program's own.
  const std::vector<std::optional<Type>>& types() const { return types_; }

  // The nodes that follow run only under `guard`. Returns the guard before it.
  Guard set_guard(Guard guard) { return std::exchange(guard_, guard); }

  // Each of these three makes a value of the program. A name that is in use gets #2, #3 and so on.
  ValueId input(InputInfo info, Type type);
  ValueId constant(std::string_view name, Tensor values);
  ValueId stage(ValueId value, std::string_view name, Type type);

  // A copy that is there only where the guard holds.
  ValueId guarded(ValueId x);

  // The value is in the format of `like` if that holds it, and is otherwise exact.
  ValueId number(double value, ValueId like);
  ValueId filled(const Shape& shape, double value, ValueId like);

  ValueId cast(ValueId x, Format to);
  // As an i64 vector, and one of its elements as a scalar.
  ValueId shape(ValueId x);
  ValueId extent(ValueId x, int64_t axis);

  Format format(ValueId x) const { return formats_[x]; }
  // Null unless it is a constant, or follows from constants and fixed shapes.
  const Tensor* known(ValueId x) const;
  // From now on x counts as known, and as having these values.
  void assume(ValueId x, Tensor values) { folded_[x] = literal(std::move(values)); }

 private:
  ValueId add_value(Value value) override;
  Values add_node(Node node) override;
  Format result_format(const Node& node, size_t result) const;
  std::optional<Values> fold(const Node& node);
  Values append(Node node);

  std::vector<std::optional<Type>> types_;
  std::vector<Format> formats_;
  // From each other value that is known to the constant that it equals.
  std::unordered_map<ValueId, ValueId> folded_;
  Guard guard_;
};

}  // namespace ulpscope::coreml
