#include "check/converted/absorbed_clamps.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "numeric/special_values.h"
#include "pairing/graphs/likeness.h"

namespace ulpscope {
namespace {

// This gap lies halfway between that of equal tensors and that of unrelated ones.
constexpr double kSameOperandGap = 0.5;

// A clamp or a quantiser, with what it was given in one run.
struct RangeLimiter {
  ValueId result = kNoValue;
  Interval bounds;
  // The step between a quantiser's levels, or zero for a clamp.
  double step = 0;
  Fingerprint operand;
};

bool is_plain_clamp(const Node& node) { return node.is_any_of({"Relu", "Clip"}); }

std::vector<RangeLimiter> limiters_of(const Bound<GraphModel>& bound) {
  std::vector<RangeLimiter> found;
  const auto watch = [&](const Node& node, std::span<const Array> operands, const Array& result) {
    const bool quantises = node.is("QuantizeLinear");
    if ((!quantises && !is_plain_clamp(node)) || !operands[0].is_float() || result.size() == 0) return;
    const auto given = [&](size_t i, double fallback) {
      return i < operands.size() && operands[i] ? operands[i].at(0) : fallback;
    };
    const Interval bounds = quantises         ? quantiser_range(operands, result.declared())
                            : node.is("Relu") ? Interval{0, kInfinity}
                                              : Interval{given(1, -kInfinity), given(2, kInfinity)};
    found.push_back({node.outputs[0], bounds, quantises ? std::abs(given(1, 0)) : 0, Fingerprint(operands[0])});
  };
  with_context(bound.name, [&] { watched_run(bound.model->graph(), bound.model->bind(bound.inputs), watch); });
  return found;
}

// Zero is always a level, so a bound there is met exactly. Any other may lie up to a step inside the range.
bool enforces(const RangeLimiter& own, const RangeLimiter& clamp) {
  const auto slack = [&](double bound) { return bound == 0 ? 0 : own.step; };
  return own.operand.size == clamp.operand.size && own.bounds.low >= clamp.bounds.low - slack(clamp.bounds.low) &&
         own.bounds.high <= clamp.bounds.high + slack(clamp.bounds.high);
}

bool changes_operand(const RangeLimiter& own, const RangeLimiter& clamp) {
  return std::ranges::any_of(
      own.operand.values, [&](float x) { return x < clamp.bounds.low - own.step || x > clamp.bounds.high + own.step; });
}

}  // namespace

AbsorbedClamps find_absorbed_clamps(const Bound<GraphModel>& reference, const Bound<GraphModel>& port) {
  const Graph& model = reference.model->graph();
  if (std::ranges::none_of(model.nodes, is_plain_clamp)) return {};
  const std::vector<RangeLimiter> clamps = limiters_of(reference);
  const std::vector<RangeLimiter> limiters = limiters_of(port);
  std::multimap<double, std::pair<const RangeLimiter*, size_t>> by_gap;
  for (const RangeLimiter& own : limiters) {
    for (size_t i = 0; i < clamps.size(); ++i) {
      if (enforces(own, clamps[i])) by_gap.insert({gap_between(own.operand, clamps[i].operand), {&own, i}});
    }
  }
  AbsorbedClamps absorbed;
  std::vector<bool> is_claimed(clamps.size());
  for (const auto& [gap, candidate] : by_gap) {
    const auto [own, index] = candidate;
    const RangeLimiter& clamp = clamps[index];
    // After a defect, no values are alike. A quantiser that does the work of a clamp is then matched with a clamp that
    // is still unclaimed.
    const bool fits = gap < kSameOperandGap || (!is_claimed[index] && changes_operand(*own, clamp));
    if (!fits || absorbed.contains(own->result)) continue;
    is_claimed[index] = true;
    absorbed[own->result] = {clamp.bounds, model.values[clamp.result].name};
  }
  // The clamps that the port has kept took part only to claim their counterparts.
  for (const RangeLimiter& own : limiters) {
    if (own.step == 0) absorbed.erase(own.result);
  }
  return absorbed;
}

}  // namespace ulpscope
