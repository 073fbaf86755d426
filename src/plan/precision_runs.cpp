#include "plan/precision_runs.h"

#include <algorithm>
#include <cmath>

#include "graph/emulation.h"
#include "graph/evaluator.h"
#include "graph/factors.h"
#include "graph/operator.h"
#include "noise/value_traits.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

double largest_of(const Array& array, bool may_be_masked) {
  const Array wide = array.as(Element::f64);
  double largest = 0;
  for (const double x : wide.values<double>()) {
    if (std::isfinite(x) && !(may_be_masked && x < policy::kMaskLevel)) largest = std::max(largest, std::abs(x));
  }
  return largest;
}

// Returns the relative RMS error. Whole numbers, such as indices, are right or wrong, so for them it returns the
// fraction that differ.
double relative_error(const Array& exact, const Array& values) {
  if (exact.shape() != values.shape()) return kInfinity;
  double errors = 0;
  double size = 0;
  for (int64_t i = 0; i < exact.size(); ++i) {
    const double x = exact.at(i);
    const double y = values.at(i);
    if (!std::isfinite(x)) {
      if (std::isfinite(y)) return kInfinity;
    } else if (exact.is_float()) {
      errors += (y - x) * (y - x);
      size += x * x;
    } else {
      errors += x == y ? 0 : 1;
      ++size;
    }
  }
  if (errors == 0 || !std::isfinite(errors)) return errors == 0 ? 0 : kInfinity;
  return exact.is_float() ? std::sqrt(errors / size) : errors / size;
}

}  // namespace

class PrecisionRuns::Recording : public Emulation {
 public:
  explicit Recording(PrecisionRuns& runs) : Emulation(runs.graph_, Precision::f64()), runs_(runs) {}

  std::vector<Array> evaluate(const Node& node, std::span<const Array> inputs) override {
    std::vector<Array> results = Emulation::evaluate(node, inputs);
    NodeFacts& facts = runs_.facts_[&node - runs_.graph_.nodes.data()];
    const auto see = [&](ValueId id, const Array& array) {
      if (id != kNoValue && array && array.is_float())
        facts.largest = std::max(facts.largest, largest_of(array, runs_.is_mask_[id]));
    };
    for (size_t i = 0; i < inputs.size(); ++i) see(node.inputs[i], inputs[i]);
    for (size_t i = 0; i < results.size(); ++i) {
      see(node.outputs[i], results[i]);
      if (!results[i] || !results[i].is_float()) continue;
      facts.computes_floats = true;
      const bool multiplies = node.is(Family::product) && inputs.size() > 1 && inputs[0].rank() > 0;
      const int64_t terms = multiplies ? terms_of_product(node, inputs[0].shape(), inputs[1].shape()) : 1;
      facts.work += static_cast<double>(results[i].size() * terms);
    }
    return results;
  }

 private:
  PrecisionRuns& runs_;
};

PrecisionRuns::PrecisionRuns(const GraphModel& model, std::span<const Tensor> inputs)
    : graph_(model.graph()), inputs_(model.bind(inputs)), facts_(graph_.nodes.size()) {
  for (const ValueTraits& traits : value_traits(graph_, inputs_)) is_mask_.push_back(traits.may_be_masked);
  Recording recording(*this);
  exact_ = outputs(recording);
}

std::vector<Array> PrecisionRuns::outputs(Context& context) const {
  const std::vector<Array> known = with_inputs_admitted(graph_, inputs_, context);
  std::vector<Array> results(graph_.outputs.size());
  evaluate(graph_, known, graph_.outputs, context, [&](ValueId id, Array& value) {
    for (size_t i = 0; i < results.size(); ++i) {
      if (graph_.outputs[i] == id) results[i] = value;
    }
  });
  return results;
}

PrecisionRuns::Outcome PrecisionRuns::run(const Precision& precision) const {
  Emulation emulation(graph_, precision);
  emulation.watch_ranges();
  const std::vector<Array> results = outputs(emulation);
  Outcome run;
  for (size_t i = 0; i < results.size(); ++i) run.error = std::max(run.error, relative_error(exact_[i], results[i]));
  const auto overflows = [&](ValueId id) {
    if (id == kNoValue || is_mask_[id]) return false;
    const StageLosses& losses = emulation.losses(id);
    return losses.operands.overflow + losses.sums.overflow + losses.stored.overflow > 0;
  };
  const auto first = std::ranges::find_if(
      graph_.nodes, [&](const Node& node) { return std::ranges::any_of(node.outputs, overflows); });
  run.overflow = first == graph_.nodes.end() ? nullptr : &*first;
  return run;
}

}  // namespace ulpscope
