// Lets Python build a Graph node by node, from a traced run of PyTorch.

#include <algorithm>
#include <memory>

#include "api/model.h"
#include "base/error.h"
#include "bindings.h"
#include "graph/operator.h"
#include "import/onnx/export.h"

namespace ulpscope::python {
namespace {

// A graph under construction. Python finishes building it before any command reads it.
struct TracedGraph {
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  std::vector<InputInfo> output_types;
};

Attributes::Value attribute_of(const std::string& name, nb::handle value) {
  if (nb::isinstance<nb::str>(value)) {
    auto text = nb::cast<std::string>(value);
    return name == "to" ? Attributes::Value(parse_format(text)) : Attributes::Value(std::move(text));
  }
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(value);
  return nb::cast<std::vector<int64_t>>(value);
}

void add_node(TracedGraph& traced, const std::string& op, int opset, std::vector<ValueId> inputs,
              std::vector<ValueId> outputs, const nb::dict& given, std::string module, std::string line) {
  Attributes attributes;
  for (const auto& [key, value] : given) {
    const auto name = nb::cast<std::string>(key);
    attributes.set(name, attribute_of(name, value));
  }
  const Operator* found = find_operator(op, attributes);
  require(found != nullptr, "there is no operator {}.", op);
  while (inputs.back() == kNoValue) inputs.pop_back();
  traced.graph->nodes.push_back({.op = found,
                                 .inputs = std::move(inputs),
                                 .outputs = std::move(outputs),
                                 .attributes = std::move(attributes),
                                 .opset = opset,
                                 .origin = {.module = std::move(module), .line = std::move(line)}});
}

InputInfo type_of(const TracedGraph& traced, ValueId id, const std::string& format, const Shape& shape) {
  std::vector<Dimension> dimensions(shape.size());
  std::ranges::transform(shape, dimensions.begin(), [](int64_t extent) { return Dimension{extent}; });
  return {traced.graph->values.at(id).name, parse_format(format), std::move(dimensions)};
}

}  // namespace

void bind_graphs(nb::module_& module) {
  nb::class_<TracedGraph>(module, "Graph")
      .def(nb::init<>())
      .def_prop_rw(
          "holds_for_one_branch", [](const TracedGraph& traced) { return traced.graph->holds_for_one_branch; },
          [](TracedGraph& traced, bool holds) { traced.graph->holds_for_one_branch = holds; })
      .def(
          "add_value",
          [](TracedGraph& traced, std::string name, std::optional<Tensor> constant, bool temporary,
             std::vector<std::string> modules) {
            return traced.graph->add({std::move(name), std::move(constant), temporary, {}, std::move(modules)});
          },
          nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("assume", [](TracedGraph& traced, std::string text,
                        double margin) { traced.graph->assumptions.push_back({std::move(text), margin}); })
      .def("add_node", add_node)
      .def("add_input",
           [](TracedGraph& traced, ValueId id, const std::string& format, const Shape& shape) {
             traced.graph->inputs.push_back({id, type_of(traced, id, format, shape)});
           })
      .def("add_output",
           [](TracedGraph& traced, ValueId id, const std::string& format, const Shape& shape) {
             traced.graph->outputs.push_back(id);
             traced.output_types.push_back(type_of(traced, id, format, shape));
           })
      .def("save", [](const TracedGraph& traced, const std::string& path) {
        run_without_gil([&] { export_onnx(*traced.graph, traced.output_types, path); });
      });
  module.def("source_of_graph", [](const TracedGraph& traced, const std::string& name) {
    return Source{.name = name, .graph = traced.graph};
  });
  module.def("names_model", [](const Source& source) { return names_model(source.name); });
}

}  // namespace ulpscope::python
