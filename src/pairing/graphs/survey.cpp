#include "pairing/graphs/survey.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/operator.h"
#include "graph/traversal.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

constexpr int64_t kLongestShape = 64;

bool have_equal_values(const Array& a, const Array& b) {
  if (!a || !a.is_float() || a.size() != b.size()) return false;
  for (int64_t i = 0; a.bytes() != b.bytes() && i < a.size(); ++i) {
    if (a.at(i) != b.at(i)) return false;
  }
  return true;
}

bool is_cast(const Node& node) { return node.is(Family::cast); }

class Surveyor : public Traversal<Array> {
 public:
  Surveyor(Survey& survey, FunctionRef<void(double)> progress)
      : Traversal(survey.graph()), survey_(survey), progress_(progress), ancestries_(survey.givens.size()) {
    for (const GraphInput& input : graph().inputs) {
      ancestries_[input.value] = {.is_dependent = true, .is_known = true};
      note_type(input.value, survey.givens[input.value]);
    }
  }

 protected:
  Array load(ValueId id, const Tensor& constant) override {
    Array array = Array::from(constant);
    note_type(id, array);
    const auto is_infinite = [](float x) { return std::isinf(x); };
    if (array.element() != Element::f32 || std::ranges::none_of(array.values<float>(), is_infinite)) return array;
    array = unshared(std::move(array), Element::f32);
    const auto largest = static_cast<float>(max_finite(Format::f32));
    for (float& x : array.writable<float>()) x = std::clamp(x, -largest, largest);
    return survey_.givens[id] = array;
  }

  std::vector<Array> compute(const Node& node, std::span<Array> operands) override {
    std::vector<Array> results = context_.evaluate(node, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] != kNoValue) record(node, operands, node.outputs[i], results[i]);
    }
    return results;
  }

  Array as_condition(const Array& value) const override { return value; }

  void observe(ValueId id, Array& value) override {
    for (size_t i = 0; i < graph().outputs.size(); ++i) {
      if (graph().outputs[i] == id) survey_.outputs[i] = value;
    }
  }

  void advanced(double share_done) override { progress_(share_done); }

 private:
  // Where a value that is no landmark comes from.
  struct Ancestry {
    // On the values of an input, and not just on its shape.
    bool is_dependent = false;
    // It equals an input or a landmark.
    bool is_known = false;
    bool only_moves = true;
    std::vector<size_t> landmarks;
  };

  void note_type(ValueId id, const Array& value) {
    survey_.format_of[id] = value.declared();
    survey_.shape_of[id] = value.shape();
    survey_.narrowest = coarser_format(survey_.narrowest, value.declared());
  }

  Ancestry ancestry_of(const Node& node) const {
    Ancestry all{.only_moves = node.op->role == Role::movement || is_cast(node)};
    if (node.is(Family::extent)) return all;
    for (const ValueId id : std::span(node.inputs).first(node.is("CastLike") ? 1 : node.inputs.size())) {
      if (id == kNoValue || !ancestries_[id].is_dependent) continue;
      all.is_dependent = true;
      all.only_moves &= ancestries_[id].only_moves;
      all.landmarks.insert(all.landmarks.end(), ancestries_[id].landmarks.begin(), ancestries_[id].landmarks.end());
    }
    std::ranges::sort(all.landmarks);
    all.landmarks.erase(std::ranges::unique(all.landmarks).begin(), all.landmarks.end());
    return all;
  }

  void record(const Node& node, std::span<const Array> operands, ValueId id, const Array& result) {
    note_type(id, result);
    ancestries_[id] = ancestry_of(node);
    if (!result.is_float() && result.size() <= kLongestShape && ancestries_[id].landmarks.empty()) {
      survey_.givens[id] = result;
    }
    if (!result.is_float() || !ancestries_[id].is_dependent) return;
    Specimen specimen(result);
    // Adding zeros makes a copy too. But the square of zeros is no copy of them: other inputs would tell them apart.
    const bool may_be_copy = node.op->role == Role::movement || is_cast(node) || !specimen.is_featureless;
    for (size_t i = 0; may_be_copy && i < operands.size(); ++i) {
      const ValueId source = node.inputs[i];
      if (source == kNoValue || !ancestries_[source].is_known || !have_equal_values(operands[i], result)) continue;
      return record_copy(id, source);
    }
    if (!graph().values[id].temporary) record_landmark({id, id, &node, std::move(specimen)});
  }

  void record_copy(ValueId id, ValueId source) {
    ancestries_[id] = ancestries_[source];
    const auto index = survey_.landmark_of[id] = survey_.landmark_of[source];
    if (!index || graph().values[id].temporary) return;
    ValueId& stored = survey_.landmarks[*index].stored;
    const Format format = survey_.format_of[stored].value_or(Format::f64);
    if (coarser_format(format, survey_.format_of[id].value_or(format)) != format) stored = id;
  }

  void record_landmark(Landmark landmark) {
    const size_t index = survey_.landmarks.size();
    Ancestry& ancestry = ancestries_[landmark.id];
    landmark.only_moves = ancestry.only_moves;
    landmark.parents = std::move(ancestry.landmarks);
    for (const size_t parent : landmark.parents) survey_.landmarks[parent].children.push_back(index);
    ancestry = {.is_dependent = true, .is_known = true, .landmarks = {index}};
    survey_.landmark_of[landmark.id] = index;
    survey_.landmarks.push_back(std::move(landmark));
  }

  Survey& survey_;
  FunctionRef<void(double)> progress_;
  std::vector<Ancestry> ancestries_;
  Context context_{Element::f32};
};

}  // namespace

Survey::Survey(const GraphModel& surveyed, std::span<const Tensor> inputs, FunctionRef<void(double)> progress)
    : model(surveyed),
      outputs(graph().outputs.size()),
      writer_of(writers(graph())),
      format_of(graph().values.size()),
      shape_of(graph().values.size()),
      landmark_of(graph().values.size()),
      givens(surveyed.bind(inputs)) {
  Surveyor(*this, progress).run(givens, graph().outputs);
}

Format coarser_format(Format current, Format other) {
  const bool counts = is_float(other) && info(other).bits >= 16;
  return counts && info(other).fraction_bits < info(current).fraction_bits ? other : current;
}

}  // namespace ulpscope
