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

// Writes the nodes that Core ML's operations stand for. The intermediate values of an operation are temporaries, so
// that its result is rounded once. Arithmetic on a few known integers is constant-folded: a lowering is written for
// shapes that are computed at run time, and those nodes vanish where the shapes are fixed.
class Emitter : public GraphBuilder {
 public:
  // Returns the declared type of each value. It is unset for a value that the lowering added.
  const std::vector<std::optional<Type>>& types() const { return types_; }

  // The nodes that follow run only under `guard`. Returns the previous guard.
  Guard set_guard(Guard guard) { return std::exchange(guard_, guard); }

  // input, constant and stage each make a value of the program. A name that is in use gets #2, #3 and so on.
  ValueId input(InputInfo info, Type type);
  ValueId constant(std::string_view name, Tensor values);
  ValueId stage(ValueId value, std::string_view name, Type type);

  // Returns a copy of x that is computed only where the current guard holds.
  ValueId guarded(ValueId x);

  // Each makes a constant in the format of `like`. A value that this floating-point format cannot hold exactly is made
  // in f64.
  ValueId number(double value, ValueId like);
  ValueId filled(const Shape& shape, double value, ValueId like);

  ValueId cast(ValueId x, Format to);
  // `shape` returns the shape of x as an i64 vector, and `extent` returns one element of it as a scalar.
  ValueId shape(ValueId x);
  ValueId extent(ValueId x, int64_t axis);

  Format format(ValueId x) const { return formats_[x]; }
  // Returns null unless x is a constant, or follows from constants and fixed shapes.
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
  // Maps each value that is known, but is not a constant itself, to the constant that it equals.
  std::unordered_map<ValueId, ValueId> folded_;
  Guard guard_;
};

}  // namespace ulpscope::coreml
