#include "check/converted/quantised_weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "graph/context.h"
#include "measure/statistics.h"
#include "noise/grid.h"
#include "numeric/rounding.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// The model's weight, the scale, their quotient and the real value may each have been rounded once.
constexpr double kRoundingsOfALevel = 4;

// How well the codes that share one scale fit the model's weights.
struct ScaleGroup {
  int64_t count = 0;
  int64_t misplaced = 0;
  // The factors on the scale, and the additions to the zero point, that rounding to nearest would have needed to give
  // every code of the group. Each interval is empty if there is none.
  Interval gains{0, kInfinity};
  Interval shifts{-kInfinity, kInfinity};

  // Both arguments are in steps from the zero point. `nearest` is the interval of values that round to the weight's
  // code.
  void add(double weight, Interval nearest) {
    ++count;
    shifts = {std::max(shifts.low, weight - nearest.high), std::min(shifts.high, weight - nearest.low)};
    if (weight == 0) return;
    const auto [low, high] = std::minmax({nearest.low / weight, nearest.high / weight});
    gains = {std::max(gains.low, low), std::min(gains.high, high)};
  }
  bool has_wrong_zero_point() const { return std::ceil(shifts.low) <= shifts.high; }
  bool has_wrong_scale() const { return gains.low <= gains.high; }
};

struct LevelFit {
  std::vector<ScaleGroup> groups;
  int64_t misplaced = 0;
  // The weights that lie more than a step beyond the outermost code.
  int64_t clipped = 0;
};

// Returns, for each element, the index of its scale.
Array scale_indices(const QuantisedWeight& weight) {
  Array indices(Element::f64, Format::f64, weight.scale.shape());
  std::iota(indices.writable<double>().begin(), indices.writable<double>().end(), 0.0);
  Array ones(Element::f64, Format::f64, weight.codes.shape());
  std::ranges::fill(ones.writable<double>(), 1);
  return Context().apply("DequantizeLinear", {ones, indices}, weight.layout);
}

double slack_of(const Tensor& port) { return kRoundingsOfALevel * Grid::of(port.format()).roundoff(); }

LevelFit fit_levels(const QuantisedWeight& weight, const Tensor& port_values, const Array& model) {
  const Array port = Array::from(port_values);
  const Array codes = Array::from(weight.codes).as(Element::f64);
  const Array indices = scale_indices(weight);
  const std::vector<double> scales = weight.scale.values();
  // A quantiser may leave out the ends of the format's range, so the codes themselves say where it saturates.
  const auto [least, most] = std::ranges::minmax(codes.values<double>());
  const double slack = slack_of(port_values);
  // A subnormal weight or scale is rounded by a fixed amount, which the code multiplies.
  const double subnormal_slack = kRoundingsOfALevel * ulp(0, port_values.format()) / 2;
  // Nothing saturates in 32 bits.
  const bool saturates = info(weight.codes.format()).bits < 32;
  const bool has_even_steps = !is_float(weight.codes.format());
  LevelFit fit{.groups = std::vector<ScaleGroup>(scales.size())};
  for (int64_t i = 0; i < codes.size(); ++i) {
    const auto index = static_cast<size_t>(indices.at(i));
    ScaleGroup& group = fit.groups[index];
    const double level = port.at(i) / scales[index];
    const double exact = model.at(i) / scales[index];
    if (!std::isfinite(level - exact)) {
      // A scale may have vanished along with its weights.
      fit.clipped += std::abs(port.at(i) - model.at(i)) > most * subnormal_slack ? 1 : 0;
      continue;
    }
    const double code = codes.at(i);
    const double half = (has_even_steps ? 1 : ulp(code, weight.codes.format())) / 2 +
                        (1 + std::abs(level)) * (slack + subnormal_slack / std::abs(scales[index]));
    const Interval nearest{saturates && code == least ? -kInfinity : level - half,
                           saturates && code == most ? kInfinity : level + half};
    group.add(exact, nearest);
    if (exact < nearest.low || exact > nearest.high) {
      ++group.misplaced;
      ++fit.misplaced;
    } else if (std::abs(exact - level) > 2 * half) {
      ++fit.clipped;
    }
  }
  return fit;
}

// Returns a cause if one wrong number for each group accounts for all misplaced codes.
std::optional<Finding> wrong_parameter(const LevelFit& fit) {
  std::vector<const ScaleGroup*> wrong;
  for (const ScaleGroup& group : fit.groups) {
    if (group.misplaced > 0) wrong.push_back(&group);
  }
  const auto all_have = [&](bool (ScaleGroup::*defect)() const) {
    return std::ranges::all_of(wrong, [&](const ScaleGroup* group) { return (group->*defect)(); });
  };
  const auto worst = std::ranges::max_element(wrong, {}, &ScaleGroup::misplaced);
  if (worst == wrong.end() || (*worst)->count < policy::kFewestCodes) return std::nullopt;
  const auto title = [&](std::string_view noun) {
    if (fit.groups.size() == 1) return fmt::format("The {}", noun);
    return fmt::format("{} of the {} {}s {} wrong. That at index {}", wrong.size(), fit.groups.size(), noun,
                       wrong.size() == 1 ? "is" : "are", *worst - fit.groups.data());
  };
  if (all_have(&ScaleGroup::has_wrong_zero_point)) {
    const Interval shifts = (*worst)->shifts;
    const double shift = shifts.low > 0 ? std::ceil(shifts.low) : std::floor(shifts.high);
    return Finding{"zero_point", fmt::format("{} is {:g} {} the one that the codes were made with.",
                                             title("zero point"), std::abs(shift), shift > 0 ? "above" : "below")};
  }
  if (!all_have(&ScaleGroup::has_wrong_scale)) return std::nullopt;
  const Interval gains = (*worst)->gains;
  return Finding{"quantiser_scale",
                 fmt::format("{} is {:.3g} times the one that the codes were made with.", title("scale"),
                             std::isfinite(gains.high) ? (gains.low + gains.high) / 2 : gains.low)};
}

// Returns the model's weight in the port's order, if it is the same tensor that the stage's statistics come from.
Array counterpart_in_port_order(const Tensor* model, const Tensor& port, const Statistics& statistics) {
  if (model == nullptr || model->size() != port.size() || !is_float(model->format())) return {};
  const auto is_it = [&](const Array& values) {
    const Statistics own = measure(values.to_tensor().reshaped(port.shape()), port);
    return own.max_error == statistics.max_error && own.unequal == statistics.unequal;
  };
  Array values = Array::from(*model);
  if (is_it(values)) return values;
  if (values.rank() == 2) values = Context(values.element()).apply("Transpose", {values});
  return is_it(values) ? values : Array();
}

void pass_as_quantised(const QuantisedWeight& weight, Stage& stage) {
  // A bias has the step of an accumulator, however small it is. Any other step is the quantiser's own choice.
  const bool is_bias = info(weight.codes.format()).bits >= 32;
  if (passes(stage.verdict()) || !(is_bias || stage.statistics->relative_rms <= policy::kGrossError)) return;
  stage.evidence = {.agreement = Agreement::rounding};
  stage.next_step.clear();
  stage.notes = {"It is the model's weight, quantised to the nearest of the levels that the port declares."};
}

void hold_to_declared_levels(const QuantisedWeight& weight, const Tensor& port, const Tensor* model, Stage& stage) {
  if (!stage.statistics || stage.statistics->unequal == 0 || stage.statistics->non_finite_mismatches > 0) return;
  const Statistics& statistics = *stage.statistics;
  const Array original = counterpart_in_port_order(model, port, statistics);
  if (!original) {
    // The weight was folded or cut on its way into the reference, so only its largest error is known.
    const auto largest = [](const Tensor& tensor) {
      return std::abs(std::ranges::max(tensor.values(), {}, [](double x) { return std::abs(x); }));
    };
    const bool has_one_step = weight.scale.size() == 1 || info(weight.codes.format()).bits >= 32;
    if (has_one_step && statistics.max_error <= largest(weight.scale) / 2 + slack_of(port) * largest(port)) {
      pass_as_quantised(weight, stage);
    }
    return;
  }
  const LevelFit fit = fit_levels(weight, port, original);
  if (fit.misplaced == 0 && fit.clipped == 0) return pass_as_quantised(weight, stage);
  if (const std::optional<Finding> cause = wrong_parameter(fit)) {
    stage.evidence.add(Fault::weight);
    stage.causes.push_back(*cause);
    stage.notes.clear();
    stage.next_step.clear();
  } else if (fit.misplaced > 0 && passes(stage.verdict())) {
    stage.notes = {
        fmt::format("{} of its codes are not the nearest of the levels that the port declares.", fit.misplaced)};
    stage.doubt(Doubt::weight, "If this weight is known to be right, --ignore with its name takes it on trust.");
  }
}

std::map<std::string, Tensor> weights_by_name(const Bound<GraphModel>& reference) {
  const Graph& graph = reference.model->graph();
  std::map<std::string, Tensor> weights;
  for (const Value& value : graph.values) {
    if (value.constant && !value.temporary) weights.emplace(value.name, *value.constant);
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (graph.inputs[i].info.fallback) weights.emplace(graph.inputs[i].info.name, reference.inputs[i]);
  }
  return weights;
}

// Quantisers add a suffix to a weight's name, as in "w_quantized" and "w_Q4". Short and uniform tensors pair by no
// other means.
std::string name_for_pairing(const std::string& name, int64_t size, const std::map<std::string, Tensor>& model,
                             const PairingOptions& options) {
  const auto stem = model.find(name.substr(0, name.rfind('_')));
  const bool is_users =
      std::ranges::any_of(options.map, [&](const MapLine& line) { return line.translate(name).has_value(); }) ||
      std::ranges::any_of(options.ignore, [&](const std::string& glob) { return glob_matches(glob, name); });
  return is_users || model.contains(name) || stem == model.end() || stem->second.size() != size ? name : stem->first;
}

}  // namespace

QuantisedWeightFindings take_quantised_weights(Bound<GraphModel>& reference, const SmoothTwin& twin,
                                               const PairingOptions& options) {
  const std::map<std::string, Tensor> originals = weights_by_name(reference);
  QuantisedWeightFindings result{.findings = {.map = options.map}};
  std::map<std::string, const QuantisedWeight*> offered;
  Trace trace{.ordered = true};
  for (const QuantisedWeight& weight : twin.weights) {
    const Value& value = twin.graph.values[weight.id];
    const std::string name = name_for_pairing(value.name, weight.codes.size(), originals, options);
    if (weight.has_scale && offered.emplace(name, &weight).second) {
      trace.entries.push_back({name, value.constant.value_or(Tensor())});
    } else {
      result.unplaced.insert(weight.id);
    }
  }
  if (trace.entries.empty()) return result;

  Graph graph = reference.model->graph();
  std::vector<Tensor> inputs = reference.inputs;
  try {
    result.findings = substitute_weights(graph, inputs, trace, options);
  } catch (const Error&) {
    // No weight pairs. That is a mistake of the user's with --weights, but here it only limits what can be said.
    for (const auto& [name, weight] : offered) result.unplaced.insert(weight->id);
    return result;
  }
  reference = {reference.name, std::make_shared<GraphModel>(std::move(graph)), std::move(inputs)};
  for (const std::string& name : std::exchange(result.findings.unpaired, {})) {
    if (offered.contains(name)) result.unplaced.insert(offered[name]->id);
  }
  for (Stage& stage : result.findings.stages) {
    if (!offered.contains(stage.port_name)) continue;
    const QuantisedWeight& weight = *offered[stage.port_name];
    const Value& value = twin.graph.values[weight.id];
    const auto original = originals.find(stage.name);
    hold_to_declared_levels(weight, value.constant.value_or(Tensor()),
                            original == originals.end() ? nullptr : &original->second, stage);
    stage.port_name = value.name;
    const int64_t scales = weight.scale.size();
    stage.notes.push_back(fmt::format("The port stores it as {} with {} scale{}.", name_of(weight.codes.format()),
                                      scales, scales == 1 ? "" : "s"));
  }
  return result;
}

}  // namespace ulpscope
