#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "import/coreml/type.h"

namespace ulpscope::coreml {

using Integers = std::vector<int64_t>;
using Values = std::vector<ValueId>;

// Writes the nodes that Core ML's operations stand for. What an operation computes on the way is a temporary, so that
// it rounds once. Arithmetic on a few known integers is done at once: a lowering is written for shapes that are
// computed, and leaves no trace of that where they are fixed.
class Emitter {
 public:
  Graph& graph() { return graph_; }
  // For each value, what the program declares, if it is one of the program's own.
  const std::vector<std::optional<Type>>& types() const { return types_; }

  // The nodes that follow belong to this operation.
  void begin(std::string_view operation, std::string_view name);
  // They run only under this. Returns the one before.
  Guard set_guard(Guard guard) { return std::exchange(guard_, guard); }

  // Each of these three makes a value of the program. A name that is in use gets #2, #3 and so on.
  ValueId input(InputInfo info, Type type);
  ValueId constant(std::string_view name, Tensor values);
  ValueId stage(ValueId value, std::string_view name, Type type);

  Values ops(std::string_view name, Values inputs, size_t results, Attributes attributes = {});
  ValueId op(std::string_view name, Values inputs, Attributes attributes);
  ValueId op(std::string_view name, std::initializer_list<ValueId> inputs);
  // With one integer attribute.
  ValueId op(std::string_view name, std::initializer_list<ValueId> inputs, std::string_view key, int64_t value);
  // A copy that is there only where the guard holds.
  ValueId guarded(ValueId x);

  ValueId literal(Tensor values);
  // In the format of `like` if that holds it, and otherwise exact.
  ValueId number(double value, ValueId like);
  ValueId filled(const Shape& shape, double value, ValueId like);
  ValueId integer(int64_t value);
  ValueId integers(const Integers& values);

  ValueId cast(ValueId x, Format to);
  ValueId reshape(ValueId x, ValueId shape);
  ValueId reshape(ValueId x, const Integers& shape) { return reshape(x, integers(shape)); }
  ValueId transpose(ValueId x, const Integers& order);
  ValueId unsqueeze(ValueId x, const Integers& axes) { return op("Unsqueeze", {x, integers(axes)}); }
  ValueId squeeze(ValueId x, const Integers& axes) { return op("Squeeze", {x, integers(axes)}); }
  ValueId slice(ValueId x, int64_t axis, int64_t begin, int64_t end = INT64_MAX);
  ValueId reversed(ValueId x, const Integers& axes);
  ValueId concat(const Values& parts, int64_t axis = 0);
  // As an i64 vector, and one of its elements as a scalar.
  ValueId shape(ValueId x);
  ValueId extent(ValueId x, int64_t axis);
  // 0, 1, ... up to a scalar.
  ValueId count_to(ValueId end) { return op("Range", {integer(0), end, integer(1)}); }

  Format format(ValueId x) const { return formats_[x]; }
  // Null unless it is a constant, or follows from constants and fixed shapes.
  const Tensor* known(ValueId x) const;
  // From now on x counts as known, and as having these values.
  void assume(ValueId x, Tensor values) { folded_[x] = literal(std::move(values)); }

 private:
  ValueId add(Value value, Format format);
  ValueId add_temporary(std::string_view kind, Format format);
  std::string unique(std::string_view name);
  Format result_format(const Node& node, size_t result) const;
  std::optional<Values> fold(const Node& node);
  Values append(Node node);

  Graph graph_;
  std::vector<std::optional<Type>> types_;
  std::vector<Format> formats_;
  // From each other value that is known to the constant that it equals.
  std::unordered_map<ValueId, ValueId> folded_;
  std::unordered_map<std::string, int> name_uses_;
  std::string operation_;
  std::string name_;
  Guard guard_;
};

}  // namespace ulpscope::coreml
