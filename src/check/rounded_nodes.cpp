// The exact run of a node works out, step by step, what noise each of its roundings brings. Each copy then takes the
// same steps and draws that noise. Only a composite operator has more than one step.

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/error.h"
#include "check/copies.h"
#include "check/operator_noise.h"
#include "graph/operator.h"

namespace ulpscope {
namespace {

constexpr size_t kBiasOperand = 2;

struct StepPlan {
  Element working = Element::f64;
  // For the two factors of a product, and its bias.
  std::array<std::optional<Grid>, 3> operand_grids;
  OperatorNoise noise;
  // Unset if the step rounds nothing.
  std::optional<Grid> result_grid;
};

class Planner : public Context {
 public:
  explicit Planner(const NodeRun& run) : run_(run) {}

  std::vector<Array> evaluate(const Node& step, std::span<const Array> inputs) override {
    if (step.op->role == Role::composite) return evaluate_node(step, inputs, *this);
    std::vector<Array> results = Context().evaluate(step, inputs);
    const bool rounds = (step.op->role == Role::arithmetic || &step == &run_.node) && results[0].is_float();
    plans.push_back(rounds ? plan(step, inputs, results[0]) : StepPlan());
    return results;
  }

  std::vector<StepPlan> plans;

 private:
  StepPlan plan(const Node& step, std::span<const Array> inputs, const Array& result) const {
    const NodeRounding& rounding = run_.rounding;
    Grid grid = rounding.stored_grid(result.declared());
    // A cast that the model spells out is one that a port may make, whatever else it stores.
    if (step.is_any_of({"Cast", "CastLike"})) grid = coarser(grid, Grid::of(result.declared()));
    StepPlan plan{.working = grid.element(), .result_grid = grid};
    Roundoffs roundoffs = rounding.roundoffs(step, result.declared());
    roundoffs.is_coarse_throughout = grid.is_coarse() && run_.has_noisy_operands();
    for (size_t i = 0; is_product(step) && i < std::min(inputs.size(), kBiasOperand); ++i) {
      plan.operand_grids[i] = rounding.operand_grid(inputs[i]);
      if (plan.operand_grids[i] && plan.operand_grids[i]->is_coarse()) plan.working = Element::f32;
    }
    // A port may store the product before it adds the bias. Where the two cancel, that errs as a rounded bias would.
    if (is_product(step) && inputs.size() > kBiasOperand && inputs[kBiasOperand] &&
        holds_exactly(rounding.stored_format(result.declared()), inputs[kBiasOperand])) {
      plan.operand_grids[kBiasOperand] = grid;
    }
    plan.noise = operator_noise({step, inputs, result, roundoffs});
    return plan;
  }

  const NodeRun& run_;
};

class NoisyCopy : public Context {
 public:
  NoisyCopy(std::span<const StepPlan> plans, Element working, Seed seed)
      : Context(working), plans_(plans), seed_(seed) {}

  std::vector<Array> evaluate(const Node& step, std::span<const Array> inputs) override {
    if (step.op->role == Role::composite) return evaluate_node(step, inputs, *this);
    require(taken_ < plans_.size(), "a noisy copy took more steps than the exact one.");
    const StepPlan& plan = plans_[taken_];
    const Seed seed = seed_.then(taken_++);

    std::vector<Array> operands(inputs.begin(), inputs.end());
    for (size_t i = 0; i < plan.operand_grids.size(); ++i) {
      if (const auto& grid = plan.operand_grids[i]) operands[i] = jittered(operands[i], *grid, seed.then(0).then(i));
    }
    std::vector<Array> results = Context(plan.result_grid ? plan.working : working()).evaluate(step, operands);
    for (size_t i = 0; plan.result_grid && i < results.size(); ++i) {
      Array& result = results[i];
      if (!result || !result.is_float()) continue;
      if (i == 0 && std::ssize(plan.noise.sigma) == result.size()) {
        result = unshared(std::move(result), plan.result_grid->element());
        plan.noise.add_to(result, seed.then(1));
      }
      result = jittered(std::move(result), *plan.result_grid, seed.then(2).then(i));
    }
    return results;
  }

 private:
  std::span<const StepPlan> plans_;
  Seed seed_;
  size_t taken_ = 0;
};

// Arithmetic on sizes and masks is often exact, and a size must then stay so.
bool is_exact_in_every_port(const NodeRun& run, std::span<const StepPlan> plans, std::span<const Array> results) {
  const auto is_held = [&](const Array& result) {
    return !result || holds_exactly(run.rounding.stored_format(result.declared()), result);
  };
  return !run.has_noisy_operands() && !run.rounding.is_data() && plans.size() == 1 && plans[0].noise.empty() &&
         std::ranges::all_of(results, is_held);
}

}  // namespace

std::vector<Ensemble> run_rounded(const NodeRun& run) {
  Planner planner(run);
  std::vector<Array> exact = planner.evaluate(run.node, run.exact_operands());
  const std::vector<StepPlan>& plans = planner.plans;
  if (is_exact_in_every_port(run, plans, exact)) return without_noise(std::move(exact));
  const bool is_coarse = std::ranges::all_of(
      plans, [](const StepPlan& plan) { return !plan.result_grid || plan.working == Element::f32; });
  const Element working = is_coarse ? Element::f32 : Element::f64;
  return run.for_each_copy(std::move(exact), working, [&](int copy, const std::vector<Array>& operands) {
    return NoisyCopy(plans, working, run.seed.then(copy)).evaluate(run.node, operands);
  });
}

}  // namespace ulpscope
