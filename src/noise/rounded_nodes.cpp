// The exact run of a node works out, step by step, what noise each of its roundings brings. Each copy then takes the
// same steps and draws that noise. Only a composite operator has more than one step.

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "graph/operator.h"
#include "noise/copies.h"
#include "noise/operator_noise.h"
#include "noise/wide_product.h"

namespace ulpscope {
namespace {

constexpr size_t kBiasOperand = 2;
constexpr uint64_t kSeedsInPart = 2 * uint64_t{kCopies};

struct StepPlan {
  Element working = Element::f64;
  // These are the conversions of a product's two factors and of its bias.
  std::array<std::vector<Conversion>, 3> conversions;
  OperatorNoise noise;
  // This is unset if the step rounds nothing.
  std::optional<Grid> result_grid;
  // Whether a result of 1 stays so. Where a model compares a quotient, a value over itself must be 1.
  bool keeps_ones = false;
  // The parts of a node round to the same grids, but each draws noise of its own.
  uint64_t part = 0;

  // converted() and stored() both take the seed of this step in one copy.
  Array converted(size_t index, Array operand, Seed seed) const {
    seed = seed.then(0);
    for (const Conversion& conversion : conversions[index]) operand = conversion.of(operand, seed = seed.then(index));
    return operand;
  }

  Array stored(size_t index, Array result, Seed seed) const {
    if (!result_grid || !result || !result.is_float()) return result;
    if (index == 0 && std::ssize(noise.sigma) == result.size()) {
      result = unshared(std::move(result), result_grid->element());
      noise.add_to(result, seed.then(1 + kSeedsInPart * part));
    }
    std::vector<int64_t> ones;
    for (int64_t i = 0; keeps_ones && i < result.size(); ++i) {
      if (result.at(i) == 1) ones.push_back(i);
    }
    result = jittered(std::move(result), *result_grid, seed.then(2).then(index));
    for (const int64_t i : ones) result.set(i, 1);
    return result;
  }
};

bool is_correctly_rounded(const Node& step, std::span<const Array> inputs) {
  // Kernels divide by multiplying with a rounded reciprocal, which is exact only for a power of two.
  if (step.is("Div")) return are_powers_of_two(inputs[1]);
  return step.op->noise == NoiseRule::correctly_rounded || step.is(Family::cast);
}

class NoisePlanner : public Context {
 public:
  explicit NoisePlanner(const NodeRun& run) : run_(run) {}

  bool may_cut() const override { return false; }

  std::vector<Array> evaluate(const Node& step, std::span<const Array> inputs) override {
    if (step.op->role == Role::composite) return evaluate_node(step, inputs, *this);
    std::vector<Array> results = run_.known_result ? std::vector{run_.known_result} : Context().evaluate(step, inputs);
    const bool rounds = (step.op->role == Role::arithmetic || &step == &run_.node) && results[0].is_float();
    plans.push_back(rounds ? plan(step, inputs, results[0]) : StepPlan());
    return results;
  }

  std::vector<StepPlan> plans;
  // The lineage that the node's products, and the conversions of their factors, add to its results.
  Lineage lineage;

 private:
  StepPlan plan(const Node& step, std::span<const Array> inputs, const Array& result) {
    const NodeRounding rounding = run_.rounding.for_step(step);
    Grid grid = rounding.stored_grid(result.declared());
    // A cast that the model spells out is one that a port may make, whatever else it stores.
    if (step.is(Family::cast)) grid = coarser(grid, Grid::of(result.declared()));
    StepPlan plan{.working = grid.element(), .result_grid = grid, .part = run_.part};
    Roundoffs roundoffs = rounding.roundoffs(step, result.declared());
    roundoffs.is_coarse_throughout = grid.is_coarse() && run_.has_noisy_operands();
    for (size_t i = 0; step.is(Family::product) && i < std::min(inputs.size(), kBiasOperand); ++i) {
      plan.conversions[i] = rounding.factor_conversions(step, i, inputs[i]);
      for (const Conversion& conversion : plan.conversions[i]) {
        if (conversion.quantiser || conversion.grid.is_coarse()) plan.working = Element::f32;
        lineage.add(conversion.lineage());
      }
    }
    if (step.is(Family::product)) lineage.add(rounding.lineage(step, result.declared()));
    // A port may store the product before it adds the bias. Where the two cancel, that errs as a rounded bias would.
    if (step.is(Family::product) && inputs.size() > kBiasOperand && inputs[kBiasOperand] &&
        holds_exactly(rounding.stored_format(result.declared()), inputs[kBiasOperand])) {
      plan.conversions[kBiasOperand] = {{.grid = grid}};
    }
    const NoiseSite site{step, inputs, result, roundoffs};
    const bool has_exact_terms =
        &step == &run_.node && !run_.has_noisy_operands() && plan.conversions[0].empty() && plan.conversions[1].empty();
    const bool is_exact_sum = has_exact_terms && sums_whole_numbers(site);
    plan.keeps_ones = step.is("Div") && rounding.is_compared();
    if (!is_exact_sum) plan.noise = operator_noise(site);
    // Arithmetic on sizes and masks is often exact, and a size must then stay so.
    plan.result_grid->is_exact_on_grid =
        is_exact_sum || is_correctly_rounded(step, inputs) || (!rounding.is_data() && plan.noise.empty());
    return plan;
  }

  const NodeRun& run_;
};

class NoisyCopy : public Context {
 public:
  NoisyCopy(std::span<const StepPlan> plans, Element working, Seed seed)
      : Context(working), plans_(plans), seed_(seed) {}

  bool may_cut() const override { return false; }

  std::vector<Array> evaluate(const Node& step, std::span<const Array> inputs) override {
    if (step.op->role == Role::composite) return evaluate_node(step, inputs, *this);
    require(taken_ < plans_.size(), "a noisy copy took more steps than the exact one.");
    const StepPlan& plan = plans_[taken_];
    const Seed seed = seed_.then(taken_++);

    std::vector<Array> operands(inputs.begin(), inputs.end());
    for (size_t i = 0; i < std::min(operands.size(), plan.conversions.size()); ++i) {
      operands[i] = plan.converted(i, operands[i], seed);
    }
    std::vector<Array> results = Context(plan.result_grid ? plan.working : working()).evaluate(step, operands);
    for (size_t i = 0; i < results.size(); ++i) results[i] = plan.stored(i, std::move(results[i]), seed);
    return results;
  }

 private:
  std::span<const StepPlan> plans_;
  Seed seed_;
  size_t taken_ = 0;
};

bool is_exact_in_every_port(const NodeRun& run, std::span<const StepPlan> plans, std::span<const Array> results) {
  const auto is_held = [&](const Array& result) {
    return !result || holds_exactly(run.rounding.stored_format(result.declared()), result);
  };
  const bool has_one_answer = plans.size() == 1 && (!plans[0].result_grid || plans[0].result_grid->is_exact_on_grid);
  return !run.has_noisy_operands() && has_one_answer && std::ranges::all_of(results, is_held);
}

// Returns no copies unless the node is a wide product whose weight is at most rounded.
std::vector<Array> wide_product_copies(const NodeRun& run, const StepPlan& plan, const Array& result) {
  const std::vector<Array> operands = run.exact_operands();
  if (!plan.result_grid || !is_wide_product(run.node, operands, result, plan.working)) return {};
  const Ensemble& weight = run.operands[1];
  const bool is_in_f64 = run.rounding.stored_format(result.declared()) == Format::f64;
  if (is_in_f64 || !weight.copies.empty() || (weight.pending && weight.pending->sigma)) return {};

  std::optional<Grid> grid;
  for (const Conversion& conversion : plan.conversions[1]) {
    if (conversion.quantiser) return {};
    grid = coarser(conversion.grid, grid.value_or(conversion.grid));
  }
  if (weight.pending) grid = coarser(weight.pending->grid, grid.value_or(weight.pending->grid));
  const auto operand_copy = [&](size_t index, int copy) {
    return plan.converted(index, run.operands[index].copy(copy), run.seed.then(copy));
  };
  const WideProduct product{run.node, operands,     result,
                            grid,     operand_copy, run.seed.then(kCopies + kSeedsInPart * run.part)};
  std::vector<Array> copies = product.copies(plan.result_grid->element());
  parallel_for_each(kCopies,
                    [&](int64_t copy) { copies[copy] = plan.stored(0, std::move(copies[copy]), run.seed.then(copy)); });
  return copies;
}

}  // namespace

std::vector<Ensemble> run_rounded(const NodeRun& run) {
  NoisePlanner planner(run);
  std::vector<Array> exact = planner.evaluate(run.node, run.exact_operands());
  const std::vector<StepPlan>& plans = planner.plans;
  if (is_exact_in_every_port(run, plans, exact)) return without_noise(std::move(exact));
  if (auto copies = plans.size() == 1 ? wide_product_copies(run, plans[0], exact[0]) : std::vector<Array>();
      !copies.empty()) {
    return {{.exact = exact[0], .copies = std::move(copies), .lineage = planner.lineage}};
  }

  const bool is_coarse = std::ranges::all_of(
      plans, [](const StepPlan& plan) { return !plan.result_grid || plan.working == Element::f32; });
  const Element working = is_coarse ? Element::f32 : Element::f64;
  auto results = run.for_each_copy(std::move(exact), working, [&](int copy, const std::vector<Array>& operands) {
    return NoisyCopy(plans, working, run.seed.then(copy)).evaluate(run.node, operands);
  });
  for (Ensemble& result : results) result.lineage = planner.lineage;
  return results;
}

}  // namespace ulpscope
