#include "explain/causes/trial.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "explain/causes/rounded_variance.h"
#include "graph/emulation.h"
#include "graph/evaluator.h"
#include "noise/walk.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

class RegionWalk : public Walk {
 public:
  using Walk::Walk;
  Ensemble result;

 protected:
  void observe(ValueId /*id*/, Ensemble& value) override { result = value; }
};

bool has_infinity(const Array& values) {
  const Array wide = values.as(Element::f64);
  return std::ranges::any_of(wide.values<double>(), [](double x) { return std::isinf(x); });
}

}  // namespace

Trial::Trial(History& history, const Subgraph& region, const MeasuredStage& measured, const Grid& grid)
    : history_(history),
      stage_(region.sources[region.graph.outputs[0]]),
      measured_(measured),
      grid_(grid),
      exact_(measured.spread.exact_array()),
      region_(region) {}

Trial Trial::within(const ErrorScope& scope) const {
  Trial confined = *this;
  confined.scope_ = &scope;
  return confined;
}

// Variants are proposed from a node's operator and neighbours, so some do not fit its shapes. Such a failure is
// expected.
Array Trial::evaluate(const Subgraph& region) const try {
  const Array values = history_.evaluate(region, grid_.element());
  if (values.shape() != exact_.shape()) return {};
  if (scope_ == nullptr) return Array::encoded(values.to_tensor(), Element::f64);
  Array confined = unshared(exact_, Element::f64);
  for (int64_t i = 0; i < confined.size(); ++i) {
    if (scope_->contains(i)) confined.set(i, values.at(i));
  }
  return confined;
} catch (const Error&) {
  return {};
}

Array Trial::emulate(const Precision& precision, ValueId* first_overflow) const try {
  Emulation emulation(region_.graph, precision);
  return run_in(emulation, first_overflow);
} catch (const Error&) {
  return {};
}

Array Trial::run_in(Context& context, ValueId* first_overflow) const try {
  std::vector<ValueId> wanted = region_.graph.outputs;
  for (const Node& node : region_.graph.nodes) {
    const ValueId id = node.outputs[0];
    if (first_overflow != nullptr && id != kNoValue && history_.is_data(region_.sources[id])) wanted.push_back(id);
  }
  const std::vector<Array> known = with_inputs_admitted(region_.graph, history_.inputs_of(region_), context);
  Array result;
  const Branch branch = history_.branch_in(region_);
  BranchContext on_branch(context, branch);
  ulpscope::evaluate(region_.graph, known, wanted, on_branch, [&](ValueId id, Array& value) {
    if (id == region_.graph.outputs[0]) result = value;
    const ValueId source = region_.sources[id];
    const bool is_watched =
        first_overflow != nullptr && *first_overflow == kNoValue && !history_.traits()[source].may_be_masked;
    if (is_watched && has_infinity(value)) *first_overflow = source;
  });
  return result.shape() == exact_.shape() ? result.as(Element::f64) : Array();
} catch (const Error&) {
  return {};
}

bool Trial::supports(const Fit& fit, const Array& from, const Array& to) const {
  // The floor of the standard error is tried first, since it costs nothing.
  if (fit.fraction <= policy::kLeastVariantFraction || fit.fraction * fit.distance <= policy::kSignificance)
    return false;
  if (fit.distance < policy::kFaintestVariant * std::sqrt(static_cast<double>(fit.count))) return false;
  return fit.fraction > policy::kSignificance * fraction_error(measured_.spread, from, to);
}

bool Trial::is_reproduced_by(const Array& values) const {
  if (!values) return false;
  const Fit found = fit(exact_, values);
  return supports(found, exact_, values) && found.after < policy::kMostLeftByEmulation * found.before;
}

bool Trial::is_vetoed(const Fit& fit, const Array& to) const {
  const double chance = policy::kSignificance * fraction_error(measured_.spread, exact_, to);
  const auto moves_as_far = [&](const Array& rounded) {
    if (!rounded) return false;
    const double own_fraction = ulpscope::fit(measured_.spread, rounded, exact_, to).fraction;
    return fit.fraction - own_fraction <= std::max(chance, (1 - own_fraction) / 2);
  };
  if (moves_as_far(emulate(history_.precision()))) return true;
  // Variants may be evaluated in f32, and that alone erases the scores under a mask of -1e9.
  Context plain(grid_.element());
  if (moves_as_far(run_in(plain))) return true;
  if (std::ranges::none_of(region_.graph.nodes, RoundedVariance::applies_to)) return false;
  RoundedVariance context(history_.precision().base.stored_format(Format::f32));
  return moves_as_far(run_in(context));
}

Array Trial::port_less(const Array& values) const {
  Array moved = unshared(measured_.port, Element::f64);
  const auto port = moved.writable<double>();
  const auto other = values.values<double>();
  const auto exact = exact_.values<double>();
  const Spread& spread = measured_.spread;
  for (size_t i = 0; i < port.size(); ++i) {
    port[i] = spread.spells_mask(port[i]) && spread.spells_mask(other[i]) ? exact[i] : exact[i] + (port[i] - other[i]);
  }
  return moved;
}

SizeTest Trial::test_against(const Array& values) const { return test_size(measured_.spread, port_less(values)); }

std::optional<SizeTest> Trial::test_by_walking(const Subgraph& region, const Precision& precision,
                                               Format positions) const try {
  std::vector<ValueTraits> traits;
  for (const ValueId source : region.sources) {
    traits.push_back(
        source == kNoValue
            ? ValueTraits{.is_data = true, .twin = static_cast<ValueId>(history_.traits().size() + traits.size())}
            : history_.traits()[source]);
    traits.back().position_format = positions;
  }
  Branch branch = history_.branch_in(region);
  RegionWalk walk(region.graph, traits, precision, branch);
  std::vector<Ensemble> known(traits.size());
  for (const GraphInput& input : region.graph.inputs) {
    const ValueId source = region.sources[input.value];
    const auto anchor = history_.anchored(source);
    known[input.value] = anchor ? *anchor : walk.stored(input.value, history_.value(source));
  }
  walk.run(known, region.graph.outputs);
  const Spread spread(walk.result, grid_, history_.traits()[stage_].may_be_masked);
  return test_size(spread, measured_.port);
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace ulpscope
