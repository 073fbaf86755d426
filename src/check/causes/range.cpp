#include "check/causes/range.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "check/node_rounding.h"
#include "graph/context.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

// Exact arithmetic, but for a softmax that is written as its textbook formula and stores its steps in `format`.
class TextbookSoftmax : public Context {
 public:
  enum class Flaw : uint8_t { maximum_not_subtracted, logarithm_taken_last };

  TextbookSoftmax(Flaw flaw, Format format) : flaw_(flaw), format_(format) {}

  std::vector<Array> evaluate(const Node& node, std::span<const Array> inputs) override {
    if (!node.is_any_of({"Softmax", "LogSoftmax"})) return Context::evaluate(node, inputs);
    const int64_t axis = node.attributes.integer("axis", -1);
    Context exact;
    Array result;
    if (flaw_ == Flaw::logarithm_taken_last) {
      result = stored(exact.apply("Softmax", {inputs[0]}, {{"axis", axis}}));
    } else {
      const Array powers = stored(exact.apply("Exp", {inputs[0]}));
      const Array sums = exact.apply("ReduceSum", {powers, Array::of(Format::i64, {1}, std::vector{axis})});
      result = exact.apply("Div", {powers, stored(sums)});
    }
    return {node.is("LogSoftmax") ? exact.apply("Log", {result}) : result};
  }

 private:
  Array stored(Array values) const {
    for (double& value : values.writable<double>()) value = round_to(value, format_);
    return values;
  }

  Flaw flaw_;
  Format format_;
};

// Whether most of the values that either side has lost, both have.
bool loses_the_same_values(const Trial& trial, const Array& candidate) {
  if (!candidate) return false;
  int64_t shared = 0;
  int64_t either = 0;
  for (int64_t i = 0; i < candidate.size(); ++i) {
    if (!std::isfinite(trial.exact().at(i))) continue;
    const bool ours = !std::isfinite(candidate.at(i));
    const bool theirs = !std::isfinite(trial.evidence().port.at(i));
    shared += ours && theirs ? 1 : 0;
    either += ours || theirs ? 1 : 0;
  }
  // Dividing by an infinity leaves a zero, and nothing that is not finite.
  return either > 0 ? 2 * shared > either : trial.is_reproduced_by(candidate);
}

std::optional<Finding> find_overflowing_value(const Trial& trial) {
  if (!trial.grid().is_coarse()) return std::nullopt;
  ValueId first = kNoValue;
  const Array emulated = trial.emulate(trial.history().precision(), &first);
  if (first == kNoValue || !loses_the_same_values(trial, emulated)) return std::nullopt;
  return Finding{"overflow",
                 fmt::format("{} overflows the port's format, and that reproduces the port. Keep it in f32.",
                             quote(trial.history().graph().values[first].name))};
}

std::optional<Finding> find_textbook_softmax(const Trial& trial) {
  const auto has = [&](std::initializer_list<std::string_view> operators) {
    return std::ranges::any_of(trial.region().graph.nodes, [&](const Node& node) { return node.is_any_of(operators); });
  };
  const auto port = trial.evidence().port.values<double>();
  if (std::ranges::all_of(port, [](double x) { return std::isfinite(x); })) return std::nullopt;
  const Format format = trial.history().precision().base.stored_format(Format::f32);
  const auto explains = [&](TextbookSoftmax::Flaw flaw) {
    TextbookSoftmax context(flaw, format);
    const Array values = trial.run_in(context);
    // Where the candidate loses nothing, its own rounding must not count as a likeness.
    return values && std::ranges::any_of(values.values<double>(), [](double x) { return !std::isfinite(x); }) &&
           loses_the_same_values(trial, values);
  };
  if (has({"LogSoftmax"}) && explains(TextbookSoftmax::Flaw::logarithm_taken_last)) {
    return Finding{"underflow",
                   fmt::format("The logarithm of a softmax that underflows {} loses the same values as the "
                               "port. Subtract the logarithm of the sum instead.",
                               name_of(format))};
  }
  if (has({"Softmax", "LogSoftmax", "Attention"}) && explains(TextbookSoftmax::Flaw::maximum_not_subtracted)) {
    return Finding{"overflow", fmt::format("A softmax whose powers leave the range of {} loses the same values as the "
                                           "port. Subtract each row's maximum first.",
                                           name_of(format))};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Finding> find_range_loss(const Trial& trial) {
  const auto overflow = find_overflowing_value(trial);
  return overflow ? overflow : find_textbook_softmax(trial);
}

}  // namespace ulpscope
