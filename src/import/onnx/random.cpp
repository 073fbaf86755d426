// No two runtimes draw the same numbers, so the result of a random operator is supplied, and becomes one more input.

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "graph/graph_model.h"
#include "import/onnx/lowering.h"

namespace ulpscope::onnx {
namespace {

Tensor described_values(const NamedTensor& entry, Format usual) {
  if (!entry.headerless) return entry.tensor;
  const Format format = entry.stated_format.value_or(usual);
  const auto width = static_cast<int64_t>(bytes_of(format));
  require(entry.tensor.size() % width == 0,
          "its result is supplied as {} bytes, which are no {} values. Describe the file, as in FILE:f16:1x128.",
          entry.tensor.size(), name_of(format));
  return {format, {entry.tensor.size() / width}, entry.tensor.codes()};
}

ValueId in_shape(Lowering& lowering, ValueId input, const RandomResult& result, ValueId shape) {
  const Tensor& values = *result.values;
  if (result.is_dumped && values.size() > 0) {
    // A port that draws another number of values must differ at this stage, and not stop the check. So its values are
    // cut or repeated to fit.
    const ValueId wanted = lowering.count_to(lowering.op("ReduceProd", {shape}, "keepdims", 0));
    const ValueId positions = lowering.op("Mod", {wanted, lowering.integer(values.size())});
    input = lowering.gather(lowering.op("Reshape", {input, lowering.integers({-1})}), 0, positions);
  } else if (values.shape().size() > 1 || values.size() == 1) {
    input = lowering.op("Expand", {values.size() == 1 ? lowering.op("Squeeze", {input}) : input, shape});
  }
  return lowering.node.opset < 14 ? lowering.op("Reshape", {input, shape}) : lowering.reshape(input, shape);
}

// Without a `dtype`, the result has the `usual` format, or else that of the operand.
void supply(Lowering& lowering, ValueId shape, std::optional<Format> usual) {
  Draft& draft = lowering.draft;
  RandomResult& result = draft.random_results.back();
  const NamedTensor* given = draft.run->given.find(result.name);
  const NamedTensor* entry = given != nullptr ? given : draft.run->dump.find(result.name);
  if (entry == nullptr) {
    draft.unsupplied.push_back(result.name);
    return lowering.give(0, lowering.unavailable(advice_on_random_results({&result.name, 1})));
  }
  const Attributes& attributes = lowering.node.attributes;
  const std::optional<Format> format = attributes.has("dtype") ? attributes.format("dtype") : usual;
  result.values = described_values(*entry, format.value_or(Format::f32));
  result.is_dumped = given == nullptr;

  const ValueId input = draft.add_value(result.name + "/supplied", true);
  draft.graph.inputs.push_back({input, {.name = result.name, .format = result.values->format()}});
  draft.evaluator->bind(input, input_array(*result.values, result.values->format()));
  const ValueId values = in_shape(lowering, input, result, shape);
  lowering.give(0, format ? lowering.op("Cast", {values}, {{"to", *format}})
                          : lowering.op("CastLike", {values, lowering.tensor(0)}));
}

void note_probabilities(Lowering& lowering) {
  Draft& draft = lowering.draft;
  const ValueId id = lowering.tensor(0);
  const bool is_given =
      draft.graph.values[id].constant || std::ranges::count(draft.graph.inputs, id, &GraphInput::value) > 0;
  RandomResult& result = draft.random_results.back();
  if (!is_given) result.probabilities = draft.graph.values[id].name;
  if (!result.is_dumped || !draft.unsupplied.empty()) return;
  if (const Array operand = draft.evaluator->value(id)) result.operand = operand.to_tensor();
}

void supply_in_stated_shape(Lowering& lowering) {
  require(lowering.node.attributes.has("shape"), "attribute \"shape\" is missing.");
  supply(lowering, lowering.integers(lowering.node.attributes.integers("shape")), Format::f32);
}

void supply_like_operand(Lowering& lowering) { supply(lowering, lowering.op("Shape", {lowering.tensor(0)}), {}); }

void supply_trials(Lowering& lowering) {
  supply_like_operand(lowering);
  note_probabilities(lowering);
}

void supply_samples(Lowering& lowering) {
  const ValueId batch = lowering.slice(lowering.op("Shape", {lowering.tensor(0)}), 0, 0, 1);
  const ValueId samples = lowering.integers({lowering.node.attributes.integer("sample_size", 1)});
  supply(lowering, lowering.concat({batch, samples}), Format::i32);
  note_probabilities(lowering);
}

constexpr LoweredOperator random_row(std::string_view name, void (*lower)(Lowering&), int inputs,
                                     std::string_view attributes) {
  return {signature_of(name, inputs, inputs, 1, attributes), lower, LoweredOperator::Kind::random};
}

constexpr LoweredOperator kRandomRows[] = {
    random_row("Bernoulli", supply_trials, 1, "dtype seed"),
    random_row("Multinomial", supply_samples, 1, "dtype sample_size seed"),
    random_row("RandomNormal", supply_in_stated_shape, 0, "dtype mean scale seed shape"),
    random_row("RandomNormalLike", supply_like_operand, 1, "dtype mean scale seed"),
    random_row("RandomUniform", supply_in_stated_shape, 0, "dtype high low seed shape"),
    random_row("RandomUniformLike", supply_like_operand, 1, "dtype high low seed"),
};

}  // namespace

std::span<const LoweredOperator> random_operators() { return kRandomRows; }

std::string advice_on_random_results(std::span<const std::string> names) {
  constexpr size_t kMostNamed = 6;
  std::vector<std::string> shown;
  for (const std::string& name : names.first(std::min(names.size(), kMostNamed))) shown.push_back(quote(name));
  if (names.size() > kMostNamed) shown.push_back(fmt::format("{} more", names.size() - kMostNamed));
  return fmt::format(
      "the model draws {} at random, so it needs the numbers that the port drew. Put them into the port's dump or the "
      "inputs under {}, or use --input NAME=FILE.",
      join(shown, ", "), names.size() == 1 ? "that name" : "those names");
}

}  // namespace ulpscope::onnx
