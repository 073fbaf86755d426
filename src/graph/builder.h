#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace ulpscope {

// Writes the graph of a built-in model, in the order of execution. Literals and results are temporaries until stage()
// names them. Each function that adds a value returns it.
class GraphBuilder {
 public:
  ValueId input(InputInfo info);
  ValueId weight(std::string name, Tensor values);

  // The nodes that follow lead to `stage`, and are named after it in messages. They belong to `module`, if given.
  void begin(std::string stage, std::string module = "");
  // Makes `value` the stage that was begun.
  ValueId stage(ValueId value);
  // `parts` is for Value::parts.
  void output(ValueId stage, std::vector<std::string> parts = {});

  ValueId literal(Format format, Shape shape, std::span<const double> values);
  ValueId number(double value) { return literal(Format::f32, {}, {&value, 1}); }
  ValueId integer(int64_t value) { return integers({value}, {}); }
  ValueId integers(const std::vector<int64_t>& values) { return integers(values, {std::ssize(values)}); }
  ValueId integers(std::vector<int64_t> values, Shape shape);

  ValueId op(std::string_view name, std::vector<ValueId> inputs, Attributes attributes = {});
  ValueId reshape(ValueId x, const Shape& shape) { return op("Reshape", {x, integers(shape)}); }
  ValueId expand(ValueId x, const Shape& shape) { return op("Expand", {x, integers(shape)}); }
  ValueId transpose(ValueId x, std::vector<int64_t> order);
  ValueId slice(ValueId x, int64_t axis, int64_t begin, int64_t end);
  ValueId gather(ValueId x, int64_t axis, ValueId indices);
  ValueId concat(std::vector<ValueId> pieces, int64_t axis);

  Graph finish() && { return std::move(graph_); }

 private:
  ValueId add_temporary(std::string_view kind);

  Graph graph_;
  std::string stage_;
  std::string module_;
  std::unordered_map<std::string, int> name_uses_;
};

}  // namespace ulpscope
