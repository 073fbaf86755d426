#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/parallel.h"
#include "graph/operator.h"
#include "noise/copies.h"
#include "noise/noise_kernels.h"
#include "noise/noise_terms.h"
#include "noise/ranking.h"

namespace ulpscope {
namespace {

// A threshold this many deviations away may be crossed by a real port, although none of the copies crosses it.
constexpr double kReach = 8;

// f32 if that is what every copy of the operands is held in.
Element working_element(const NodeRun& run) {
  Element working = Element::f64;
  for (const Ensemble& operand : run.operands) {
    if (!operand.is_noisy() || !operand.exact.is_float()) continue;
    working = operand.pending ? operand.pending->grid.element() : operand.copies.front().element();
    if (working == Element::f64) break;
  }
  return working;
}

std::vector<Ensemble> run_plainly(const NodeRun& run, std::vector<Array> exact) {
  const Element working = working_element(run);
  return run.for_each_copy(std::move(exact), working, [&](int, const std::vector<Array>& operands) {
    return Context(working).evaluate(run.node, operands);
  });
}

// The only floating-point operand, if its jitter is pending and all the indices are certain.
const Ensemble* sole_pending_operand(const NodeRun& run) {
  const Ensemble* found = nullptr;
  for (const Ensemble& operand : run.operands) {
    if (!operand || (!operand.exact.is_float() && !operand.is_noisy())) continue;
    if (found != nullptr || !operand.pending) return nullptr;
    found = &operand;
  }
  return found;
}

std::vector<Ensemble> run_movement(const NodeRun& run, std::vector<Array> exact) {
  const Ensemble* source = sole_pending_operand(run);
  if (source == nullptr) return run_plainly(run, std::move(exact));
  std::vector<Array> sigmas;
  if (source->pending->sigma) {
    std::vector<Array> operands = run.exact_operands();
    operands[source - run.operands.data()] = source->pending->sigma;
    sigmas = Context(Element::f32).evaluate(run.node, operands);
  }
  std::vector<Ensemble> results = without_noise(std::move(exact));
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i] || !results[i].exact.is_float()) continue;
    results[i].pending = source->pending;
    if (!sigmas.empty()) results[i].pending->sigma = sigmas[i].as(Element::f32);
  }
  return results;
}

// Where the exact input is clamped but within reach of the kink, every copy may be clamped too, and show no deviation
// at all. Such copies move off the bound by their input's deviation instead.
std::vector<Ensemble> run_clamp(const NodeRun& run, std::vector<Array> exact) {
  const Ensemble input = run.operands[0] = run.operands[0].settled();
  std::vector<Ensemble> results = run_plainly(run, std::move(exact));
  Ensemble& output = results[0];
  const Array held[] = {input.exact.as(Element::f64), output.exact.as(Element::f64), input.variance()};
  const auto x = held[0].values<double>();
  const auto y = held[1].values<double>();
  const auto variance = held[2].values<double>();
  std::vector<int64_t> near;
  for (size_t i = 0; i < x.size(); ++i) {
    const double gap = y[i] - x[i];
    if (gap != 0 && gap * gap < kReach * kReach * variance[i]) near.push_back(static_cast<int64_t>(i));
  }
  parallel_for_each(kCopies, [&](int64_t copy) {
    const Element element = output.copies[copy].element();
    Array& result = output.copies[copy] = unshared(std::move(output.copies[copy]), element);
    for (const int64_t i : near) result.set(i, y[i] + std::copysign(input.copies[copy].at(i) - x[i], y[i] - x[i]));
  });
  return results;
}

Array stretched(const Array& exact, const Array& copy) {
  Array result = unshared(copy, Element::f64);
  const Array wide = exact.as(Element::f64);
  const auto centre = wide.values<double>();
  const auto values = result.writable<double>();
  for (size_t i = 0; i < values.size(); ++i) {
    const double deviation = values[i] - centre[i];
    if (std::isfinite(deviation)) values[i] = centre[i] + kReach * deviation;
  }
  return result;
}

bool shuffles_ties(const NodeRun& run) {
  return run.rounding.is_data() && leaves_ties_open(run.node, true) && run.operands[0].exact.is_float();
}

// The order in which a copy meets the scores, and so prefers equal ones. Each odd copy reverses the one before it, so
// that a tie of two surely goes both ways.
Array order_of_preference(int64_t length, Seed seed, int copy) {
  std::vector<int64_t> order(length);
  std::iota(order.begin(), order.end(), 0);
  const Seed own = seed.then(kCopies + copy / 2);
  for (int64_t i = 1; i < length; ++i) std::swap(order[i], order[own.then(i).bits() % (i + 1)]);
  if (copy % 2 == 1) std::ranges::reverse(order);
  return Array::of(Format::i64, {length}, order);
}

// The indices that one copy gets from an ArgMax, an ArgMin or a TopK.
Array ranked_indices(const NodeRun& run, int copy, std::vector<Array> operands) {
  Context context;
  Node node = run.node;
  if (node.is("TopK")) node.outputs = {0, 0};
  if (!shuffles_ties(run)) return context.evaluate(node, operands).back();
  const int64_t axis = ranked_axis(node, operands[0]);
  const Array order = order_of_preference(operands[0].shape()[axis], run.seed, copy);
  operands[0] = context.apply("Gather", {operands[0], order}, {{"axis", axis}});
  return context.apply("Gather", {order, context.evaluate(node, operands).back()});
}

// Each copy decides on an exaggerated deviation, so that some copy takes every turn that a real port might.
std::vector<Ensemble> run_decision(const NodeRun& run, std::vector<Array> exact) {
  const bool ranks = run.node.is(Family::ranking);
  // Jitter keeps equal values equal, but a port may have computed them a step apart.
  std::vector<float> tie_breaks;
  const Array& scores = run.operands[0].exact;
  if (ranks && scores.is_float() && run.has_noisy_operands()) {
    const Grid grid = run.rounding.stored_grid(scores.declared());
    tie_breaks = tabulate(scores.size(), [&](int64_t i) { return grid.step(scores.at(i)) / 4; });
  }
  return run.for_each_copy(std::move(exact), Element::f64, [&](int copy, std::vector<Array> operands) {
    const Array plain = operands[0];
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i] && operands[i].is_float()) operands[i] = stretched(run.operands[i].exact, operands[i]);
    }
    if (!tie_breaks.empty()) add_noise(operands[0], tie_breaks, run.seed.then(copy));
    Context context;
    if (!ranks) return context.evaluate(run.node, operands);
    const Array indices = ranked_indices(run, copy, std::move(operands));
    if (!run.node.is("TopK")) return std::vector{indices};
    // The values are those of the copy itself.
    const int64_t axis = ranked_axis(run.node, plain);
    return std::vector{context.apply("GatherElements", {plain, indices}, {{"axis", axis}}), indices};
  });
}

// Every port has the same scores, and so the same values. Only the indices of equal ones can differ.
std::vector<Ensemble> run_exact_ranking(const NodeRun& run, std::vector<Array> exact) {
  std::vector<Ensemble> results = run_decision(run, std::move(exact));
  if (run.node.is("TopK")) results[0].copies.clear();
  return results;
}

}  // namespace

std::vector<Ensemble> run_unrounded(const NodeRun& run, Role role) {
  std::vector<Array> exact = Context().evaluate(run.node, run.exact_operands());
  if (!run.has_noisy_operands() && shuffles_ties(run)) return run_exact_ranking(run, std::move(exact));
  if (!run.has_noisy_operands() || run.node.is(Family::extent)) return without_noise(std::move(exact));
  if (role == Role::movement) return run_movement(run, std::move(exact));
  if (role == Role::decision) return run_decision(run, std::move(exact));
  const Ensemble& input = run.operands[0];
  const bool clamps = run.node.is(Family::clamp) && input.is_noisy() && input.exact.is_float() &&
                      input.exact.shape() == exact[0].shape();
  return clamps ? run_clamp(run, std::move(exact)) : run_plainly(run, std::move(exact));
}

}  // namespace ulpscope
