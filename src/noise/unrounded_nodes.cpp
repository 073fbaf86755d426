#include <algorithm>
#include <cmath>
#include <utility>

#include "base/parallel.h"
#include "graph/operator.h"
#include "noise/copies.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// Returns f32 if the copies of all noisy floating-point operands are held in f32, and otherwise f64.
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
  // Jitter that depends on an element's index must be applied before the element moves.
  const auto stays = [&](const Array& result) {
    return result.bytes() == source->exact.bytes() && result.size() == source->exact.size();
  };
  if (source == nullptr || (source->pending->grid.may_hide_differences && !std::ranges::all_of(exact, stays)))
    return run_plainly(run, std::move(exact));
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

// Drops each element of `near` whose furthest crossing of the kink is within reach of the noise of the sum that it
// joins. The copies need not show such a crossing. If they did, they would all err in one direction, which a deep
// network of ReLUs magnifies without limit. `gap` is the distance of an input beyond its bound.
void drop_swamped(std::vector<int64_t>& near, const Shape& shape, int summed_axis, FunctionRef<double(int64_t)> gap,
                  std::span<const double> variance) {
  const auto axis = static_cast<size_t>(summed_axis < 0 ? std::ssize(shape) - 1 : summed_axis);
  if (near.empty() || axis >= shape.size()) return;
  const int64_t inner = element_count(std::span(shape).subspan(axis + 1));
  const auto sum_of = [&](int64_t i) { return i / (inner * shape[axis]) * inner + i % inner; };
  std::vector<double> of_sums(variance.size() / shape[axis]);
  for (int64_t i = 0; i < std::ssize(variance); ++i) of_sums[sum_of(i)] += gap(i) == 0 ? variance[i] : 0;
  std::erase_if(near, [&](int64_t i) {
    return std::sqrt(variance[i]) - gap(i) / policy::kReach < std::sqrt(of_sums[sum_of(i)]);
  });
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
    if (gap != 0 && gap * gap < policy::kReach * policy::kReach * variance[i]) near.push_back(static_cast<int64_t>(i));
  }
  if (run.summed_axis)
    drop_swamped(
        near, output.exact.shape(), *run.summed_axis, [&](int64_t i) { return std::abs(y[i] - x[i]); }, variance);
  parallel_for_each(kCopies, [&](int64_t copy) {
    const Element element = output.copies[copy].element();
    Array& result = output.copies[copy] = unshared(std::move(output.copies[copy]), element);
    for (const int64_t i : near) result.set(i, y[i] + std::copysign(input.copies[copy].at(i) - x[i], y[i] - x[i]));
  });
  return results;
}

}  // namespace

std::vector<Ensemble> run_unrounded(const NodeRun& run, Role role) {
  std::vector<Array> exact = Context().evaluate(run.node, run.exact_operands());
  if (!run.has_noisy_operands() || run.node.is(Family::extent)) return without_noise(std::move(exact));
  if (role == Role::movement) return run_movement(run, std::move(exact));
  const Ensemble& input = run.operands[0];
  const bool clamps = run.node.is(Family::clamp) && input.is_noisy() && input.exact.is_float() &&
                      input.exact.shape() == exact[0].shape();
  return clamps ? run_clamp(run, std::move(exact)) : run_plainly(run, std::move(exact));
}

}  // namespace ulpscope
