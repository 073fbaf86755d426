#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace ulpscope {

// Makes nodes and literals, for importers, built-in models and rewrites alike. Each function returns the value that it
// adds. A subclass decides only where the nodes and literals go.
class NodeBuilder {
 public:
  using Integers = std::vector<int64_t>;
  using Values = std::vector<ValueId>;

  virtual ~NodeBuilder() = default;

  ValueId literal(Tensor values) { return add_literal(std::move(values)); }
  ValueId literal(Format format, Shape shape, std::span<const double> values);
  // The literal is an f32, because an f64 would declare whatever it meets to be f64.
  ValueId number(double value) { return literal(Format::f32, {}, {&value, 1}); }
  ValueId integer(int64_t value) { return integers({value}, {}); }
  ValueId integers(const Integers& values) { return integers(values, {std::ssize(values)}); }
  ValueId integers(Integers values, Shape shape);

  Values ops(std::string_view name, Values inputs, size_t results, Attributes attributes = {});
  ValueId op(std::string_view name, Values inputs, Attributes attributes = {});
  // The two overloads below keep the code that builds a vector and attributes out of hundreds of call sites.
  ValueId op(std::string_view name, std::initializer_list<ValueId> inputs);
  ValueId op(std::string_view name, std::initializer_list<ValueId> inputs, std::string_view key, int64_t value);

  // A zero in `shape` is an extent, and does not copy one from x.
  ValueId reshape(ValueId x, ValueId shape) { return op("Reshape", {x, shape}, "allowzero", 1); }
  ValueId reshape(ValueId x, const Shape& shape) { return reshape(x, integers(shape)); }
  // Without this overload, a shape such as {-1} would be taken for a ValueId.
  ValueId reshape(ValueId x, std::initializer_list<int64_t> shape) { return reshape(x, Shape(shape)); }
  ValueId expand(ValueId x, const Shape& shape) { return op("Expand", {x, integers(shape)}); }
  ValueId unsqueeze(ValueId x, const Integers& axes) { return op("Unsqueeze", {x, integers(axes)}); }
  ValueId squeeze(ValueId x, const Integers& axes) { return op("Squeeze", {x, integers(axes)}); }
  // Returns x itself if `order` moves no axis.
  ValueId transpose(ValueId x, const Integers& order);
  ValueId slice(ValueId x, int64_t axis, int64_t begin, int64_t end = INT64_MAX);
  ValueId reversed(ValueId x, const Integers& axes);
  ValueId gather(ValueId x, int64_t axis, ValueId indices) { return op("Gather", {x, indices}, "axis", axis); }
  ValueId concat(Values parts, int64_t axis = 0);
  ValueId concat_if_several(Values parts, int64_t axis);
  // Returns 0, 1, ... end - 1, where `end` is a scalar.
  ValueId count_to(ValueId end) { return op("Range", {integer(0), end, integer(1)}); }

 protected:
  virtual ValueId add_literal(Tensor values) = 0;
  // The node has a place in `outputs` for each result. Returns the values that hold those results.
  virtual Values add_node(Node node) = 0;
};

// Writes a whole graph, in the order of execution. Literals and results are temporaries until stage() names them.
class GraphBuilder : public NodeBuilder {
 public:
  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }

  ValueId input(InputInfo info);
  ValueId weight(std::string name, Tensor values);

  // The nodes that follow come from `origin` and lead to `stage`, after which their temporaries are named.
  void begin(std::string_view stage, Origin origin = {});
  // Makes `value` the stage that was begun.
  ValueId stage(ValueId value);
  // Makes a stage an output of the graph. See Value::parts for `parts`.
  void output(ValueId stage, std::vector<std::string> parts = {});

  Graph finish() && { return std::move(graph_); }

 protected:
  ValueId add_literal(Tensor values) override;
  Values add_node(Node node) override;
  // Every value enters the graph through this function.
  virtual ValueId add_value(Value value) { return graph_.add(std::move(value)); }

  const std::string& stage_name() const { return stage_; }
  // Appends #2, #3 and so on to a name that it has returned before.
  std::string unique(std::string_view name);

 private:
  Value temporary(std::string_view kind);

  Graph graph_;
  std::string stage_;
  Origin origin_;
  std::unordered_map<std::string, int> name_uses_;
};

// Returns the order for a transposition that exchanges two axes.
std::vector<int64_t> exchanged_axes(size_t rank, size_t first, size_t second);

}  // namespace ulpscope
