// How the walk runs a node that makes choices. Its copies all take the outcomes of the branch, and the error of its
// scores is recorded so that other outcomes can be tried later.

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "noise/copies.h"
#include "noise/noise_terms.h"

namespace ulpscope {
namespace {

// Where a copy's score is not finite, a port's may be anything.
constexpr double kUnboundedSigma = 1e30;

// Kernels break exact ties in their own ways. But an ArgMax of integers, or one that asks for the last index, is how a
// model finds the first end token.
bool leaves_ties_open(const NodeRun& run) {
  const Array& scores = run.operands[0].exact;
  const auto is_exact_as_f64 = [](int64_t score) { return std::abs(static_cast<double>(score)) < 0x1p53; };
  if (run.node.is("TopK")) return scores.is_float() || std::ranges::all_of(scores.values<int64_t>(), is_exact_as_f64);
  return scores.is_float() && run.rounding.is_data() && run.node.attributes.integer("select_last_index", 0) == 0;
}

// The ArgMax of a mask that was cast to floats is how a model finds its first True.
bool finds_first_true(const NodeRun& run) {
  const Array& scores = run.operands[0].exact;
  if (!run.node.is(Family::ranking) || run.node.is("TopK") || run.has_noisy_operands()) return false;
  int64_t ones = 0;
  for (int64_t i = 0; i < scores.size(); ++i) {
    if (scores.at(i) != 0 && scores.at(i) != 1) return false;
    ones += scores.at(i) == 1 ? 1 : 0;
  }
  return ones > 0 && ones < scores.size();
}

// A step function of a quotient divides inside, perhaps by multiplying with a rounded reciprocal.
bool rounds_a_quotient(const NodeRun& run) {
  return run.node.is("QuantizeLinear") && run.operands[0].exact.is_float() && !are_powers_of_two(run.operands[1].exact);
}

// Noise that the two sides share, as an element does with its row's maximum, cancels in their difference.
Ensemble difference_of(const Ensemble& a, const Ensemble& b) {
  const auto subtract = [](const Array& x, const Array& y) { return Context().apply("Sub", {x, y}); };
  Ensemble difference{.exact = subtract(a.exact, b.exact), .copies = std::vector<Array>(kCopies)};
  parallel_for_each(kCopies, [&](int64_t copy) {
    difference.copies[copy] = subtract(a.copy(static_cast<int>(copy)), b.copy(static_cast<int>(copy)));
  });
  return difference;
}

double largest_relative_variance(const Ensemble& divisor) {
  if (!divisor.is_noisy()) return 0;
  const Array variance = divisor.variance();
  double largest = 0;
  for (int64_t i = 0; i < variance.size(); ++i) {
    if (divisor.exact.at(i) != 0) largest = std::max(largest, variance.at(i) / std::pow(divisor.exact.at(i), 2));
  }
  return largest;
}

// Computes Choice::sigma, broadcast to the given shape.
Array sigma_of_scores(const NodeRun& run, const Shape& shape) {
  const Ensemble& first = run.operands[0];
  const bool compares = run.node.is(Family::comparison);
  const Ensemble scores = compares ? difference_of(first, run.operands[1]) : first;
  const auto expanded = [&](const Array& values) {
    return Context().apply("Expand", {values.as(Element::f64), Array::of(Format::i64, {std::ssize(shape)}, shape)});
  };
  const Array variance = expanded(scores.variance());
  const Array exact = expanded(scores.exact);
  const Array sizes = expanded(first.exact);
  double relative_variance =
      run.node.is(Family::step) && run.operands.size() > 1 ? largest_relative_variance(run.operands[1]) : 0;
  if (rounds_a_quotient(run)) {
    relative_variance += std::pow(kRoundingSigma * run.rounding.stored_grid(first.exact.declared()).roundoff(), 2);
  }
  Array sigma(Element::f32, Format::f32, shape);
  std::ranges::copy(tabulate(sigma.size(),
                             [&](int64_t i) {
                               const double size = std::abs(sizes.at(i));
                               const double own = std::sqrt(variance.at(i) + relative_variance * size * size);
                               if (!std::isfinite(exact.at(i))) return 0.0;
                               return own < kUnboundedSigma ? own : kUnboundedSigma;
                             }),
                    sigma.writable<float>().begin());
  return sigma;
}

// Each copy takes the top values of its own noisy scores, as a port does. Where the branch has put another index, the
// copy takes its score at that index.
std::vector<Ensemble> with_ranked_values(const NodeRun& run, std::vector<Array> exact, const Array& taken) {
  const Array indices = exact[1];
  return run.for_each_copy(std::move(exact), Element::f64, [&](int, const std::vector<Array>& operands) {
    Context context;
    Array values = unshared(evaluate_taking(run.node, operands, {}, context).front(), Element::f64);
    if (taken) {
      const Array gathered = context.apply("GatherElements", {operands[0], indices}, {{"axis", run.node.axis()}});
      for (int64_t i = 0; i < taken.size(); ++i) {
        if (!std::isnan(taken.at(i))) values.set(i, gathered.at(i));
      }
    }
    return std::vector{values.as(operands[0].element()), indices};
  });
}

}  // namespace

bool makes_choices(const NodeRun& run, Role role) {
  const Node& node = run.node;
  if (role != Role::decision || node.is(Family::other) || finds_first_true(run)) return false;
  if (node.is(Family::ranking) && leaves_ties_open(run)) return true;
  const bool has_float_scores =
      run.operands[0].exact.is_float() && (!node.is(Family::comparison) || run.operands[1].exact.is_float());
  return has_float_scores && (run.has_noisy_operands() || rounds_a_quotient(run));
}

std::vector<Ensemble> run_choices(const NodeRun& run, Choice& choice) {
  const std::vector<Array> operands = run.exact_operands();
  Context context;
  std::vector<Array> exact = evaluate_taking(run.node, operands, {}, context);
  const bool ranks = run.node.is(Family::ranking);
  const bool is_noisy = operands[0].is_float() && (!ranks || run.operands[0].is_noisy());
  choice.sigma = is_noisy ? sigma_of_scores(run, ranks ? operands[0].shape() : exact[0].shape()) : Array();

  // The scores may have changed since these outcomes were inferred, as when an earlier choice has.
  if (choice.taken) {
    const auto alternatives =
        choice.taken.shape() == exact.back().shape() ? alternatives_of(run.node, operands, choice) : nullptr;
    choice.taken = alternatives ? departures(alternatives->admitted(choice.taken), alternatives->exact()) : Array();
    exact = evaluate_taking(run.node, operands, choice.taken, context);
  }
  std::vector<Ensemble> results =
      exact.size() == 2 && is_noisy ? with_ranked_values(run, exact, choice.taken) : without_noise(exact);
  if (run.node.is("Mod")) {
    results[0] = Ensemble::rounded(exact[0], run.rounding.stored_grid(exact[0].declared()), run.seed);
    results[0].pending->sigma = choice.sigma;
  }
  results.resize(run.node.outputs.size());
  return results;
}

}  // namespace ulpscope
