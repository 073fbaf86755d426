#include "import/coreml/package.h"

#include "base/error.h"
#include "base/text.h"

namespace ulpscope::coreml {

std::vector<bool> Package::half_values() const {
  std::vector<bool> is_half(graph().values.size());
  for (const Node& node : graph().nodes) {
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      const std::optional<Type>& type = outline_.types[id];
      is_half[id] = (type && type->format == Format::f16) || (node.is("Cast") && is_half[node.inputs[0]]);
    }
  }
  return is_half;
}

std::vector<std::string> Package::parameters() const {
  if (outline_.functions.size() == 1) return {};
  return {"function=" + outline_.function};
}

std::vector<std::string> Package::summary() const {
  std::vector<std::string> lines = {fmt::format("an ML Program of opset CoreML{}", outline_.opset)};
  if (outline_.functions.size() > 1) lines.push_back("functions: " + join(outline_.functions, ", "));
  for (size_t i = 0; i < inputs().size(); ++i) {
    const std::string role = outline_.inputs[i].role();
    if (!role.empty()) lines.push_back(fmt::format("{} is {}", inputs()[i].name, role));
  }
  std::vector<std::string> counts;
  counts.reserve(outline_.operations.size());
  for (const auto& [name, count] : outline_.operations) counts.push_back(fmt::format("{} {}", count, name));
  lines.push_back("operations: " + join(counts, ", "));
  return lines;
}

std::unique_ptr<Model> Package::fitted_to(std::span<Tensor> inputs, std::vector<std::string>& notes) const {
  for (size_t i = 0; i < inputs.size(); ++i) outline_.inputs[i].check(inputs[i], notes);
  notes.insert(notes.end(), outline_.notes.begin(), outline_.notes.end());
  if (!outline_.needs_inputs) return nullptr;
  return std::make_unique<Package>(import_package(outline_.path, outline_.function, inputs));
}

void Package::run(std::span<const Tensor> inputs, const Precision& precision, StageSink& sink) const {
  require(!outline_.needs_inputs, "the package has a loop that was not fitted to its inputs.");
  if (!precision.is_f64()) sink.note("this is an estimate of what Apple's hardware computes, and is not bit-exact");
  GraphModel::run(inputs, with_declared_minimum(precision), sink);
}

void Package::verify(ValueId id, const Array& result) const {
  const std::optional<Type>& type = outline_.types[id];
  if (!type || (type->format == result.declared() && type->admits(result.shape()))) return;
  fail("the result is {} {}, but the package declares {}.", name_of(result.declared()), shape_text(result.shape()),
       type->text());
}

// To Core ML a declared type is a minimum, so running sums in f16 are for the operations that it declares in f16.
Precision Package::with_declared_minimum(Precision precision) const {
  const Arithmetic& base = precision.base;
  if (base.storage || base.operands || info(base.accumulate).bits >= info(Format::f32).bits) return precision;
  Precision::Override wide{.settings = {{"accumulate", "f32"}}};
  for (const Node& node : graph().nodes) {
    const std::optional<Type>& type = outline_.types[node.outputs.front()];
    if (type && type->format == Format::f32) wide.stages.push_back(node.name);
  }
  if (!wide.stages.empty()) precision.overrides.insert(precision.overrides.begin(), std::move(wide));
  return precision;
}

}  // namespace ulpscope::coreml
