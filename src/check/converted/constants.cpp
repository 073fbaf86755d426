#include "check/converted/constants.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <optional>
#include <utility>

#include "base/text.h"
#include "measure/statistics.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

using How = ChangedConstant::How;

constexpr double kSmallestHalf = 0x1p-24;
constexpr double kLeastNormalHalf = 0x1p-14;
// This is far below the range of f16, and yet its root and its reciprocal are ordinary f32 numbers.
constexpr double kNextToNothing = 0x1p-100;
// Rounding to 16 bits never moves a constant by a larger gap than this.
constexpr double kRoundedGap = 0.01;
constexpr std::string_view kEpsilon = "epsilon";

// A constant, or the epsilon of a node.
struct Literal {
  ValueId id = kNoValue;
  std::string_view attribute;
  Tensor values;
};

std::vector<Literal> literals_on(const GraphRun& graph_run, const GraphSlice& slice) {
  std::vector<Literal> literals;
  literals.reserve(slice.constants.size());
  for (const ValueId id : slice.constants) {
    literals.push_back({id, "", graph_run.graph().values[id].constant.value_or(Tensor())});
  }
  for (const ValueId id : slice.computed) {
    const Node& node = *graph_run.writer_of[id];
    if (id != node.outputs[0] || !node.attributes.has(kEpsilon)) continue;
    literals.push_back({id, kEpsilon, Tensor::from_values(Format::f64, {}, {{node.attributes.number(kEpsilon, 0)}})});
  }
  return literals;
}

// The first node of the slice that reads a constant.
const Node* reader_of(const GraphRun& port, const GraphSlice& slice, const Literal& literal) {
  if (!literal.attribute.empty()) return port.writer_of[literal.id];
  for (const ValueId id : slice.computed) {
    if (std::ranges::count(port.writer_of[id]->inputs, literal.id) != 0) return port.writer_of[id];
  }
  return nullptr;
}

// The first stage from a node's result on: a lowered operation may begin with temporaries.
const std::string& stage_name_from(const GraphRun& graph_run, const GraphSlice& slice, const Node& node) {
  const auto found = std::ranges::find_if(slice.computed, [&](ValueId id) {
    return graph_run.writer_of[id] >= &node && !graph_run.graph().values[id].temporary;
  });
  return graph_run.graph().values[found == slice.computed.end() ? slice.computed.back() : *found].name;
}

// `the epsilon "eps" of the add "sum"`
std::string title_of(const GraphRun& graph_run, const GraphSlice& slice, const Literal& literal,
                     std::string_view noun) {
  const Value& value = graph_run.graph().values[literal.id];
  const Node* reader = reader_of(graph_run, slice, literal);
  std::string title = fmt::format("the {}", noun);
  if (literal.attribute.empty() && !value.temporary) title += ' ' + quote(value.name);
  if (reader == nullptr) return title;
  return fmt::format("{} of the {} {}", title, reader->operation(), quote(stage_name_from(graph_run, slice, *reader)));
}

// The model's constant that a larger one of the port came from: as it is, or with its two axes exchanged.
struct Counterpart {
  std::string_view name;
  Array values;
  double gap = 0;
};

std::optional<Counterpart> counterpart_of(const Array& values, const GraphRun& reference, const GraphSlice& slice,
                                          double gap) {
  std::optional<Counterpart> best;
  const Fingerprint fingerprint(values);
  const auto consider = [&](std::string_view name, const Array& candidate) {
    const double own = gap_between(Fingerprint(candidate), fingerprint);
    if (own < (best ? best->gap : gap)) best = {name, candidate.reshaped(values.shape()), own};
  };
  for (const ValueId id : slice.constants) {
    const Value& value = reference.graph().values[id];
    if (!value.constant || value.constant->size() != values.size()) continue;
    const Array candidate = Array::from(*value.constant);
    consider(value.name, candidate);
    if (candidate.rank() == 2) consider(value.name, Context(Element::f32).apply("Transpose", {candidate}));
  }
  return best;
}

int64_t count_beyond_rounding(const Literal& literal, const Array& values, const Array& original) {
  const Format format = coarser_format(Format::f32, literal.values.format());
  int64_t count = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    const double ours = values.at(i);
    const double theirs = original.at(i);
    count += ours == theirs || std::abs(ours - theirs) <= ulp(theirs, format) ? 0 : 1;
  }
  return count;
}

// Finds what one literal of the port was before conversion.
class ClampFinder {
 public:
  ClampFinder(const GraphRun& reference, const GraphRun& port, const Segment& segment, Literal literal)
      : reference_(reference), port_(port), segment_(segment), literal_(std::move(literal)) {}

  std::optional<ChangedConstant> find() const {
    const Array values = Array::from(literal_.values);
    if (values.size() == 1) return find_in_scalar(values.at(0));
    const Array narrow = values.as(Element::f32);
    const auto has = [&](auto test) { return std::ranges::any_of(narrow.values<float>(), test); };
    if (has([](float x) { return std::isinf(x); })) return find_in_tensor(values, How::infinite);
    const bool may_be_raised = has([](float x) { return std::abs(x) == kSmallestHalf; });
    return may_be_raised ? find_in_tensor(values, How::raised) : std::nullopt;
  }

 private:
  static bool is_clamped(double value, How how) {
    return how == How::infinite ? std::isinf(value) : std::abs(value) == (how == How::raised ? kSmallestHalf : 0);
  }
  static bool could_become(double original, How how) {
    if (how == How::infinite) return std::isfinite(original) && std::isinf(round_to(original, Format::f16));
    return original != 0 && round_to(original, Format::f16) == 0;
  }
  static double stand_in_for(double value) {
    return std::copysign(std::isinf(value) ? max_finite(Format::f32) : kNextToNothing, value);
  }

  bool is_epsilon() const {
    const Node* reader = reader_of(port_, segment_.port, literal_);
    return !literal_.attribute.empty() || (reader != nullptr && reader->is_any_of({"Add", "Max", "Clip"}));
  }

  ChangedConstant changed(How how, const Tensor& original, std::string_view noun, const std::string& change) const {
    const std::string_view kind = how == How::infinite ? "constant_infinite"
                                  : noun == kEpsilon   ? kEpsilon
                                                       : "constant_changed";
    return {how,      literal_.id, literal_.attribute,
            original, kind,        title_of(port_, segment_.port, literal_, noun) + change};
  }

  std::optional<ChangedConstant> find_in_scalar(double value) const {
    const How how = std::isinf(value) ? How::infinite : value == 0 ? How::vanished : How::raised;
    if (!is_clamped(value, how)) return std::nullopt;
    std::optional<double> original;
    for (const Literal& theirs : literals_on(reference_, segment_.reference)) {
      if (theirs.values.size() != 1) continue;
      const double candidate = theirs.values.values()[0];
      if (value != 0 && round_to(candidate, Format::f16) == value && !could_become(candidate, how)) return std::nullopt;
      if (could_become(candidate, how) && !(candidate * value < 0)) original = candidate;
    }
    const Node* reader = reader_of(port_, segment_.port, literal_);
    const bool is_open_bound =
        how == How::infinite && reader != nullptr && reader->is_any_of({"Clip", "Max", "Min", "Pad"});
    if (is_open_bound || (how == How::vanished && !(original && is_epsilon()))) return std::nullopt;

    std::string change;
    if (how == How::infinite) {
      change = original ? fmt::format(" became {}, from the model's {:.6g}", value, *original)
                        : fmt::format(" is {}, which conversion to f16 makes of any number as large as 3.4e+38", value);
    } else if (how == How::vanished) {
      change = fmt::format(" became 0, from the model's {:.6g}", original.value_or(0));
    } else if (original) {
      change = fmt::format(" was raised from {:.6g} to 2^-24 (5.96e-08), the smallest f16 number", *original);
    } else {
      change =
          " is 2^-24 (5.96e-08), the smallest f16 number, where the model has none. Conversion raises any smaller "
          "one, such as 1e-12, to that";
    }
    const Tensor restored =
        Tensor::from_values(Format::f32, literal_.values.shape(), {{original.value_or(stand_in_for(value))}});
    return changed(how, restored, how != How::infinite && is_epsilon() ? kEpsilon : "constant", change);
  }

  std::optional<ChangedConstant> find_in_tensor(const Array& values, How how) const {
    const auto model = counterpart_of(values, reference_, segment_.reference, kRoundedGap);
    std::vector<double> restored = literal_.values.values();
    int64_t count = 0;
    double example = 0;
    for (int64_t i = 0; i < values.size(); ++i) {
      const double original = model ? model->values.at(i) : stand_in_for(restored[i]);
      if (!is_clamped(restored[i], how) || !could_become(original, how)) continue;
      restored[i] = example = original;
      ++count;
    }
    if (count == 0) return std::nullopt;
    std::string change = fmt::format(" has {} value{} that conversion {}", count, count == 1 ? "" : "s",
                                     how == How::infinite ? "made infinite" : "raised to 2^-24 (5.96e-08)");
    if (model) change += fmt::format(", from {}{:.6g}", count == 1 ? "" : "numbers such as ", example);
    return changed(how, Tensor::from_values(Format::f32, values.shape(), restored), "constant", change);
  }

  const GraphRun& reference_;
  const GraphRun& port_;
  const Segment& segment_;
  Literal literal_;
};

}  // namespace

Finding ChangedConstant::finding(std::string_view effect) const {
  std::string detail = fmt::format("{}. {}", description, effect);
  detail[0] = static_cast<char>(std::toupper(detail[0]));
  return {std::string(kind), detail};
}

std::vector<ChangedConstant> clamped_constants(const GraphRun& reference, const GraphRun& port, const Segment& segment,
                                               int64_t largest_size) {
  std::vector<ChangedConstant> found;
  if (segment.format != Format::f16) return found;
  for (Literal& literal : literals_on(port, segment.port)) {
    if (literal.values.size() > largest_size) continue;
    if (auto changed = ClampFinder(reference, port, segment, std::move(literal)).find()) found.push_back(*changed);
  }
  return found;
}

std::vector<ChangedConstant> altered_constants(const GraphRun& reference, const GraphRun& port, const Segment& segment,
                                               double largest_gap) {
  std::vector<ChangedConstant> found;
  for (const Literal& literal : literals_on(port, segment.port)) {
    if (literal.values.size() < 2) continue;
    const Array values = Array::from(literal.values);
    const auto model = counterpart_of(values, reference, segment.reference, largest_gap);
    if (!model) continue;
    const int64_t count = count_beyond_rounding(literal, values, model->values);
    if (count == 0) continue;
    const Tensor original = model->values.to_tensor();
    const Encoding* encoding = literal.values.encoding();
    found.push_back(
        {How::altered, literal.id, "", original, "weight_changed",
         fmt::format(
             "{}{} is more than rounding away from the model's {} in {} of {} values, by a relative RMS of {:.2g}",
             title_of(port, segment.port, literal, "weight"),
             encoding == nullptr ? "" : fmt::format(", stored as {},", encoding->description()), quote(model->name),
             count, values.size(), measure(original, literal.values).relative_rms)});
  }
  return found;
}

std::vector<ChangedConstant> rounded_constants(const GraphRun& reference, const GraphRun& port,
                                               const Segment& segment) {
  std::vector<ChangedConstant> found;
  for (const Literal& literal : literals_on(port, segment.port)) {
    if (!literal.attribute.empty()) continue;
    const Array values = Array::from(literal.values);
    const auto model = counterpart_of(values, reference, segment.reference, kRoundedGap);
    if (!model || count_beyond_rounding(literal, values, model->values) > 0) continue;
    found.push_back({.how = How::rounded, .id = literal.id, .original = model->values.to_tensor()});
  }
  return found;
}

std::vector<ChangedConstant> dithered_constants(const GraphRun& port, const Segment& segment, Seed seed) {
  std::vector<ChangedConstant> found;
  for (const Literal& literal : literals_on(port, segment.port)) {
    if (literal.values.format() != Format::f16) continue;
    std::vector<double> values = literal.values.values();
    const auto is_tiny = [](double x) { return std::abs(x) < kLeastNormalHalf; };
    if (std::ranges::none_of(values, is_tiny)) continue;
    for (size_t i = 0; i < values.size(); ++i) {
      if (is_tiny(values[i]))
        values[i] += seed.then(literal.id).then(i).uniform() < 0.5 ? kSmallestHalf : -kSmallestHalf;
    }
    found.push_back({How::rounded, literal.id, "", Tensor::from_values(Format::f16, literal.values.shape(), values)});
  }
  return found;
}

void restore_originals(PartialGraph& part, std::span<const ChangedConstant> constants) {
  Graph& graph = part.graph();
  const std::vector<const Node*> writer_of = writers(graph);
  for (const ChangedConstant& constant : constants) {
    const ValueId id = part.own_id(constant.id);
    if (id == kNoValue) continue;
    if (constant.attribute.empty()) {
      graph.values[id].constant = constant.original;
    } else if (writer_of[id] != nullptr) {
      graph.nodes[writer_of[id] - graph.nodes.data()].attributes.set(constant.attribute, constant.original.values()[0]);
    }
  }
}

}  // namespace ulpscope
